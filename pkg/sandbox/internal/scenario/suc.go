package scenario

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// SUC changes the limits that Rancher's chart gives system-upgrade-controller's Jobs.
type SUC struct {
	// BackoffLimit defaults to 99.
	BackoffLimit *int32 `json:"backoffLimit,omitempty"`
	// JobDeadline applies to Plans that set none. It defaults to 15m.
	JobDeadline metav1.Duration `json:"jobDeadline,omitzero"`
	// JobTTL is how long a finished Job stays. It defaults to 15m.
	JobTTL metav1.Duration `json:"jobTTL,omitzero"`
}

func (s *Scenario) validateSUC() field.ErrorList {
	path := field.NewPath("suc")
	return slices.Concat(
		notNegative(path.Child("backoffLimit"), *s.SUC.BackoffLimit),
		notNegative(path.Child("jobDeadline"), s.SUC.JobDeadline.Duration),
		notNegative(path.Child("jobTTL"), s.SUC.JobTTL.Duration),
	)
}
