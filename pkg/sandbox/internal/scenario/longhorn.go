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
}

func (s *Scenario) validateLonghorn() field.ErrorList {
	path := field.NewPath("longhorn")
	return slices.Concat(
		notNegative(path.Child("rebuildDelay"), s.Longhorn.RebuildDelay.Duration),
		s.knownNodes(path.Child("neverRebuild"), s.Longhorn.NeverRebuild),
		s.knownNodes(path.Child("staleEngine"), s.Longhorn.StaleEngine),
	)
}
