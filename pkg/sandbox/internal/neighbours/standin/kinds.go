package standin

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// Kind names a kind of object whose resource is its regular plural.
type Kind struct {
	APIVersion string
	Name       string
}

// The kinds that more than one stand-in uses.
var (
	Nodes       = Kind{"v1", "Node"}
	Pods        = Kind{"v1", "Pod"}
	Claims      = Kind{"v1", "PersistentVolumeClaim"}
	Secrets     = Kind{"v1", "Secret"}
	ConfigMaps  = Kind{"v1", "ConfigMap"}
	Deployments = Kind{"apps/v1", "Deployment"}
	Jobs        = Kind{"batch/v1", "Job"}

	HarvesterSettings = Kind{"harvesterhci.io/v1beta1", "Setting"}
	LonghornSettings  = Kind{"longhorn.io/v1beta2", "Setting"}
	CAPIClusters      = Kind{"cluster.x-k8s.io/v1beta1", "Cluster"}
)

// The namespaces that more than one stand-in uses.
const (
	CattleSystem    = "cattle-system"
	FleetLocal      = "fleet-local"
	FleetSystem     = "cattle-fleet-system"
	HarvesterSystem = "harvester-system"
	LonghornSystem  = "longhorn-system"
)

// LocalCluster is the name of every object that stands for the cluster itself.
const LocalCluster = "local"

// Setting is a setting of Harvester, Rancher or Longhorn.
type Setting struct {
	metav1.ObjectMeta `json:"metadata"`
	Value             string `json:"value"`
}

// CAPICluster is Cluster API's view of the cluster.
type CAPICluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Paused               bool `json:"paused,omitempty"`
		ControlPlaneEndpoint struct {
			Port int `json:"port,omitempty"`
		} `json:"controlPlaneEndpoint,omitzero"`
	} `json:"spec"`
	Status struct {
		Phase              string `json:"phase,omitempty"`
		ObservedGeneration int64  `json:"observedGeneration,omitempty"`
	} `json:"status,omitzero"`
}

// Owner returns a reference to an object of this kind as the controller of another.
func (k Kind) Owner(owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: k.APIVersion, Kind: k.Name, Name: owner.GetName(), UID: owner.GetUID(), Controller: ptr.To(true)}}
}

func (k Kind) resource() schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(k.APIVersion, k.Name))
	return resource
}

func (k Kind) builtIn() bool {
	group := k.resource().Group
	return !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
}
