package scenario

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Longhorn lists the ways in which Longhorn can misbehave.
type Longhorn struct {
	// RebuildDelay is how long a replica takes to rebuild.
	RebuildDelay metav1.Duration `json:"rebuildDelay,omitzero"`
	// NeverRebuild names nodes whose replicas stay failed once they have failed.
	NeverRebuild []string `json:"neverRebuild,omitempty"`
	// StaleEngine names nodes whose instance manager lists an engine that is
	// gone, and so keeps its disruption budget until someone deletes that.
	StaleEngine []string `json:"staleEngine,omitempty"`
	// V2Volumes names volumes that use the v2 data engine, which Harvester's setting must enable.
	V2Volumes []string `json:"v2Volumes,omitempty"`
}

func (s *Scenario) validateLonghorn() field.ErrorList {
	path := field.NewPath("longhorn")
	var errs field.ErrorList
	for i, name := range s.Longhorn.V2Volumes {
		known := slices.ContainsFunc(s.Volumes, func(v Volume) bool { return v.Name == name }) ||
			slices.ContainsFunc(s.VMs, func(vm VM) bool { return vm.Volume() == name })
		if !known {
			errs = append(errs, field.NotFound(path.Child("v2Volumes").Index(i), name))
		} else if s.Settings["longhorn-v2-data-engine-enabled"] != "true" {
			errs = append(errs, field.Invalid(path.Child("v2Volumes").Index(i), name, "needs the setting longhorn-v2-data-engine-enabled"))
		}
	}
	return slices.Concat(errs,
		notNegative(path.Child("rebuildDelay"), s.Longhorn.RebuildDelay.Duration),
		s.knownNodes(path.Child("neverRebuild"), s.Longhorn.NeverRebuild),
		s.knownNodes(path.Child("staleEngine"), s.Longhorn.StaleEngine),
	)
}
