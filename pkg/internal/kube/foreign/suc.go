package foreign

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// SUCPlans are system-upgrade-controller's Plans.
var SUCPlans = kube.Kind[SUCPlan]{Group: "upgrade.cattle.io", Version: "v1", Kind: "Plan", Resource: "plans"}

// Labels on the Jobs of a Plan.
const (
	SUCJobNodeLabel    = "upgrade.cattle.io/node"
	SUCJobPlanLabel    = "upgrade.cattle.io/plan"
	SUCJobVersionLabel = "upgrade.cattle.io/version"
)

// SUCPlan runs a privileged pod once on each selected node.
// +kubebuilder:object:root=true
type SUCPlan struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              SUCPlanSpec    `json:"spec"`
	Status            *SUCPlanStatus `json:"status,omitempty"`
}

// SUCPlanSpec says what a Plan runs, and where.
// +kubebuilder:object:generate=true
type SUCPlanSpec struct {
	Concurrency           int64                 `json:"concurrency"`
	JobActiveDeadlineSecs *int64                `json:"jobActiveDeadlineSecs,omitempty"`
	NodeSelector          *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	ServiceAccountName    string                `json:"serviceAccountName,omitempty"`
	Version               string                `json:"version,omitempty"`
	Tolerations           []corev1.Toleration   `json:"tolerations,omitempty"`
	Upgrade               SUCPlanContainer      `json:"upgrade"`
}

// SUCPlanContainer is the container of a Plan's pods.
// +kubebuilder:object:generate=true
type SUCPlanContainer struct {
	Image   string          `json:"image"`
	Command []string        `json:"command,omitempty"`
	Args    []string        `json:"args,omitempty"`
	Env     []corev1.EnvVar `json:"envs,omitempty"`
}

// SUCPlanStatus is a Plan's progress.
// +kubebuilder:object:generate=true
type SUCPlanStatus struct {
	LatestVersion string     `json:"latestVersion,omitempty"`
	LatestHash    string     `json:"latestHash,omitempty"`
	Applying      []string   `json:"applying,omitempty"`
	Conditions    Conditions `json:"conditions,omitempty"`
}

// DoneOn reports whether the Plan has run on a node, or an operator has excused the node from it.
// The node's label is the only lasting proof: Jobs expire, and the Plan also calls itself complete
// when it selected nothing.
func (p *SUCPlan) DoneOn(node *corev1.Node) bool {
	if p.Status == nil || p.Status.LatestHash == "" || p.Status.LatestVersion != p.Spec.Version {
		return false
	}
	mark := node.Labels["plan.upgrade.cattle.io/"+p.Name]
	return mark == p.Status.LatestHash || mark == "disabled"
}
