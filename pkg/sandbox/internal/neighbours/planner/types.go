package planner

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

var (
	clusterKind      = standin.Kind{APIVersion: "provisioning.cattle.io/v1", Name: "Cluster"}
	controlPlaneKind = standin.Kind{APIVersion: "rke.cattle.io/v1", Name: "RKEControlPlane"}
	machineKind      = standin.Kind{APIVersion: "cluster.x-k8s.io/v1beta1", Name: "Machine"}
)

type provisioningCluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		KubernetesVersion string     `json:"kubernetesVersion,omitempty"`
		RKEConfig         *rkeConfig `json:"rkeConfig,omitempty"`
	} `json:"spec"`
	Status struct {
		Ready              bool               `json:"ready,omitempty"`
		ClusterName        string             `json:"clusterName,omitempty"`
		ObservedGeneration int64              `json:"observedGeneration,omitempty"`
		Conditions         standin.Conditions `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type rkeConfig struct {
	ProvisionGeneration int64           `json:"provisionGeneration,omitempty"`
	UpgradeStrategy     upgradeStrategy `json:"upgradeStrategy,omitzero"`
	// Registries only feed the drain hash.
	Registries map[string]any `json:"registries,omitempty"`
}

type upgradeStrategy struct {
	ControlPlaneConcurrency  string       `json:"controlPlaneConcurrency,omitempty"`
	ControlPlaneDrainOptions drainOptions `json:"controlPlaneDrainOptions,omitzero"`
	WorkerConcurrency        string       `json:"workerConcurrency,omitempty"`
	WorkerDrainOptions       drainOptions `json:"workerDrainOptions,omitzero"`
}

// drainOptions keeps its fields in the order of their keys: as JSON it is the token of the drain protocol.
type drainOptions struct {
	DeleteEmptyDirData              bool   `json:"deleteEmptyDirData"`
	DisableEviction                 bool   `json:"disableEviction"`
	Enabled                         bool   `json:"enabled"`
	Force                           bool   `json:"force"`
	GracePeriod                     int    `json:"gracePeriod"`
	IgnoreDaemonSets                *bool  `json:"ignoreDaemonSets,omitempty"`
	IgnoreErrors                    bool   `json:"ignoreErrors,omitempty"`
	PostDrainHooks                  []hook `json:"postDrainHooks,omitempty"`
	PreDrainHooks                   []hook `json:"preDrainHooks,omitempty"`
	SkipWaitForDeleteTimeoutSeconds int    `json:"skipWaitForDeleteTimeoutSeconds"`
	Timeout                         int    `json:"timeout"`
}

type hook struct {
	Annotation string `json:"annotation,omitempty"`
}

type controlPlane struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              controlPlaneSpec `json:"spec"`
	Status            struct {
		Ready              bool               `json:"ready,omitempty"`
		Initialized        bool               `json:"initialized,omitempty"`
		ObservedGeneration int64              `json:"observedGeneration,omitempty"`
		AppliedSpec        *controlPlaneSpec  `json:"appliedSpec,omitempty"`
		Conditions         standin.Conditions `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type controlPlaneSpec struct {
	ClusterName           string          `json:"clusterName"`
	ManagementClusterName string          `json:"managementClusterName"`
	KubernetesVersion     string          `json:"kubernetesVersion,omitempty"`
	ProvisionGeneration   int64           `json:"provisionGeneration,omitempty"`
	UpgradeStrategy       upgradeStrategy `json:"upgradeStrategy,omitzero"`
	Registries            map[string]any  `json:"registries,omitempty"`
}

func specFor(version string, config rkeConfig) controlPlaneSpec {
	return controlPlaneSpec{
		ClusterName:           standin.LocalCluster,
		ManagementClusterName: standin.LocalCluster,
		KubernetesVersion:     version,
		ProvisionGeneration:   config.ProvisionGeneration,
		UpgradeStrategy:       config.UpgradeStrategy,
		Registries:            config.Registries,
	}
}

// drainHash covers whatever makes RKE2 restart, which the upgrade strategy does not.
func (s controlPlaneSpec) drainHash() string {
	return standin.Digest(s.KubernetesVersion, s.ProvisionGeneration, s.Registries)
}

type machine struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ClusterName string `json:"clusterName"`
		Bootstrap   struct {
			DataSecretName string `json:"dataSecretName,omitempty"`
		} `json:"bootstrap"`
		InfrastructureRef reference `json:"infrastructureRef"`
	} `json:"spec"`
	Status struct {
		Phase      string             `json:"phase,omitempty"`
		NodeRef    reference          `json:"nodeRef,omitzero"`
		Conditions standin.Conditions `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type reference struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Name       string `json:"name,omitempty"`
}
