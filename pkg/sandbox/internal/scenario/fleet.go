package scenario

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Fleet lists the ways in which Fleet, and what else deploys charts, can misbehave.
type Fleet struct {
	// ResetConfig makes its upgrade blank the API server's URL and CA in the controller's configuration,
	// in place of setting Rancher's public ones. Harvester puts its own back either way.
	ResetConfig bool `json:"resetConfig,omitempty"`
	// StuckRelease names a release (fleet, fleet-crd or rancher-webhook) whose
	// upgrade stays pending until it is rolled back.
	StuckRelease string `json:"stuckRelease,omitempty"`
	// StuckChart names a ManagedChart that never becomes ready at a new version.
	StuckChart string `json:"stuckChart,omitempty"`
	// RepoLags makes the Service of Harvester's charts lead to the old pod for two more downloads:
	// the first is refused, and the second gets the old index.
	RepoLags bool `json:"repoLags,omitempty"`
	// FailingAddon names an add-on whose update fails, if it is enabled.
	FailingAddon string `json:"failingAddon,omitempty"`
	// ChartDelay is how long a ManagedChart takes to deploy.
	ChartDelay metav1.Duration `json:"chartDelay,omitzero"`
}

func (s *Scenario) validateFleet() field.ErrorList {
	path := field.NewPath("fleet")
	errs := notNegative(path.Child("chartDelay"), s.Fleet.ChartDelay.Duration)
	if name := s.Fleet.StuckRelease; name != "" {
		errs = append(errs, oneOf(path.Child("stuckRelease"), name, "fleet", "fleet-crd", "rancher-webhook")...)
	}
	if name := s.Fleet.StuckChart; name != "" {
		errs = append(errs, oneOf(path.Child("stuckChart"), name, "harvester", "harvester-crd", "rancher-monitoring-crd", "rancher-logging-crd")...)
	}
	if name := s.Fleet.FailingAddon; name != "" {
		errs = append(errs, oneOf(path.Child("failingAddon"), name, AddonNames...)...)
	}
	return errs
}
