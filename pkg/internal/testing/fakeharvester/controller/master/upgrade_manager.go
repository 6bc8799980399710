package master

import (
	"context"
	"os"

	"github.com/harvester/upgrade-manager/pkg/controller"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/config"
)

var upgradeManagerOptions = controller.Options{
	// VERSION is this module's version in go.mod. The ISO must hold this image.
	ToolkitImage: "rancher/harvester-upgrade-toolkit:VERSION",
	Embedded:     true,
}

func registerUpgradeManager(ctx context.Context, management *config.Management, options config.Options) error {
	if !options.HCIMode {
		return nil
	}
	managerOptions := upgradeManagerOptions
	// Under the pod's name, a restarted container takes its Lease back at once.
	managerOptions.Identity, _ = os.Hostname()
	return controller.Register(ctx, management.RestConfig, managerOptions)
}
