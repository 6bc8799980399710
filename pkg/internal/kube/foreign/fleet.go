package foreign

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// The kinds through which Fleet deploys Harvester's charts.
var (
	ManagedCharts = kube.Kind[ManagedChart]{Group: "management.cattle.io", Version: "v3", Kind: "ManagedChart", Resource: "managedcharts"}
	Bundles       = kube.Kind[Bundle]{Group: "fleet.cattle.io", Version: "v1alpha1", Kind: "Bundle", Resource: "bundles"}
	FleetClusters = kube.Kind[FleetCluster]{Group: "fleet.cattle.io", Version: "v1alpha1", Kind: "Cluster", Resource: "clusters"}
)

// ManagedChart is a Helm chart that Fleet keeps deployed.
type ManagedChart struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ReleaseName      string         `json:"releaseName,omitempty"`
		DefaultNamespace string         `json:"defaultNamespace,omitempty"`
		Version          string         `json:"version,omitempty"`
		Paused           bool           `json:"paused"`
		TimeoutSeconds   int            `json:"timeoutSeconds,omitempty"`
		Values           map[string]any `json:"values,omitempty"`
	} `json:"spec"`
	Status BundleStatus `json:"status"`
}

// BundleName names the Bundle that Rancher makes of a ManagedChart, in the same namespace.
func BundleName(chart string) string { return "mcc-" + chart }

// Bundle is Fleet's unit of deployment.
type Bundle struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Paused bool `json:"paused,omitempty"`
		Helm   struct {
			Version        string `json:"version,omitempty"`
			TimeoutSeconds int    `json:"timeoutSeconds,omitempty"`
		} `json:"helm"`
	} `json:"spec"`
	Status BundleStatus `json:"status"`
}

// BundleStatus is the state of a Bundle, and of the ManagedChart that it was made of.
type BundleStatus struct {
	ObservedGeneration int64      `json:"observedGeneration,omitempty"`
	Unavailable        int        `json:"unavailable,omitempty"`
	Conditions         Conditions `json:"conditions,omitempty"`
	Summary            struct {
		Ready    int                `json:"ready,omitempty"`
		Modified int                `json:"modified,omitempty"`
		NonReady []BundleDeployment `json:"nonReadyResources,omitempty"`
	} `json:"summary"`
}

// BundleDeployment is a Bundle on one cluster, with the objects that keep it from being ready.
type BundleDeployment struct {
	State    string         `json:"bundleState,omitempty"`
	Message  string         `json:"message,omitempty"`
	Modified []BundleObject `json:"modifiedStatus,omitempty"`
	NonReady []BundleObject `json:"nonReadyStatus,omitempty"`
}

// BundleObject names an object of a Bundle.
type BundleObject struct {
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

func (o BundleObject) String() string {
	return o.Kind + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}

// Detail is Fleet's own account of why the Bundle is not ready. It may be empty.
func (s BundleStatus) Detail() string {
	var details []string
	for _, deployment := range s.Summary.NonReady {
		if deployment.Message != "" {
			details = append(details, deployment.Message)
		}
		for _, object := range deployment.Modified {
			details = append(details, object.String()+" is modified")
		}
		for _, object := range deployment.NonReady {
			details = append(details, object.String()+" is not ready")
		}
	}
	if len(details) == 0 {
		return s.Conditions.Get("Ready").Message
	}
	return strings.Join(details, "; ")
}

// FleetCluster is a cluster that Fleet's agent runs in.
type FleetCluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		RedeployAgentGeneration int64 `json:"redeployAgentGeneration,omitempty"`
	} `json:"spec"`
	Status struct {
		AgentDeployedGeneration int64      `json:"agentDeployedGeneration,omitempty"`
		Conditions              Conditions `json:"conditions,omitempty"`
	} `json:"status"`
}
