// Package fakeharvester is a STAND-IN for Harvester's binaries, which this module cannot import. Its
// folders follow Harvester's pkg, so that the adapters of docs/embedding.md compile and run here
// as they are. The sandbox runs it in Harvester's place.
package fakeharvester

import (
	"context"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/controller/master"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/webhook/clients"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/webhook/server"
)

// Command runs Harvester's controllers and its webhook in one process, on the cluster in $KUBECONFIG.
func Command() *cobra.Command {
	var build master.Build
	var address, healthAddress, certDir string
	command := &cobra.Command{
		Use:    "harvester",
		Short:  "Play Harvester's own process in a pod of the sandbox",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return run(ctx, build, address, healthAddress, certDir)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&build.Stock, "stock", false, "play a release that does not embed the upgrade manager")
	flags.StringVar(&build.ToolkitImage, "toolkit-image", "", "the embedded manager's toolkit image")
	flags.DurationVar(&build.CAPIWindow, "capi-window", 0, "the embedded manager's CAPI window")
	flags.StringVar(&address, "webhook-address", "127.0.0.1:9443", "address of the webhook")
	flags.StringVar(&healthAddress, "health-address", "127.0.0.1:8081", "address that answers once the controllers run")
	flags.StringVar(&certDir, "webhook-cert-dir", "", "folder with the webhook's tls.crt and tls.key")
	return command
}

func run(ctx context.Context, build master.Build, address, healthAddress, certDir string) error {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: os.Getenv(clientcmd.RecommendedConfigPathEnvVar)}
	loaded, err := rules.Load()
	if err != nil {
		return err
	}
	config, err := clientcmd.NewDefaultClientConfig(*loaded, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return err
	}
	config.QPS = -1
	validation, _, err := server.Validation(ctx, &clients.Clients{RESTConfig: config})
	if err != nil {
		return err
	}
	if err := master.Setup(ctx, config, build); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	const timeout = 10 * time.Second
	webhook := &http.Server{Handler: validation, ReadHeaderTimeout: timeout}
	health := &http.Server{Addr: healthAddress, Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), ReadHeaderTimeout: timeout}
	ended := make(chan error, 2)
	go func() {
		ended <- webhook.ServeTLS(listener, filepath.Join(certDir, "tls.crt"), filepath.Join(certDir, "tls.key"))
	}()
	go func() { ended <- health.ListenAndServe() }()
	// Like Harvester, it does not wait for its controllers to stop.
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return nil
	}
}
