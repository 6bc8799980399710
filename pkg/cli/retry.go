package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

func retryCommand(cluster connection) *cobra.Command {
	var (
		changes optionFlags
		how     launch
	)
	command := &cobra.Command{
		Use:   "retry [NAME]",
		Short: "Take up a failed upgrade with a new plan",
		Long: `Take up a failed upgrade with a new plan, which skips the steps and nodes that
are done. After a failure that was undone, the new plan starts from the beginning.

The new plan has the failed plan's options and paused nodes, except for what is
given here. It is not paused as a whole. If the failed plan was deleted, only its
release and its restoreVM are known.`,
		Example: `  kubectl upgradeplan retry --watch
  kubectl upgradeplan retry --restore-vm`,
	}
	work := func(ctx context.Context, s session, args []string) error {
		plans, err := s.allPlans(ctx)
		if err != nil {
			return err
		}
		unfinished, err := record.NewStore(s.client).Load(ctx)
		if err != nil {
			return err
		}
		failed, err := planToRetry(plans, args, unfinished)
		if err != nil {
			return err
		}
		plan, err := s.successor(ctx, failed, unfinished)
		if err != nil {
			return err
		}
		if err := changes.apply(s.Command, plan); err != nil {
			return err
		}
		s.sayOfStoppedVMs(plan, unfinished)
		how.resumes = unfinished.HalfUpgraded()
		return how.run(ctx, s, plan, nil)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		cluster.warnings = findingPrinter{command.ErrOrStderr(), &how}
		return cluster.run(work)(command, args)
	}
	cluster.takesPlanName(command)
	changes.add(command, cluster)
	how.add(command)
	return command
}

// findingPrinter prints the webhook's warnings, if the plugin has left those checks to it.
type findingPrinter struct {
	to  io.Writer
	how *launch
}

// HandleWarningHeader knows a finding by the bracket before its check's name.
func (p findingPrinter) HandleWarningHeader(_ int, _, text string) {
	if p.how.leavesWarnings() && strings.HasPrefix(text, "[") {
		fmt.Fprint(p.to, wrapRemedy("WARNING    ", text))
	}
}

func (s session) sayOfStoppedVMs(plan *v1beta1.UpgradePlan, unfinished *record.Record) {
	if !unfinished.HalfUpgraded() {
		return
	}
	stopped := sets.New(slices.Concat(slices.Collect(maps.Values(unfinished.StoppedVMs))...)...)
	if stopped.Len() == 0 {
		return
	}
	fate := "The new plan starts any that are still off, and succeeds only once they run."
	if unfinished.HadOneVMHost() && !ptr.Deref(cmp.Or(plan.Spec.RestoreVM, unfinished.RestoreVM), true) {
		fate = "They stay off, because restoreVM is false; --restore-vm has them started."
	}
	s.say("The upgrade has stopped these VMs: %s. %s", some(stopped), fate)
}

// planToRetry returns the failed plan to follow, or nil if only its record is left.
func planToRetry(plans []*v1beta1.UpgradePlan, args []string, unfinished *record.Record) (*v1beta1.UpgradePlan, error) {
	current := progress.Current(plans)
	switch {
	case current == nil || upgradeplan.Finished(current):
	case current.Status.CurrentPhase == v1beta1.PhaseFailed:
		return nil, refusal("plan " + current.Name + " is still cleaning up after its failure; kubectl upgradeplan status --watch ends when it has")
	default:
		return nil, refusal("plan " + current.Name + " is still running; kubectl upgradeplan abort ends it")
	}
	if unfinished.HalfUpgraded() && len(args) == 0 {
		// A later plan may have been refused, so the record says which one failed at this upgrade.
		if i := slices.IndexFunc(plans, func(plan *v1beta1.UpgradePlan) bool { return unfinished.HeldBy(plan) }); i >= 0 {
			return plans[i], nil
		}
		return nil, nil
	}
	failed, err := choosePlan(plans, args)
	if err != nil {
		return nil, err
	}
	succeededSince := slices.ContainsFunc(plans[slices.Index(plans, failed):], func(plan *v1beta1.UpgradePlan) bool {
		return plan.Status.CurrentPhase == v1beta1.PhaseSucceeded
	})
	switch {
	case failed.Status.CurrentPhase == v1beta1.PhaseSucceeded:
		return nil, refusal("plan " + failed.Name + " has succeeded, so there is nothing to retry")
	case unfinished.HalfUpgraded():
		if err := checks.Resumes(failed, unfinished); err != nil {
			return nil, refusal(err.Error())
		}
	case succeededSince:
		return nil, refusal("a later plan has succeeded, so there is nothing to retry")
	case upgradeplan.Reached(failed, v1beta1.PhaseClusterUpgrading):
		return nil, refusal("plan " + failed.Name + " left nothing to resume: its upgrade has been completed, or its record dropped. " +
			"A new plan would drain every node again; if you want that, use kubectl upgradeplan start")
	}
	return failed, nil
}

// successor returns the plan that follows a failed one, which is nil if it was deleted.
func (s session) successor(ctx context.Context, failed *v1beta1.UpgradePlan, unfinished *record.Record) (*v1beta1.UpgradePlan, error) {
	plan := &v1beta1.UpgradePlan{}
	if failed == nil {
		s.say("Resuming the upgrade of plan %s. That plan was deleted, so its options are not carried over, except for restoreVM.", unfinished.Plan.Name)
		release := cmp.Or(unfinished.Release, &v1beta1.ReleaseMetadata{})
		if plan.Spec.Version = cmp.Or(release.Harvester, unfinished.VersionName); plan.Spec.Version == "" {
			plan.Spec.Image = unfinished.Image
		}
		return plan, nil
	}
	if unfinished.HalfUpgraded() {
		s.say("Resuming the upgrade of plan %s, with its options.", failed.Name)
	} else {
		s.say("Plan %s left the cluster as it was. Starting again, with its options.", failed.Name)
	}
	plan.Spec, plan.Annotations = *failed.Spec.DeepCopy(), options.Carried(failed)

	// Deleting a dead node is one cure for a failure, and a plan may not name a node that is gone.
	nodes, err := nodeNames(ctx, s.client)
	if err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	if paused, unreadable := options.PausedNodes(failed); unreadable == nil && paused.Len() > 0 {
		options.SetPausedNodes(plan, paused.Intersection(nodes))
	}
	if option := plan.Spec.NodeUpgradeOption; option != nil {
		option.Order = slices.DeleteFunc(option.Order, func(node string) bool { return !nodes.Has(node) })
	}
	return plan, nil
}
