// Package controller runs the upgrade manager's controllers, in a program of their own or inside
// Harvester's.
package controller

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/election"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/handlers"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/upgrade"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/embedded/dashboard"
	"github.com/harvester/upgrade-manager/pkg/internal/embedded/installer"
)

// Options configure the controllers. Only ToolkitImage is required.
type Options struct {
	// ToolkitImage is the image, with its tag, that runs the repo and the preload. It runs the later
	// Jobs too, unless the ISO brings a toolkit.
	ToolkitImage string
	// Identity names this process in the Lease, and must be unique among running managers. With the
	// pod's name, a manager that is restarted takes its Lease back at once. The default is random.
	Identity string
	// CAPIWindow is how long Cluster API must stay settled around Rancher's upgrade. The default is 30 s.
	CAPIWindow time.Duration
	// Patience is how long a wait may last before the plan counts as stalled. The default is 30 minutes.
	Patience time.Duration
	// DisableHealing switches off the repairs that delete or roll back. The plan then waits, and says for what.
	DisableHealing bool
	// Embedded is for Harvester's own process, patched as docs/embedding.md says, and acting as
	// cluster-admin. The dashboard's Upgrades then become plans, and the manager provides what the
	// chart would. A stock Harvester would run those Upgrades too.
	Embedded bool
}

const workers = 2

// Register starts the controllers in the background and returns at once. They act while this
// process holds the managers' Lease and until ctx ends. They wait for CRDs that are missing.
func Register(ctx context.Context, config *rest.Config, options Options) error {
	if err := options.validate(config); err != nil {
		return err
	}
	go func() {
		if err := Run(ctx, config, options); err != nil {
			logrus.WithError(err).Error("The upgrade manager has stopped")
		}
	}()
	return nil
}

// Run is Register for a program that wants to shut down cleanly: it returns once ctx has ended
// and the Lease has been released.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	if err := options.validate(config); err != nil {
		return err
	}
	config = rest.CopyConfig(config)
	// The API server's fairness rules protect it, and the checks call every kubelet at once.
	config.QPS, config.RateLimiter = -1, nil
	config.UserAgent = "upgrade-manager"
	if options.Identity == "" {
		host, _ := os.Hostname()
		options.Identity = host + "_" + string(uuid.NewUUID())
	}
	if options.Embedded {
		return runEmbedded(ctx, config, options)
	}
	return runControllers(ctx, config, options, nil)
}

// runEmbedded keeps the dashboard's Upgrades in step whichever manager holds the Lease.
func runEmbedded(ctx context.Context, config *rest.Config, options Options) error {
	provider, err := installer.New(config, options.settings())
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return dashboard.Run(ctx, config) })
	group.Go(func() error {
		return provider.RunEmbedded(ctx, func(ctx context.Context) error { return runControllers(ctx, config, options, provider) })
	})
	return group.Wait()
}

func runControllers(ctx context.Context, config *rest.Config, options Options, provider upgrade.Installer) error {
	return election.Run(ctx, config, options.Identity, func(ctx context.Context) (election.Lead, error) {
		// Each term needs new caches, as a stopped informer cannot be started again. They fill while
		// another manager leads, because every drain may evict that one.
		cluster, err := caches.New(config)
		if err != nil {
			return nil, err
		}
		return func(term context.Context) error {
			if err := handlers.Register(term, cluster, options.settings(), provider); err != nil {
				return err
			}
			if err := cluster.Start(term, workers); err != nil {
				return err
			}
			<-term.Done()
			return nil
		}, cluster.Fill(ctx)
	})
}

func (o Options) validate(config *rest.Config) error {
	switch {
	case config == nil:
		return errors.New("the upgrade manager needs a connection to the API server")
	case o.ToolkitImage == "":
		return errors.New("the upgrade manager needs a toolkit image")
	case o.CAPIWindow < 0 || o.Patience < 0:
		return errors.New("the upgrade manager's CAPI window and patience must not be negative")
	}
	return nil
}

func (o Options) settings() contract.Settings {
	return contract.Settings{
		ToolkitImage:   o.ToolkitImage,
		CAPIWindow:     cmp.Or(o.CAPIWindow, contract.DefaultCAPIWindow),
		Patience:       cmp.Or(o.Patience, contract.DefaultPatience),
		DisableHealing: o.DisableHealing,
	}
}
