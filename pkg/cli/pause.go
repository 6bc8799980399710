package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

func pauseCommand(cluster connection) *cobra.Command {
	return (&pauseChange{pause: true}).command(cluster, &cobra.Command{
		Use:   "pause [NODE... | --all]",
		Short: "Hold the whole plan, or some nodes",
		Long: `With no node, hold the whole plan before its next phase or node.

With nodes, keep those from starting their upgrade. Rancher chooses the order, so
a paused node holds up those behind it.

A node that is in the middle of its turn goes on. If one was named, the others
are still paused, and the exit code is 1.`,
		Example: `  kubectl upgradeplan pause
  kubectl upgradeplan pause node-2 node-3`,
	})
}

func resumeCommand(cluster connection) *cobra.Command {
	var change pauseChange
	command := change.command(cluster, &cobra.Command{
		Use:   "resume [NODE... | --all | --next]",
		Short: "Let a paused or prepared plan go on, or paused nodes",
		Long: `With no node, lift the pause of the whole plan or, if it has none, approve a plan
that was started with --prepare-only. Paused nodes stay paused.

With nodes, let those be upgraded. --next approves only the node that is
next. While a node is in the middle of its turn it approves none, and the
exit code is 1.

It says what still holds the plan afterwards.`,
		Example: `  kubectl upgradeplan resume
  kubectl upgradeplan resume --next
  kubectl upgradeplan resume node-2`,
	})
	command.Flags().BoolVar(&change.next, "next", false, "only the node that is next")
	return command
}

// pauseChange pauses or resumes some nodes of a plan or, with none, the plan as a whole.
type pauseChange struct {
	pause, all, next bool
	nodes            sets.Set[string]

	// said is what the change has done, and tooLate the named nodes that were in mid-turn.
	said    string
	tooLate sets.Set[string]
}

func (c *pauseChange) command(cluster connection, command *cobra.Command) *cobra.Command {
	var (
		name   string
		output format
	)
	command.ValidArgsFunction = cluster.completing(nodeNames)
	command.Args = func(_ *cobra.Command, args []string) error {
		c.nodes = typedNodes(args)
		switch {
		case len(args) > 0 && c.nodes.Len() == 0:
			return errors.New("the arguments name no node; for the whole plan, leave them out")
		case c.all && len(args) > 0:
			return errors.New("name nodes or say --all, but not both")
		case c.next && (c.all || len(args) > 0):
			return errors.New("--next chooses the node, so it takes neither nodes nor --all")
		}
		return nil
	}
	command.RunE = cluster.run(func(ctx context.Context, s session, _ []string) error {
		var named []string
		if name != "" {
			named = []string{name}
		}
		plan, err := s.editPlan(ctx, named, func(plan *v1beta1.UpgradePlan) error { return c.apply(ctx, s, plan) })
		if err != nil {
			return err
		}
		text := wrap("", c.said)
		if !c.pause {
			text += holdsText(plan, time.Now(), c.wholePlan())
		}
		if err := output.print(s.OutOrStdout(), plan, text); err != nil || c.tooLate.Len() == 0 {
			return err
		}
		return refusal("it is too late to pause " + some(c.tooLate) + ": a node that has started goes on")
	})
	command.Flags().BoolVar(&c.all, "all", false, "every node that is not in the middle of its turn")
	command.Flags().StringVar(&name, "plan", "", "the plan's name (default: the current plan)")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("plan", cluster.completing(planNames)))
	output.addFlag(command)
	return command
}

func (c *pauseChange) wholePlan() bool { return !c.all && !c.next && c.nodes.Len() == 0 }

func (c *pauseChange) apply(ctx context.Context, s session, plan *v1beta1.UpgradePlan) (err error) {
	before := plan.DeepCopy()
	switch {
	case !upgradeplan.Running(plan):
		return notRunning(plan)
	case c.next:
		c.said, err = s.approveNext(ctx, plan)
	case !c.wholePlan():
		err = c.applyToNodes(ctx, s, plan)
	case c.pause:
		c.said, err = s.pausePlan(ctx, plan)
	default:
		c.said = resumePlan(plan)
	}
	c.said += pausesWarning(before, plan)
	return err
}

// pausesWarning is for a pause that has been lifted, and that was no order but the spec's own.
func pausesWarning(before, after *v1beta1.UpgradePlan) string {
	inSpec := func(plan *v1beta1.UpgradePlan) sets.Set[string] {
		return sets.New(cmp.Or(plan.Spec.NodeUpgradeOption, &v1beta1.NodeUpgradeOption{}).PauseNodes...)
	}
	if inSpec(after).IsSuperset(inSpec(before).Delete(options.OrdersOf(before).PausedNodes...)) {
		return ""
	}
	return manifestWarning(after)
}

func notRunning(plan *v1beta1.UpgradePlan) error {
	return refusal("plan " + plan.Name + " is not running; kubectl upgradeplan retry takes up a failed upgrade")
}

func (s session) pausePlan(ctx context.Context, plan *v1beta1.UpgradePlan) (said string, _ error) {
	if upgradeplan.Reached(plan, v1beta1.PhaseCleaningUp) {
		return "", refusal("it is too late to pause plan " + plan.Name + ": the nodes are done, and it is in its last phase")
	}
	metav1.SetMetaDataAnnotation(&plan.ObjectMeta, options.Paused.Key, "true")
	busy, err := s.nodesInMidTurn(ctx, plan)
	return "Plan " + plan.Name + " is paused, and stops before its next phase or node." + prefixed(" What has begun goes on: ", some(busy)), err
}

func resumePlan(plan *v1beta1.UpgradePlan) (said string) {
	switch {
	// The remedy of a pause must not pass the point of no return.
	case options.OrdersOf(plan).Paused:
		// Without the annotation, the last order would still count.
		metav1.SetMetaDataAnnotation(&plan.ObjectMeta, options.Paused.Key, "false")
		return "Plan " + plan.Name + " is resumed."
	case awaitsApproval(plan):
		plan.Spec.PrepareOnly = false
		return "Plan " + plan.Name + " is approved to upgrade the cluster." + manifestWarning(plan)
	}
	return "Plan " + plan.Name + " is not paused as a whole, and awaits no approval."
}

func awaitsApproval(plan *v1beta1.UpgradePlan) bool {
	return plan.Spec.PrepareOnly && !upgradeplan.Reached(plan, v1beta1.PhaseClusterUpgrading)
}

func (c *pauseChange) applyToNodes(ctx context.Context, s session, plan *v1beta1.UpgradePlan) error {
	existing, err := nodeNames(ctx, s.client)
	if err != nil {
		return fmt.Errorf("list the nodes: %w", err)
	}
	paused, err := s.pausesOf(ctx, plan)
	if err != nil {
		return err
	}
	known, named := existing.Union(paused), c.nodes.Clone()
	chosen := named
	if c.all || named.Has(allNodes) && !known.Has(allNodes) {
		chosen = known
		named.Delete(allNodes)
	}
	if unknown := named.Difference(known); unknown.Len() > 0 {
		return unknownNodes(unknown, existing)
	}
	if c.pause {
		busy, err := s.nodesInMidTurn(ctx, plan)
		if err != nil {
			return err
		}
		c.tooLate, paused = named.Intersection(busy), paused.Union(chosen.Difference(busy))
	} else {
		paused = paused.Difference(chosen)
	}
	options.SetPausedNodes(plan, paused)
	c.said = "Plan " + plan.Name + " pauses no node."
	if paused.Len() > 0 {
		c.said = "Plan " + plan.Name + " pauses " + some(paused) + "."
	}
	return nil
}

// pausesOf returns the nodes that a plan pauses, or will once the manager has seen it.
func (s session) pausesOf(ctx context.Context, plan *v1beta1.UpgradePlan) (sets.Set[string], error) {
	paused, err := options.PausedNodes(plan)
	if err != nil || !awaitsDefaults(plan) {
		return paused, err
	}
	configured, err := s.configuredPauses(ctx)
	return paused.Insert(configured...), err
}

// awaitsDefaults reports whether the manager has yet to give the plan the pauses of the upgrade-config setting.
func awaitsDefaults(plan *v1beta1.UpgradePlan) bool {
	return plan.Spec.NodeUpgradeOption == nil && !slices.Contains(plan.Finalizers, contract.Finalizer)
}

// nodesInMidTurn asks the record, which is ahead of the status.
func (s session) nodesInMidTurn(ctx context.Context, plan *v1beta1.UpgradePlan) (sets.Set[string], error) {
	rec, err := record.NewStore(s.client).Load(ctx)
	return inMidTurn(plan, rec), err
}

// inMidTurn leaves out what a pause does hold: a node that an earlier plan left, until this one takes
// it up, and a finished node that Rancher asks for again.
func inMidTurn(plan *v1beta1.UpgradePlan, rec *record.Record) sets.Set[string] {
	busy := sets.New[string]()
	if rec.HeldBy(plan) && upgradeplan.Reached(plan, v1beta1.PhaseNodeUpgrading) {
		for name, node := range rec.Nodes {
			if progress.MidTurn(node.State) && !node.Interrupted {
				busy.Insert(name)
			}
		}
	}
	return busy
}

// holdsText says what holds a plan that has just been changed. The operator's own holds come from the
// spec, because the status has yet to follow.
func holdsText(plan *v1beta1.UpgradePlan, now time.Time, withNodes bool) (text string) {
	holds := upgradeplan.PauseHold(plan)
	if awaitsApproval(plan) {
		holds = append(holds, v1beta1.Blocker{Message: "the plan only prepares until it is approved", Remedy: "kubectl upgradeplan resume"})
	}
	if !upgradeplan.Reached(plan, v1beta1.PhaseNodeUpgraded) {
		closed, _ := upgradeplan.WindowHold(plan, "nothing is disrupted outside the window", now)
		holds = append(holds, closed...)
		if paused, _ := options.PausedNodes(plan); withNodes && paused.Len() > 0 {
			holds = append(holds, v1beta1.Blocker{Message: "these nodes are paused: " + some(paused), Remedy: "kubectl upgradeplan resume --next"})
		}
	}
	if i := slices.IndexFunc(plan.Status.Blockers, func(b v1beta1.Blocker) bool {
		return b.Reason == reasons.HealthGate || b.Reason == reasons.Soaking || reasons.Is(b.Reason, reasons.NeedsOperator)
	}); i >= 0 {
		holds = append(holds, v1beta1.Blocker{Message: oneLine(plan.Status.Blockers[i]), Remedy: "kubectl upgradeplan status"})
	}
	for _, hold := range holds {
		text += wrap("- ", hold.Message) + wrapRemedy("    ", hold.Remedy)
	}
	return prefixed("What still holds it:\n", text)
}
