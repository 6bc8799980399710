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
		flags  newPlanFlags
		output format
	)
	command := &cobra.Command{
		Use:   "check",
		Short: "List everything that would block an upgrade",
		Long: `List everything that would block an upgrade, each with its remedy.

It reads the release from the ISO without downloading it, and says "not verified"
if this machine cannot reach it.

It changes nothing, and needs neither the upgrade manager nor its CRDs.
It exits 0 when the way is clear, 1 with blockers, and 2 when it could not check.`,
		Example: `  kubectl upgradeplan check
  kubectl upgradeplan check --version v1.8.0 --restore-vm -o json
  kubectl upgradeplan check --iso harvester.iso`,
		RunE: cluster.run(func(ctx context.Context, s session, _ []string) error {
			plan, from, err := flags.read(ctx, s, false)
			if err != nil {
				return err
			}
			if err := from.verifyFile(ctx, s); err != nil {
				return err
			}
			report := s.runChecks(ctx, plan, from, false)
			if err := output.print(s.OutOrStdout(), report, describe(report)); err != nil {
				return err
			}
			// The report has said it all.
			s.SilenceErrors = true
			return verdict(report)
		}),
	}
	flags.add(command, cluster)
	output.addFlag(command)
	return command
}

// runChecks reads no ISO for a retry, which has no source.
func (s session) runChecks(ctx context.Context, plan *v1beta1.UpgradePlan, from *source, onlyBlocking bool) checks.Report {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	if from == nil {
		return checks.Run(ctx, s.client, checks.Request{Plan: plan, Stage: checks.Admission, OnlyBlocking: onlyBlocking})
	}
	return checks.RunWithISO(ctx, s.client, plan, from.iso)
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
	if report.ISO != nil && report.ISO.Verified {
		text.WriteString("The ISO holds " + report.ISO.Release + ".\n")
	}
	if len(report.Skipped) > 0 {
		text.WriteString(wrap("Skipped: ", strings.Join(report.Skipped, ", ")+"."))
	}
	if err := verdict(report); err != nil {
		return text.String() + "Not ready: " + err.Error() + ".\n"
	}
	if report.ISO != nil && !report.ISO.Verified {
		return text.String() + "The cluster is ready, but the ISO is not verified.\n"
	}
	return text.String() + "Ready to upgrade.\n"
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
