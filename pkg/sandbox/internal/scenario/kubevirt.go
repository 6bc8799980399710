package scenario

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// KubeVirt lists the ways in which KubeVirt can misbehave.
type KubeVirt struct {
	// MigrationDelay is how long a live migration takes.
	MigrationDelay metav1.Duration `json:"migrationDelay,omitzero"`
}

func (s *Scenario) validateKubeVirt() field.ErrorList {
	path := field.NewPath("kubevirt")
	return notNegative(path.Child("migrationDelay"), s.KubeVirt.MigrationDelay.Duration)
}
