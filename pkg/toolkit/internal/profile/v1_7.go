package profile

import "slices"

// Later lines build on these.
var (
	featuresV17 = []string{
		"multi-cluster-management=false",
		"multi-cluster-management-agent=false",
		"managed-system-upgrade-controller=false",
	}
	addonsV17 = []Addon{
		{"harvester-system", "vm-import-controller", FromManifest},
		{"harvester-system", "pcidevices-controller", FromManifest},
		{"harvester-system", "harvester-seeder", FromManifest},
		{"kube-system", "descheduler", FromManifest},
		{"cattle-monitoring-system", "rancher-monitoring", Monitoring},
		{"cattle-logging-system", "rancher-logging", Logging},
		{"harvester-system", "nvidia-driver-toolkit", FromManifest},
		{"kube-system", "kubeovn-operator", WithCRDChart},
	}
)

func init() {
	register(Profile{
		major: 1, minor: 7,
		RancherFeatures: slices.Concat(featuresV17, []string{"turtles=false", "embedded-cluster-api=true"}),
		Addons:          addonsV17,
		migrations: map[Migration]gate{
			MediaPinsVMs:   {},
			MoveSFTPServer: {},
			PinNICNames:    {to: ">= 1.7.1-0"},
		},
	})
}
