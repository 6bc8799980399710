package scenario

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Rancher lists the ways in which Rancher can misbehave.
type Rancher struct {
	// ExtraDrains is how many nodes of a tier it drains beyond the tier's concurrency.
	// With any, the first node shares a tier with the other etcd members.
	ExtraDrains int `json:"extraDrains,omitempty"`
	// DrainAgain names nodes that it takes through the drain once more after they have finished.
	DrainAgain []string `json:"drainAgain,omitempty"`
	// SkipHooks names nodes that get their first new plan with no drain and no hooks.
	SkipHooks []string `json:"skipHooks,omitempty"`
	// IgnoresPause makes its planner go on when the RKEControlPlane is paused.
	IgnoresPause bool `json:"ignoresPause,omitempty"`
	// PauseDelay is how long its planner takes to see a pause, as with a cache that lags.
	PauseDelay metav1.Duration `json:"pauseDelay,omitzero"`
	// KubeletDelay makes it ask for post-drain this long before the node shows the new kubelet.
	KubeletDelay metav1.Duration `json:"kubeletDelay,omitzero"`
	// ConditionDelay is how long the Cluster's conditions lag behind the control plane's.
	ConditionDelay metav1.Duration `json:"conditionDelay,omitzero"`
}

func (s *Scenario) validateRancher() field.ErrorList {
	path := field.NewPath("rancher")
	return slices.Concat(
		notNegative(path.Child("extraDrains"), s.Rancher.ExtraDrains),
		s.knownNodes(path.Child("drainAgain"), s.Rancher.DrainAgain),
		s.knownNodes(path.Child("skipHooks"), s.Rancher.SkipHooks),
		notNegative(path.Child("pauseDelay"), s.Rancher.PauseDelay.Duration),
		notNegative(path.Child("kubeletDelay"), s.Rancher.KubeletDelay.Duration),
		notNegative(path.Child("conditionDelay"), s.Rancher.ConditionDelay.Duration),
	)
}
