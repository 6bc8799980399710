package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
)

const checkLimit = 2 * time.Minute

func checkCommand(cluster connection) *cobra.Command {
	var (
		plan   planFlags
		output format
	)
	command := &cobra.Command{
		Use:   "check",
		Short: "List everything that would block an upgrade",
		Long: `List everything that would block an upgrade, each with its remedy.

It changes nothing, and needs neither the upgrade manager nor its CRDs.
It exits 0 when the way is clear, 1 with blockers, and 2 when it could not check.`,
		Example: `  kubectl upgradeplan check
  kubectl upgradeplan check --version v1.8.0 --restore-vm -o json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			wanted, err := plan.build(command)
			if err != nil {
				return err
			}
			report, err := runChecks(command.Context(), cluster, wanted)
			if err != nil {
				return err
			}
			if err := output.print(command.OutOrStdout(), report, describe(report)); err != nil {
				return err
			}
			// The report has said it all.
			command.SilenceErrors = true
			return verdict(report)
		},
	}
	plan.add(command, cluster)
	output.addFlag(command)
	return command
}

func runChecks(ctx context.Context, cluster connection, plan *v1beta1.UpgradePlan) (checks.Report, error) {
	client, err := cluster.client()
	if err != nil {
		return checks.Report{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	// One plain error is clearer than the same one from every check.
	if err := client.REST().Get().AbsPath("/api").Do(ctx).Error(); err != nil {
		return checks.Report{}, fmt.Errorf("cannot reach the cluster: %w", err)
	}
	return checks.Run(ctx, client, checks.Request{Plan: plan, Stage: checks.Admission}), nil
}

func verdict(report checks.Report) error {
	switch {
	case len(report.Blockers()) > 0:
		return refusal("the upgrade is blocked")
	case len(report.Unchecked()) > 0:
		return errors.New("some checks could not run")
	}
	return nil
}

// describe puts the blockers last, where a terminal leaves them in view.
func describe(report checks.Report) string {
	var text strings.Builder
	blockers, unchecked, warnings := report.Blockers(), report.Unchecked(), report.Warnings()
	for _, finding := range slices.Concat(warnings, unchecked, blockers) {
		heading := finding.Check
		if object := finding.Object.String(); object != "" {
			heading += ": " + object
		}
		text.WriteString(wrap(fmt.Sprintf("%-11s", strings.ToUpper(string(finding.Severity))), heading))
		text.WriteString(wrap("  Problem  ", finding.Message))
		text.WriteString(wrapRemedy("  Remedy   ", finding.Remedy))
		if finding.Override != "" {
			text.WriteString(wrap("  Override ", finding.Override))
		}
		text.WriteString("\n")
	}
	summary := fmt.Sprintf("%s passed; %s, %s", count(len(report.Passed), "check"), count(len(blockers), "blocker"), count(len(warnings), "warning"))
	if len(unchecked) > 0 {
		summary += fmt.Sprintf(", %d unchecked", len(unchecked))
	}
	text.WriteString(summary + ".\n")
	if len(report.Skipped) > 0 {
		text.WriteString(wrap("Skipped: ", strings.Join(report.Skipped, ", ")+"."))
	}
	if err := verdict(report); err != nil {
		return text.String() + "Not ready: " + err.Error() + ".\n"
	}
	return text.String() + "Ready to upgrade.\n"
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
