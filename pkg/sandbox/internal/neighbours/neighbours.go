// Package neighbours plays the systems that an upgrade works with: Rancher,
// system-upgrade-controller, Fleet, Harvester's add-ons and other controllers, Longhorn and KubeVirt.
// The stand-ins share nothing with the product, and talk to it through the API server only.
package neighbours

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/addons"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/fleet"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/harvester"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/kubevirt"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/longhorn"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/planner"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/rancher"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/suc"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// Hosts is what the stand-ins need of the nodes' hosts.
type Hosts = planner.Hosts

// Names lists the stand-ins that Run can leave out.
func Names() []string {
	return []string{"addons", "fleet", "harvester", "kubevirt", "longhorn", "planner", "rancher", "suc"}
}

// Run plays all neighbours but those named, until the context ends. The cluster must have been seeded.
func Run(ctx context.Context, config *rest.Config, s *scenario.Scenario, hosts Hosts, without []string) error {
	cluster, err := connect(config, s, hosts, without)
	if err != nil {
		return err
	}
	if !slices.Contains(without, "kubevirt") {
		webhook, err := kubevirt.ServeWebhooks(cluster)
		if err != nil {
			return fmt.Errorf("start KubeVirt's webhook: %w", err)
		}
		defer webhook.Close()
	}
	if !slices.Contains(without, "harvester") {
		if err := harvester.GuardSchedules(ctx, config); err != nil && ctx.Err() == nil {
			return fmt.Errorf("guard backup schedules: %w", err)
		}
	}
	cluster.Run(ctx)
	return nil
}

// RunUpgradeLogs plays Harvester's controller of UpgradeLogs until the context ends.
func RunUpgradeLogs(ctx context.Context, config *rest.Config) error {
	cluster, err := standin.Connect(config)
	if err != nil {
		return err
	}
	harvester.RegisterLogs(cluster)
	cluster.Run(ctx)
	return nil
}

func connect(config *rest.Config, s *scenario.Scenario, hosts Hosts, without []string) (*standin.Cluster, error) {
	for _, name := range without {
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("there is no stand-in %q; there are %s", name, strings.Join(Names(), ", "))
		}
	}
	cluster, err := standin.Connect(config)
	if err != nil {
		return nil, err
	}
	// In this order each finds what it builds on, and seeding takes the fewest rounds.
	for _, standIn := range []struct {
		name     string
		register func(*standin.Cluster, *scenario.Scenario)
	}{
		{"rancher", rancher.Register},
		{"fleet", fleet.Register},
		{"kubevirt", kubevirt.Register},
		{"longhorn", longhorn.Register},
		{"suc", suc.Register},
		{"addons", addons.Register},
		{"harvester", harvester.Register},
	} {
		if !slices.Contains(without, standIn.name) {
			standIn.register(cluster, s)
		}
	}
	if slices.Contains(without, "planner") {
		return cluster, nil
	}
	return cluster, planner.Register(cluster, s, hosts)
}

// KubeVirtAPI serves the group subresources.kubevirt.io. The caller must authorise its requests.
func KubeVirtAPI(config *rest.Config) http.Handler {
	cluster, err := standin.Connect(config)
	if err != nil {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		})
	}
	return kubevirt.API(cluster)
}

// RancherChart returns the packaged Helm chart of a version of Rancher.
func RancherChart(version string) ([]byte, error) {
	return rancher.Chart(version)
}

// UpgradeImageFiles returns the manifests in the target's rancher/harvester-upgrade image, by absolute path.
func UpgradeImageFiles(s *scenario.Scenario) map[string][]byte {
	files := map[string][]byte{"/usr/local/share/extra_manifests/cdi/cdi.yaml": cdiManifest}
	for name, manifest := range addons.Manifests(s.Release) {
		files["/usr/local/share/addons/"+name+".yaml"] = manifest
	}
	return files
}
