package foreign

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// Rancher's kinds.
var (
	ProvisioningClusters = kube.Kind[ProvisioningCluster]{Group: "provisioning.cattle.io", Version: "v1", Kind: "Cluster", Resource: "clusters"}
	ControlPlanes        = kube.Kind[ControlPlane]{Group: "rke.cattle.io", Version: "v1", Kind: "RKEControlPlane", Resource: "rkecontrolplanes"}
	ManagementClusters   = kube.Kind[kube.Metadata]{Group: "management.cattle.io", Version: "v3", Kind: "Cluster", Resource: "clusters"}
	RancherSettings      = kube.Kind[Setting]{Group: "management.cattle.io", Version: "v3", Kind: "Setting", Resource: "settings"}
	ClusterRepos         = kube.Kind[ClusterRepo]{Group: "catalog.cattle.io", Version: "v1", Kind: "ClusterRepo", Resource: "clusterrepos"}
	HelmChartConfigs     = kube.Kind[HelmChartConfig]{Group: "helm.cattle.io", Version: "v1", Kind: "HelmChartConfig", Resource: "helmchartconfigs"}
)

// LocalCluster names this cluster's own objects in the fleet-local namespace.
const LocalCluster = "local"

// Rancher's side of a machine-plan Secret.
const (
	MachinePlanSecretType  = "rke.cattle.io/machine-plan"
	MachineNameLabel       = "rke.cattle.io/machine-name"
	DrainOptionsAnnotation = "rke.cattle.io/drain-options"
	PreDrainAnnotation     = "rke.cattle.io/pre-drain"
	DrainDoneAnnotation    = "rke.cattle.io/drain-done"
	UncordonAnnotation     = "rke.cattle.io/uncordon"
	PostDrainAnnotation    = "rke.cattle.io/post-drain"
	DrainErrorAnnotation   = "rke.cattle.io/drain-error"
	// PlanUpdatedAnnotation is there from the first plan that Rancher gives the machine.
	PlanUpdatedAnnotation = "rke.cattle.io/plan-last-updated"
)

// ProvisioningCluster tells Rancher what the nodes should run.
// +kubebuilder:object:root=true
type ProvisioningCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              ProvisioningSpec   `json:"spec"`
	Status            ProvisioningStatus `json:"status"`
}

// ProvisioningSpec is what the nodes should run.
// +kubebuilder:object:generate=true
type ProvisioningSpec struct {
	KubernetesVersion string     `json:"kubernetesVersion,omitempty"`
	RKEConfig         *RKEConfig `json:"rkeConfig,omitempty"`
}

// ProvisioningStatus follows the RKEControlPlane's with a delay. Ready never returns to false.
// +kubebuilder:object:generate=true
type ProvisioningStatus struct {
	Ready      bool       `json:"ready,omitempty"`
	Conditions Conditions `json:"conditions,omitempty"`
}

// RKEConfig is the part of a provisioning Cluster that restarts nodes.
// +kubebuilder:object:generate=true
type RKEConfig struct {
	ProvisionGeneration int              `json:"provisionGeneration,omitempty"`
	UpgradeStrategy     *UpgradeStrategy `json:"upgradeStrategy,omitempty"`
	Registries          json.RawMessage  `json:"registries,omitempty"`
}

// HasHooks reports whether Rancher asks anyone before or after a drain. The config may be nil.
func (c *RKEConfig) HasHooks() bool {
	if c == nil || c.UpgradeStrategy == nil {
		return false
	}
	servers, workers := c.UpgradeStrategy.ControlPlaneDrainOptions, c.UpgradeStrategy.WorkerDrainOptions
	return len(servers.PreDrainHooks)+len(servers.PostDrainHooks)+len(workers.PreDrainHooks)+len(workers.PostDrainHooks) > 0
}

// UpgradeStrategy says how many nodes Rancher takes at once, and how it drains them.
// +kubebuilder:object:generate=true
type UpgradeStrategy struct {
	ControlPlaneConcurrency  string       `json:"controlPlaneConcurrency,omitempty"`
	WorkerConcurrency        string       `json:"workerConcurrency,omitempty"`
	ControlPlaneDrainOptions DrainOptions `json:"controlPlaneDrainOptions"`
	WorkerDrainOptions       DrainOptions `json:"workerDrainOptions"`
}

// DrainOptions are Rancher's options for draining a node.
// +kubebuilder:object:generate=true
type DrainOptions struct {
	Enabled            bool        `json:"enabled"`
	Force              bool        `json:"force"`
	IgnoreDaemonSets   bool        `json:"ignoreDaemonSets"`
	DeleteEmptyDirData bool        `json:"deleteEmptyDirData"`
	DisableEviction    bool        `json:"disableEviction"`
	PreDrainHooks      []DrainHook `json:"preDrainHooks,omitempty"`
	PostDrainHooks     []DrainHook `json:"postDrainHooks,omitempty"`
}

// DrainHook names the annotation in which Rancher expects an answer.
type DrainHook struct {
	Annotation string `json:"annotation"`
}

// ControlPlane is the RKEControlPlane, where Rancher's planner reports.
// +kubebuilder:object:root=true
type ControlPlane struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              ControlPlaneSpec   `json:"spec"`
	Status            ControlPlaneStatus `json:"status"`
}

// ControlPlaneSpec is Rancher's copy of what the provisioning Cluster asks for.
// +kubebuilder:object:generate=true
type ControlPlaneSpec struct {
	KubernetesVersion   string `json:"kubernetesVersion,omitempty"`
	ProvisionGeneration int    `json:"provisionGeneration,omitempty"`
}

// ControlPlaneStatus is the planner's progress. AppliedSpec changes only after a full clean pass.
// +kubebuilder:object:generate=true
type ControlPlaneStatus struct {
	ObservedGeneration int64            `json:"observedGeneration,omitempty"`
	AppliedSpec        ControlPlaneSpec `json:"appliedSpec"`
	Conditions         Conditions       `json:"conditions,omitempty"`
}

// ClusterRepo is a chart repository whose index Rancher keeps.
type ClusterRepo struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ForceUpdate metav1.Time `json:"forceUpdate,omitzero"`
		Enabled     *bool       `json:"enabled,omitempty"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64       `json:"observedGeneration,omitempty"`
		DownloadTime       metav1.Time `json:"downloadTime"`
		Conditions         Conditions  `json:"conditions,omitempty"`
	} `json:"status"`
}

// HelmChartConfig changes how RKE2 installs one of its own charts.
type HelmChartConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		FailurePolicy string `json:"failurePolicy,omitempty"`
		ValuesContent string `json:"valuesContent,omitempty"`
	} `json:"spec"`
}

// RotateCertificates is how an operator renews RKE2's certificates on all nodes. Harvester's setting
// auto-rotate-rke2-certs does the same, but only when the API server's own certificate is due.
const RotateCertificates = "rotate the RKE2 certificates by raising spec.rkeConfig.rotateCertificates.generation (1 if absent) in " +
	"kubectl edit clusters.provisioning.cattle.io local -n fleet-local; Rancher then restarts RKE2 on each node in turn"
