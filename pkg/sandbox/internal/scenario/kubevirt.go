package scenario

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// KubeVirt lists the ways in which KubeVirt can misbehave.
type KubeVirt struct {
	// MigrationDelay is how long a live migration takes.
	MigrationDelay metav1.Duration `json:"migrationDelay,omitzero"`
	// StartDelay is how long a VM takes to run once its pod does.
	StartDelay metav1.Duration `json:"startDelay,omitzero"`
	// Seeding is set while a cluster is filled. Its VMs then start on their nodes, as if placed long ago.
	Seeding bool `json:"-"`
}

func (s *Scenario) validateKubeVirt() field.ErrorList {
	path := field.NewPath("kubevirt")
	return append(notNegative(path.Child("migrationDelay"), s.KubeVirt.MigrationDelay.Duration),
		notNegative(path.Child("startDelay"), s.KubeVirt.StartDelay.Duration)...)
}
