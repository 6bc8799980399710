// Package master is a STAND-IN for Harvester's pkg/controller/master. upgrade_manager.go is the
// real adapter. The rest plays the controllers that it must live beside.
package master

import (
	"context"
	"time"

	"github.com/rancher/lasso/pkg/controller"
	"github.com/rancher/wrangler/v3/pkg/generated/controllers/core"
	"github.com/rancher/wrangler/v3/pkg/generic"
	"github.com/rancher/wrangler/v3/pkg/schemes"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/config"
)

type registerFunc func(context.Context, *config.Management, config.Options) error

// Build is what differs between the Harvester binaries of a rehearsal.
type Build struct {
	// Stock is a release that does not embed the upgrade manager.
	Stock        bool
	ToolkitImage string
	CAPIWindow   time.Duration
}

// Setup starts the controllers on one factory with the process-wide scheme.
func Setup(ctx context.Context, restConfig *rest.Config, build Build) error {
	if err := schemes.Register(addKinds); err != nil {
		return err
	}
	shared, err := controller.NewSharedControllerFactoryFromConfig(restConfig, schemes.All)
	if err != nil {
		return err
	}
	coreFactory, err := core.NewFactoryFromConfigWithOptions(restConfig, &generic.FactoryOptions{SharedControllerFactory: shared})
	if err != nil {
		return err
	}
	registerFuncs := []registerFunc{registerOwnControllers}
	if !build.Stock {
		upgradeManagerOptions.ToolkitImage, upgradeManagerOptions.CAPIWindow = build.ToolkitImage, build.CAPIWindow
		registerFuncs = append(registerFuncs, registerUpgradeManager)
	}
	management := &config.Management{RestConfig: restConfig, CoreFactory: coreFactory}
	options := config.Options{Namespace: "harvester-system", Threadiness: 2, HCIMode: true}
	for _, register := range registerFuncs {
		if err := register(ctx, management, options); err != nil {
			return err
		}
	}
	return shared.Start(ctx, options.Threadiness)
}
