// Package manager is the standalone upgrade-manager program.
package manager

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/harvester/upgrade-manager/pkg/controller"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/embedded/installer"
	"github.com/harvester/upgrade-manager/pkg/internal/version"
)

type settings struct {
	controller.Options
	kubeconfig     string
	heal           bool
	logLevel       string
	healthAddress  string
	metricsAddress string
	webhookAddress string
	webhookCertDir string
	dedicated      bool
}

// Command returns the upgrade-manager command.
func Command() *cobra.Command {
	var s settings
	command := &cobra.Command{
		Use:   "upgrade-manager",
		Short: "Upgrade a Harvester cluster as its UpgradePlans ask",
		Long: "Upgrade a Harvester cluster as its UpgradePlans ask.\n\n" +
			"ENABLE_WEBHOOKS=false turns the admission webhook off. POD_NAME names this process in the managers' Lease.",
		Version:      version.String(),
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return s.run(ctx)
		},
	}
	flags := command.Flags()
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "path of a kubeconfig (default: $KUBECONFIG, ~/.kube/config, then the pod's ServiceAccount)")
	flags.StringVar(&s.ToolkitImage, "toolkit-image", "rancher/harvester-upgrade-toolkit:"+version.Version, "image that runs the repo and the Jobs")
	flags.DurationVar(&s.CAPIWindow, "capi-window", contract.DefaultCAPIWindow, "how long Cluster API must stay settled around Rancher's upgrade")
	flags.DurationVar(&s.Patience, "patience", contract.DefaultPatience, "how long a wait may last before the plan counts as stalled")
	flags.BoolVar(&s.heal, "heal", true, "delete or roll back what is known to stall an upgrade; with false the plan waits and says what to do")
	flags.StringVar(&s.logLevel, "log-level", "info", "trace, debug, info, warn or error")
	flags.StringVar(&s.healthAddress, "health-address", "127.0.0.1:8081", "address of /healthz and /readyz")
	flags.StringVar(&s.metricsAddress, "metrics-address", "", "address of Prometheus' /metrics (default: none)")
	flags.StringVar(&s.webhookAddress, "webhook-address", "127.0.0.1:9443", "address of the admission webhook")
	flags.BoolVar(&s.dedicated, "dedicated", false, "remove this manager when the upgrade is over; an embedded manager sets this for the one that it starts")
	flags.StringVar(&s.webhookCertDir, "webhook-cert-dir", "/certs", "folder with the webhook's tls.crt and tls.key")
	return command
}

func (s settings) run(ctx context.Context) error {
	level, err := logrus.ParseLevel(s.logLevel)
	if err != nil {
		return fmt.Errorf("--log-level: %w", err)
	}
	logrus.SetLevel(level)
	// The manager's memory comes out of the VMs', and it is idle most of the time.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	withWebhook, err := webhooksEnabled()
	if err != nil {
		return err
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return fmt.Errorf("find the cluster: %w", err)
	}
	s.Identity, s.DisableHealing = os.Getenv("POD_NAME"), !s.heal

	// The webhook listens before the probes do, so a pod that is ready can admit.
	var servers []*server
	if withWebhook {
		admission, err := listenForAdmission(ctx, config, s.webhookAddress, s.webhookCertDir)
		if err != nil {
			return err
		}
		servers = append(servers, admission)
	}
	if s.metricsAddress != "" {
		scrapes, err := listenForScrapes(config, s.metricsAddress)
		if err != nil {
			return fmt.Errorf("--metrics-address: %w", err)
		}
		servers = append(servers, scrapes)
	}
	probes, err := listenForProbes(s.healthAddress)
	if err != nil {
		return err
	}

	logrus.WithFields(logrus.Fields{"version": version.String(), "webhook": withWebhook}).Info("Starting the upgrade manager")
	group, ctx := errgroup.WithContext(ctx)
	for _, server := range append(servers, probes) {
		group.Go(func() error { return server.serve(ctx) })
	}
	controllers := func(ctx context.Context) error { return controller.Run(ctx, config, s.Options) }
	group.Go(func() error {
		if s.dedicated {
			return installer.RunDedicated(ctx, config, s.Identity, controllers)
		}
		return controllers(ctx)
	})
	return group.Wait()
}

func webhooksEnabled() (bool, error) {
	text := strings.ToLower(strings.TrimSpace(os.Getenv("ENABLE_WEBHOOKS")))
	if text == "" {
		return true, nil
	}
	enabled, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("ENABLE_WEBHOOKS is %q, and must be true or false", text)
	}
	return enabled, nil
}
