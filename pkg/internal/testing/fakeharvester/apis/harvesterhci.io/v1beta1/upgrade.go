// Package v1beta1 is a STAND-IN for Harvester's API types: as much of an Upgrade as the adapter reads.
package v1beta1

import (
	"github.com/rancher/wrangler/v3/pkg/condition"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// UpgradeCompleted is there from the moment that a controller takes an Upgrade up.
var UpgradeCompleted condition.Cond = "Completed"

// Upgrade is the built-in upgrade.
type Upgrade struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Conditions []Condition `json:"conditions"`
	} `json:"status"`
}

// Condition is one condition of an Upgrade.
type Condition struct {
	Type   condition.Cond         `json:"type"`
	Status corev1.ConditionStatus `json:"status"`
}
