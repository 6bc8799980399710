// Package sandbox is the upgrade-sandbox command: a rehearsal cluster on one machine.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester"
	"github.com/harvester/upgrade-manager/pkg/internal/version"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/faults"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/sandbox"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const planName = "hvst-upgrade"

// Command returns the upgrade-sandbox command.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:   "upgrade-sandbox",
		Short: "Rehearse a Harvester upgrade on this machine",
		Long: "Rehearse a Harvester upgrade on this machine, without root. The control plane, the manager and the toolkit\n" +
			"are real; hosts, kubelets, Rancher, Fleet, Longhorn and KubeVirt are stand-ins.",
		Version:           version.String(),
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(upCommand(), runCommand(), scenariosCommand(), fakeharvester.Command())
	return root
}

func upCommand() *cobra.Command {
	var flags sandboxFlags
	cmd := &cobra.Command{
		Use:   "up --dir DIR",
		Short: "Start a cluster to drive with kubectl, until interrupted",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := flags.rehearse(cmd, func(ctx context.Context, s *sandbox.Sandbox, out *progress) error {
				out.printf("export KUBECONFIG=%s", s.Kubeconfig())
				out.printf("kubectl create -f %s", filepath.Join(filepath.Dir(s.Kubeconfig()), "version.yaml"))
				request := "an UpgradePlan with"
				if s.HasButton() {
					request = "what the Upgrade button does, an Upgrade in harvester-system with spec.logEnabled true and"
				}
				out.printf("Then create %s spec.version %s. Interrupt to stop.", request, s.Version().GetName())
				incidents := flags.narrator(s, out)
				return out.follow(ctx, s, func(*plan) bool {
					incidents.step(ctx)
					return false
				})
			})
			return err
		},
	}
	flags.register(cmd)
	cmd.Flags().StringSliceVar(&flags.without, "without", nil, "parts to leave out: "+strings.Join(sandbox.Parts(), ", "))
	return cmd
}

func runCommand() *cobra.Command {
	var flags sandboxFlags
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "run --dir DIR",
		Short: "Start a cluster, upgrade it and judge the upgrade",
		Long: "Start a cluster, upgrade it and judge the upgrade. The exit code is 0 only if the plan succeeds,\n" +
			"no rule is broken and each chosen fault has struck.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if timeout <= 0 {
				return errors.New("--timeout must be positive")
			}
			report, err := flags.rehearse(cmd, func(ctx context.Context, s *sandbox.Sandbox, out *progress) error {
				ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the plan did not finish within %s", timeout))
				defer cancel()
				incidents := flags.narrator(s, out)
				incidents.awaitAdmission(ctx)
				if slices.Contains(flags.faults, string(faults.Operator)) {
					return operate(ctx, s, out, incidents)
				}
				begin := s.CreatePlan
				if s.HasButton() {
					out.printf("Pressing the Upgrade button, with logging on")
					begin = s.PressUpgrade
				}
				if err := begin(ctx, planName); err != nil {
					return err
				}
				// After a refusal the run cannot pass, and the plan may never move again.
				var last *plan
				err := out.follow(ctx, s, func(p *plan) bool { last = p; return incidents.ended(ctx, p) || len(s.Refusals()) > 0 })
				if err == nil && last.finished() && last.Status.CurrentPhase == succeeded {
					if err := s.Settle(ctx); err != nil {
						out.printf("The report will have no end state: %v", err)
					}
				}
				return errors.Join(err, incidents.unremedied, context.Cause(ctx))
			})
			if err == nil && report.Phase != succeeded {
				return fmt.Errorf("the plan ended in phase %q", report.Phase)
			}
			for _, fault := range faults.Known() {
				if strikes, chosen := report.Strikes[fault]; err == nil && chosen && strikes == 0 {
					return fmt.Errorf("the fault %s never struck", fault)
				}
			}
			return err
		},
	}
	flags.register(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", 15*time.Minute, "how long the plan may take")
	cmd.Flags().StringSliceVar(&flags.faults, "faults", nil, fmt.Sprintf("faults to inject: all or some of %v, and %s", faults.All(), faults.Operator))
	cmd.Flags().Uint64Var(&flags.seed, "seed", 1, "decides when and where the faults strike")
	return cmd
}

// operate shows the plans for as long as the operator has to do with them.
func operate(ctx context.Context, s *sandbox.Sandbox, out *progress, incidents *narrator) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := make(chan error, 1)
	go func() {
		result <- s.Operate(ctx, planName, func(what string) { out.printf("OPERATOR %s", what) })
	}()
	err := out.follow(ctx, s, func(*plan) bool {
		incidents.step(ctx)
		return len(result) > 0 || incidents.unremedied != nil || len(s.Refusals()) > 0
	})
	cancel()
	return errors.Join(err, incidents.unremedied, <-result)
}

type sandboxFlags struct {
	dir       string
	scenarios []string
	remedy    bool
	nodes     int
	embedded  bool
	without   []string
	faults    []string
	seed      uint64
}

func (f *sandboxFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.dir, "dir", "", "folder for the kubeconfig, the logs and the report (required)")
	cmd.Flags().BoolVar(&f.embedded, "embedded", false, "run the manager inside a stand-in for Harvester, behind the Upgrade button")
	cmd.Flags().IntVar(&f.nodes, "nodes", 0, "number of nodes (default 3, or the scenario's)")
	cmd.Flags().StringArrayVar(&f.scenarios, "scenario", nil, "a built-in scenario's name, or a YAML file; several are merged")
	cmd.Flags().BoolVar(&f.remedy, "remedy", false, "apply the remedy of each of the scenario's incidents once it has shown")
}

func (f *sandboxFlags) options(cmd *cobra.Command) (opts sandbox.Options, err error) {
	if f.dir == "" {
		return opts, errors.New("--dir is required")
	}
	if cmd.Flags().Changed("nodes") && f.nodes < 1 {
		return opts, errors.New("--nodes must be at least 1")
	}
	executable, err := os.Executable()
	if err != nil {
		return opts, err
	}
	opts = sandbox.Options{Dir: f.dir, BinDir: filepath.Dir(executable), Without: f.without, Seed: f.seed}
	if opts.Faults, err = faults.Parse(f.faults); err != nil {
		return opts, err
	}
	composed, err := scenario.Compose(f.scenarios...)
	if err != nil {
		return opts, err
	}
	if opts.Scenario, err = scenario.Parse(composed, f.nodes); err == nil && f.embedded {
		opts.Scenario.Embed()
	}
	return opts, err
}

// rehearse starts a sandbox, drives it, stops it and prints the verdict. A violation is an error.
func (f *sandboxFlags) rehearse(cmd *cobra.Command, drive func(context.Context, *sandbox.Sandbox, *progress) error) (sandbox.Report, error) {
	opts, err := f.options(cmd)
	if err != nil {
		return sandbox.Report{}, err
	}
	// client-go would report every broken watch between the lines of progress.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	if description := opts.Scenario.Description; description != "" {
		fmt.Fprintf(cmd.OutOrStdout(), "%s\n\n", description)
	}
	out := newProgress(cmd.OutOrStdout())
	out.printf("Starting %d node(s) on %s, to be upgraded to %s", len(opts.Scenario.Nodes), opts.Scenario.From, opts.Scenario.Release.Harvester)
	s, err := sandbox.Start(ctx, opts)
	if err != nil {
		return sandbox.Report{}, err
	}
	out.printf("The cluster is ready")
	driveErr := drive(ctx, s, out)
	report, err := s.Stop()

	if len(report.Strikes) > 0 {
		out.printf("Strikes with seed %d: %s", report.Seed, strings.TrimPrefix(fmt.Sprint(report.Strikes), "map"))
	}
	for _, violation := range report.Violations {
		out.printf("VIOLATION %s", violation)
	}
	out.printf("%s, %d violation(s), %d writes by the manager. Report: %s",
		cmp.Or(report.Phase, "No phase"), len(report.Violations), report.ManagerWrites, filepath.Join(f.dir, "report.json"))
	if len(report.Violations) > 0 {
		err = errors.Join(err, errors.New("the run has violations"))
	}
	return report, errors.Join(driveErr, err)
}
