package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/harvester/upgrade-manager/pkg/internal/record/history"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

func reportCommand(cluster connection) *cobra.Command {
	var output documentFormat
	command := &cobra.Command{
		Use:   "report [NAME]",
		Short: "Say what an upgrade has done, and when",
		Long: `Say what an upgrade has done: the versions, the time of each phase and node, each
VM's migrations and outages, pauses, approvals and overrides, nodes that left,
repairs, warnings, and the closing health check. Times are in UTC.

The report covers every plan of the upgrade, also those that have been deleted.
NAME is any of them. The default is the plan at work, or else the last one.`,
		Example: `  kubectl upgradeplan report
  kubectl upgradeplan report -o markdown > upgrade-report.md`,
		RunE: cluster.run(func(ctx context.Context, s session, args []string) error {
			report, err := s.report(ctx, args)
			if err != nil {
				return err
			}
			return output.print(s.OutOrStdout(), report, account(output.newDocument(), report))
		}),
	}
	cluster.takesPlanName(command)
	output.addFlag(command)
	return command
}

// report tells of the upgrade that the plan in args belongs to, or else of the latest.
func (s session) report(ctx context.Context, args []string) (history.Report, error) {
	plans, plansErr := s.allPlans(ctx)
	// The history also outlives the CRD.
	if plansErr != nil && !errors.Is(plansErr, errNoKind) {
		return history.Report{}, plansErr
	}
	known := history.Read(ctx, s.client, plans)
	wanted := func(*history.Plan) bool { return true }
	switch current := progress.Current(plans); {
	case len(args) > 0:
		name := withoutKind(args[0], "upgradeplan", "upgradeplans", "up", "ups")
		wanted = func(plan *history.Plan) bool { return plan.Name == name }
	case current != nil && !upgradeplan.Finished(current):
		wanted = func(plan *history.Plan) bool { return plan.UID == current.UID }
	case slices.ContainsFunc(known.Plans, func(plan *history.Plan) bool { return plan.Upgrade != "" }):
		// A plan that was refused since has done nothing to tell of.
		wanted = func(plan *history.Plan) bool { return plan.Upgrade != "" }
	}
	for _, plan := range slices.Backward(known.Plans) {
		if wanted(plan) {
			return known.Report(ctx, plan, time.Now()), nil
		}
	}
	switch {
	case known.Unread != nil:
		return history.Report{}, fmt.Errorf("there is no such plan, and the history of deleted ones cannot be read: %w", known.Unread)
	case plansErr != nil:
		return history.Report{}, plansErr
	case len(args) > 0:
		return history.Report{}, fmt.Errorf("there is no plan %q, and no history of one; kubectl upgradeplan history lists all", args[0])
	}
	return history.Report{}, errNoPlan
}
