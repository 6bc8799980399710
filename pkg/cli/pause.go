package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

func pauseCommand(cluster connection) *cobra.Command {
	return pauseListCommand(cluster, true, &cobra.Command{
		Use:   "pause (NODE... | --all)",
		Short: "Keep nodes from starting their upgrade",
		Long: `Keep nodes from starting their upgrade. Rancher chooses the order, so a paused
node holds up those behind it.

A node that is in the middle of its turn goes on. If one was named, the others
are still paused, and the exit code is 1.`,
		Example: "  kubectl upgradeplan pause node-2 node-3",
	})
}

func resumeCommand(cluster connection) *cobra.Command {
	return pauseListCommand(cluster, false, &cobra.Command{
		Use:     "resume (NODE... | --all)",
		Short:   "Let paused nodes be upgraded",
		Example: "  kubectl upgradeplan resume node-2",
	})
}

func pauseListCommand(cluster connection, pause bool, command *cobra.Command) *cobra.Command {
	var (
		change = pauseChange{pause: pause}
		name   string
		output format
	)
	command.ValidArgsFunction = cluster.completing(nodeNames)
	command.Args = func(_ *cobra.Command, args []string) error {
		change.nodes = typedNodes(args)
		if change.all == (change.nodes.Len() > 0) {
			return errors.New("name one or more nodes, or say --all; to take up a failed upgrade, use retry")
		}
		return nil
	}
	command.RunE = cluster.run(func(ctx context.Context, s session, _ []string) error {
		var named []string
		if name != "" {
			named = []string{name}
		}
		plan, err := s.findPlan(ctx, named)
		if err != nil {
			return err
		}
		plan, tooLate, err := change.apply(ctx, s, plan)
		if err != nil {
			return err
		}
		listed, _ := options.PausedNodes(plan)
		text := "Plan " + plan.Name + " pauses no node.\n"
		if listed.Len() > 0 {
			text = wrap("", "Plan "+plan.Name+" pauses "+some(listed)+".")
		}
		if err := output.print(s.OutOrStdout(), plan, text); err != nil || tooLate.Len() == 0 {
			return err
		}
		return refusal("it is too late to pause " + some(tooLate) + ": a node that has started goes on")
	})
	command.Flags().BoolVar(&change.all, "all", false, "every node that is not in the middle of its turn")
	command.Flags().StringVar(&name, "plan", "", "the plan's name (default: the current plan)")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("plan", cluster.completing(planNames)))
	output.addFlag(command)
	return command
}

// pauseChange adds nodes to a plan's pause list, or takes them off it.
type pauseChange struct {
	pause, all bool
	nodes      sets.Set[string]
}

// apply returns the plan as changed, and the named nodes that were in mid-turn.
func (c pauseChange) apply(ctx context.Context, s session, plan *v1beta1.UpgradePlan) (_ *v1beta1.UpgradePlan, tooLate sets.Set[string], _ error) {
	existing, err := nodeNames(ctx, s.client)
	if err != nil {
		return nil, nil, fmt.Errorf("list the nodes: %w", err)
	}
	plan, err = s.plans.Edit(ctx, plan.Name, func(plan *v1beta1.UpgradePlan) error {
		paused, err := s.pausesOf(ctx, plan)
		if err != nil {
			return err
		}
		if unknown := c.nodes.Difference(existing.Union(paused)); unknown.Len() > 0 {
			return unknownNodes(unknown, existing)
		}
		chosen := c.nodes
		if c.all {
			chosen = existing.Union(paused)
		}
		if !c.pause {
			options.SetPausedNodes(plan, paused.Difference(chosen))
			return nil
		}
		busy, err := s.nodesInMidTurn(ctx, plan)
		tooLate = c.nodes.Intersection(busy)
		options.SetPausedNodes(plan, paused.Union(chosen.Difference(busy)))
		return err
	})
	return plan, tooLate, err
}

// pausesOf returns the nodes that a running plan pauses, or will once the manager has seen it.
func (s session) pausesOf(ctx context.Context, plan *v1beta1.UpgradePlan) (sets.Set[string], error) {
	if !upgradeplan.Running(plan) {
		return nil, refusal("plan " + plan.Name + " is not running; kubectl upgradeplan retry takes up a failed upgrade")
	}
	paused, err := options.PausedNodes(plan)
	if err != nil || plan.Spec.NodeUpgradeOption != nil || slices.Contains(plan.Finalizers, contract.Finalizer) {
		return paused, err
	}
	configured, err := s.configuredPauses(ctx)
	return paused.Insert(configured...), err
}

// nodesInMidTurn asks the record, which is ahead of the status. A pause does hold a node that an
// earlier plan left, until this one takes it up, and a finished node that Rancher asks for again.
func (s session) nodesInMidTurn(ctx context.Context, plan *v1beta1.UpgradePlan) (sets.Set[string], error) {
	busy := sets.New[string]()
	rec, err := record.NewStore(s.client).Load(ctx)
	if rec.HeldBy(plan) && upgradeplan.Reached(plan, v1beta1.PhaseNodeUpgrading) {
		for name, node := range rec.Nodes {
			if progress.MidTurn(node.State) && !node.Interrupted {
				busy.Insert(name)
			}
		}
	}
	return busy, err
}
