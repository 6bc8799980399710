package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/harvester/upgrade-manager/pkg/internal/record/history"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

func historyCommand(cluster connection) *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:               "history",
		Short:             "List the cluster's plans, oldest first",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: cluster.run(func(ctx context.Context, s session, _ []string) error {
			plans, err := s.allPlans(ctx)
			if err != nil {
				return err
			}
			summaries := make([]progress.Summary, len(plans))
			for i, plan := range plans {
				summaries[i] = progress.Summarize(plan, progress.Evidence{}, time.Now())
				summaries[i].Nodes = nil
			}
			text := planList(summaries)
			if output == "" {
				text += deletedPlans(history.Read(ctx, s.client, plans))
			}
			return output.print(s.OutOrStdout(), summaries, text)
		}),
	}
	output.addFlag(command)
	return command
}

// deletedPlans lists those of which only the history is left.
func deletedPlans(known history.Known) string {
	var deleted []progress.Summary
	for _, plan := range known.Plans {
		if !known.Exists(plan) {
			deleted = append(deleted, progress.Summary{
				Name: plan.Name, From: plan.Before.Harvester, To: plan.After.Harvester, State: plan.State, Message: plan.Message,
				Span: progress.Span{Started: plan.Started, Seconds: int64(plan.Took().Seconds())},
			})
		}
	}
	if deleted == nil {
		return ""
	}
	return "\nDeleted, but kubectl upgradeplan report NAME still tells of them:\n" + planList(deleted)
}

func planList(plans []progress.Summary) string {
	if len(plans) == 0 {
		return "The cluster has no plans.\n"
	}
	rows := [][]string{{"NAME", "FROM", "TO", "STATE", "STARTED (UTC)", "TIME"}}
	var causes strings.Builder
	for _, plan := range plans {
		rows = append(rows, []string{
			plan.Name, cmp.Or(plan.From, "-"), plan.To, string(plan.State), plan.Started.Format("2006-01-02 15:04"), brief(plan.Seconds),
		})
		if plan.State == progress.Failed {
			cause, _, _ := strings.Cut(plan.Message, "\n")
			causes.WriteString("\n" + wrap("", fmt.Sprintf("%s failed: %s", plan.Name, cause)))
		}
	}
	return table(rows) + causes.String()
}
