package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

const releaseIsFixed = "a plan's release cannot change; end this plan with kubectl upgradeplan abort, and start another"

// unsettable are the flags of start that set knows only to say why it does not take them.
var unsettable = map[string]string{
	"version": releaseIsFixed, "image": releaseIsFixed, "iso-url": releaseIsFixed, "iso": releaseIsFixed, "checksum": releaseIsFixed,
	"toolkit-tag": "a plan's toolkit cannot change; end this plan with kubectl upgradeplan abort, and give the flag to retry",
	"pause":       "nodes are paused with kubectl upgradeplan pause, and resumed with kubectl upgradeplan resume",
}

// lastUse gives, for some flags, the phase from which they have no effect, and the reason.
var lastUse = []struct {
	from  v1beta1.Phase
	flags []string
	why   string
}{
	{v1beta1.PhaseImagePreloading, []string{"force"}, "the release has been accepted"},
	{v1beta1.PhaseImagePreloading, []string{"preload-concurrency"}, "the preload has begun"},
	{v1beta1.PhaseClusterUpgrading, []string{"prepare-only"}, "the cluster's upgrade has begun; kubectl upgradeplan pause holds the plan"},
	{v1beta1.PhaseClusterUpgrading, []string{"suspend-backup-schedules"}, "schedules are suspended before the cluster's upgrade, which has begun"},
	{v1beta1.PhaseCleaningUp, []string{"window", "soak", "max-unavailable", "order", "skip-health-gate", "waive-volumes"}, "the nodes are done"},
}

func setCommand(cluster connection) *cobra.Command {
	var (
		changes optionFlags
		release []string
		output  format
	)
	command := &cobra.Command{
		Use:   "set [NAME] FLAG...",
		Short: "Change the options of a running plan",
		Long: `Change the options of a running plan. Those that are not given stay as they are.

If one of the options would no longer have an effect, nothing is changed, and
the exit code is 1. An empty --window, --order or --waive-volumes clears it.`,
		Example: `  kubectl upgradeplan set --soak 10m --max-unavailable 2
  kubectl upgradeplan set --window 'Mon-Fri 22:00-04:00 Europe/Berlin'
  kubectl upgradeplan set --window=
  kubectl upgradeplan set --release-vms default/db`,
	}
	work := func(ctx context.Context, s session, args []string) error {
		typed, err := flagsToSet(command)
		if err != nil {
			return err
		}
		plan, err := s.editPlan(ctx, args, func(plan *v1beta1.UpgradePlan) error {
			if err := stillSettable(plan, typed); err != nil {
				return err
			}
			return s.setOptions(ctx, plan, &changes, release)
		})
		if err != nil {
			return err
		}
		return output.print(s.OutOrStdout(), plan, wrap("", "Plan "+plan.Name+" has the new --"+strings.Join(typed, ", --")+"."+manifestWarning(plan)))
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		// The webhook warns of a name that is no volume's or VM's.
		cluster.warnings = rest.NewWarningWriter(command.ErrOrStderr(), rest.WarningWriterOptions{Deduplicate: true})
		return cluster.run(work)(command, args)
	}
	cluster.takesPlanName(command)
	changes.add(command, cluster)
	flags := command.Flags()
	flags.StringSliceVar(&release, "release-vms", nil, "stopped VMs, as NAMESPACE/NAME, that the plan need not start or wait for")
	for name := range unsettable {
		if flags.Lookup(name) == nil {
			flags.String(name, "", "")
		}
		cobra.CheckErr(flags.MarkHidden(name))
	}
	output.addFlag(command)
	return command
}

// flagsToSet names the options that were typed.
func flagsToSet(command *cobra.Command) (typed []string, err error) {
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "output" {
			typed = append(typed, flag.Name)
		}
	})
	for _, name := range typed {
		if why := unsettable[name]; why != "" {
			return nil, fmt.Errorf("--%s cannot be set: %s", name, why)
		}
	}
	if typed == nil {
		return nil, errors.New("name an option to change; see kubectl upgradeplan set --help")
	}
	return typed, nil
}

func stillSettable(plan *v1beta1.UpgradePlan, typed []string) error {
	// A plan that is ending still waits for the VMs that it stopped.
	releasesVMs := slices.Equal(typed, []string{"release-vms"}) && !upgradeplan.Finished(plan)
	if !upgradeplan.Running(plan) && !releasesVMs {
		return notRunning(plan)
	}
	for _, use := range lastUse {
		for _, name := range use.flags {
			if slices.Contains(typed, name) && (upgradeplan.Reached(plan, use.from) || upgradeplan.Reached(plan, v1beta1.PhaseCleaningUp)) {
				return refusal(fmt.Sprintf("nothing was changed: --%s has no effect any more, because %s", name, use.why))
			}
		}
	}
	return nil
}

func (s session) setOptions(ctx context.Context, plan *v1beta1.UpgradePlan, changes *optionFlags, release []string) (err error) {
	before := plan.DeepCopy()
	if err := changes.apply(s.Command, plan); err != nil {
		return err
	}
	if release != nil {
		addToList(&plan.ObjectMeta, contract.ReleaseVMsAnnotation, release)
	}
	// The webhook may be down, and the manager would only ignore what it cannot read.
	known := options.Problems(before)
	for _, problem := range options.Problems(plan) {
		if !slices.ContainsFunc(known, func(old error) bool { return old.Error() == problem.Error() }) {
			return problem
		}
	}
	if awaitsDefaults(before) && plan.Spec.NodeUpgradeOption != nil {
		plan.Spec.NodeUpgradeOption.PauseNodes, err = s.configuredPauses(ctx)
	}
	return err
}

// manifestWarning is a sentence for after a change to the spec, which is the manifest's to decide.
func manifestWarning(plan *v1beta1.UpgradePlan) string {
	if !options.Declared(plan) {
		return ""
	}
	return " The plan comes from a manifest. If that says otherwise, change it too, or applying it again takes this back."
}
