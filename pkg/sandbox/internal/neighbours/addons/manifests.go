package addons

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const (
	monitoringValues = "prometheus:\n  prometheusSpec:\n    retention: 5d\n"
	loggingValues    = "eventTailer:\n  workloadOverrides:\n    containers:\n    - name: event-tailer\n      image: %s\n"
	imageValues      = "image:\n  tag: %s\n"
)

// shipped returns the add-ons of a release, all disabled.
func shipped(release scenario.Release) []*addon {
	tagged := fmt.Sprintf(imageValues, release.Harvester)
	var addons []*addon
	for _, entry := range []struct{ namespace, name, version, values string }{
		{standin.HarvesterSystem, "vm-import-controller", release.HarvesterChart, tagged},
		{standin.HarvesterSystem, "pcidevices-controller", release.HarvesterChart, tagged},
		{standin.HarvesterSystem, "harvester-seeder", release.HarvesterChart, tagged},
		{standin.HarvesterSystem, "nvidia-driver-toolkit", release.HarvesterChart, tagged + "driverLocation: HTTPENDPOINT/NVIDIA-Linux-x86_64-vgpu-kvm.run\n"},
		{metav1.NamespaceSystem, "descheduler", release.HarvesterChart, tagged},
		{metav1.NamespaceSystem, "kubeovn-operator", release.HarvesterChart, tagged},
		{"cattle-monitoring-system", "rancher-monitoring", release.MonitoringChart, monitoringValues},
		{"cattle-logging-system", "rancher-logging", release.LoggingChart, fmt.Sprintf(loggingValues, release.LoggingChartHarvesterEventRouter)},
	} {
		a := &addon{
			TypeMeta:   metav1.TypeMeta{APIVersion: addonKind.APIVersion, Kind: addonKind.Name},
			ObjectMeta: standin.Named(entry.namespace, entry.name),
		}
		a.Spec.Repo = "http://harvester-cluster-repo.cattle-system.svc/charts"
		a.Spec.Chart, a.Spec.Version, a.Spec.ValuesContent = entry.name, entry.version, entry.values
		addons = append(addons, a)
	}
	return addons
}

// Manifests returns the YAML of a release's add-ons, by name.
func Manifests(release scenario.Release) map[string][]byte {
	manifests := map[string][]byte{}
	for _, a := range shipped(release) {
		manifests[a.Name], _ = yaml.Marshal(a) // strings and a bool always encode
	}
	return manifests
}

// Seed creates the add-ons of the source release.
func Seed(ctx context.Context, cluster *standin.Cluster, s *scenario.Scenario) error {
	return standin.Each(shipped(s.Source()), func(a *addon) error {
		enabled, stated := s.Addons[a.Name]
		a.Spec.Enabled = enabled || !stated && a.Name == "descheduler"
		_, err := standin.Client[addon](cluster, addonKind).Create(ctx, a)
		return err
	})
}
