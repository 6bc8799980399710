package foreign

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

func longhornKind[T any](kind, resource string) kube.Kind[T] {
	return kube.Kind[T]{Group: "longhorn.io", Version: "v1beta2", Kind: kind, Resource: resource}
}

// Longhorn's kinds.
var (
	Volumes          = longhornKind[Volume]("Volume", "volumes")
	Engines          = longhornKind[Engine]("Engine", "engines")
	Replicas         = longhornKind[Replica]("Replica", "replicas")
	InstanceManagers = longhornKind[InstanceManager]("InstanceManager", "instancemanagers")
	LonghornSettings = longhornKind[Setting]("Setting", "settings")

	LonghornNodes        = longhornKind[LonghornNode]("Node", "nodes")
	EngineImages         = longhornKind[EngineImage]("EngineImage", "engineimages")
	BackingImages        = longhornKind[BackingImage]("BackingImage", "backingimages")
	BackingImageManagers = longhornKind[kube.Metadata]("BackingImageManager", "backingimagemanagers")
)

// Longhorn's DaemonSet, and the setting that decides which replicas hold a drain.
const (
	LonghornManager    = "longhorn-manager"
	DrainPolicySetting = "node-drain-policy"
)

// TaintsAgainst returns the node's taints that keep a new pod of the DaemonSet off it. Those that only
// reflect the node's conditions or its cordon are left out: they go with their cause.
func TaintsAgainst(daemonSet *appsv1.DaemonSet, node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool {
		ofCondition := strings.HasPrefix(taint.Key, "node.kubernetes.io/") && taint.Key != corev1.TaintNodeOutOfService
		return ofCondition || taint.Effect == corev1.TaintEffectPreferNoSchedule ||
			slices.ContainsFunc(daemonSet.Spec.Template.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(&taint) })
	})
}

// Untaint returns the taints in words, and the command that takes them off the node.
func Untaint(node string, taints []corev1.Taint) (list, command string) {
	var names []string
	for _, taint := range taints {
		names = append(names, taint.ToString())
	}
	return strings.Join(names, ", "), "kubectl taint node " + node + " " + strings.Join(names, "- ") + "-"
}

// Volume is a replicated Longhorn volume.
// +kubebuilder:object:root=true
type Volume struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              VolumeSpec   `json:"spec"`
	Status            VolumeStatus `json:"status"`
}

// UsesV2Engine reports whether the volume keeps the v2 instance managers of its nodes from being replaced.
func (v *Volume) UsesV2Engine() bool {
	return v.Spec.DataEngine == "v2" && v.Status.State != "detached"
}

// VolumeSpec is what a volume's owner asked for.
// +kubebuilder:object:generate=true
type VolumeSpec struct {
	NumberOfReplicas int    `json:"numberOfReplicas"`
	DataEngine       string `json:"dataEngine,omitempty"`
	DataLocality     string `json:"dataLocality,omitempty"`
}

// VolumeStatus is a volume's health. Robustness means something only while it is attached.
// +kubebuilder:object:generate=true
type VolumeStatus struct {
	State      string      `json:"state,omitempty"`
	Robustness string      `json:"robustness,omitempty"`
	Claim      VolumeClaim `json:"kubernetesStatus"`
	Conditions Conditions  `json:"conditions,omitempty"`
}

// VolumeClaim is the claim that a volume backs, and what uses it.
// +kubebuilder:object:generate=true
type VolumeClaim struct {
	Namespace string           `json:"namespace,omitempty"`
	Name      string           `json:"pvcName,omitempty"`
	Workloads []VolumeWorkload `json:"workloadsStatus,omitempty"`
}

// VolumeWorkload is a pod that uses a volume.
// +kubebuilder:object:generate=true
type VolumeWorkload struct {
	PodStatus string `json:"podStatus,omitempty"`
	// Kind and Name are those of the pod's controller, if it has one.
	Kind string `json:"workloadType,omitempty"`
	Name string `json:"workloadName,omitempty"`
}

// Engine serves a volume on one node. A volume has two while its VM migrates.
// +kubebuilder:object:root=true
type Engine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              InstanceSpec `json:"spec"`
	Status            EngineStatus `json:"status"`
}

// The labels by which Longhorn itself finds its objects. Neither lags behind the spec.
const (
	// EngineVolumeLabel names the volume, on an engine, a replica and the volume itself. Longhorn's webhook sets it in every write.
	EngineVolumeLabel = "longhornvolume"
	// ReplicaNodeLabel names a replica's node. Longhorn sets it in the write that sets spec.nodeID.
	ReplicaNodeLabel = "longhornnode"
)

// VolumeName names the volume that the engine serves.
func (e *Engine) VolumeName() string {
	if name := e.Labels[EngineVolumeLabel]; name != "" {
		return name
	}
	return e.Spec.VolumeName
}

// EngineStatus has the mode of each replica by name: RW, WO while it rebuilds, or ERR.
// +kubebuilder:object:generate=true
type EngineStatus struct {
	CurrentState   string            `json:"currentState,omitempty"`
	ReplicaModeMap map[string]string `json:"replicaModeMap,omitempty"`
}

// Replica is one copy of a volume's data.
// +kubebuilder:object:root=true
type Replica struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              InstanceSpec `json:"spec"`
}

// InstanceSpec places an engine or a replica.
// +kubebuilder:object:generate=true
type InstanceSpec struct {
	VolumeName string `json:"volumeName,omitempty"`
	NodeID     string `json:"nodeID,omitempty"`
	// HealthyAt is set on a replica that has had all the data, and cleared while it rebuilds.
	HealthyAt string `json:"healthyAt,omitempty"`
	// FailedAt is set on a replica that Longhorn has given up on.
	FailedAt string `json:"failedAt,omitempty"`
}

// InstanceManager runs a node's engines and replicas, in a pod under a disruption budget of the same name.
// +kubebuilder:object:root=true
type InstanceManager struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              InstanceSpec          `json:"spec"`
	Status            InstanceManagerStatus `json:"status"`
}

// InstanceManagerStatus lists the engines that the instance manager believes it runs, by name.
// +kubebuilder:object:generate=true
type InstanceManagerStatus struct {
	CurrentState string              `json:"currentState,omitempty"`
	Engines      map[string]Instance `json:"instanceEngines,omitempty"`
}

// Instance is an entry of which only the name matters.
// +kubebuilder:object:generate=true
type Instance struct{}

// LonghornNode is Longhorn's view of a storage node and its disks.
type LonghornNode struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Scheduling
		Disks map[string]Scheduling `json:"disks"`
	} `json:"spec"`
	Status struct {
		Conditions Conditions `json:"conditions"`
		Disks      map[string]struct {
			Conditions Conditions `json:"conditions"`
		} `json:"diskStatus"`
	} `json:"status"`
}

// Scheduling is what a Longhorn node and each of its disks are asked to do with replicas.
type Scheduling struct {
	AllowScheduling   bool `json:"allowScheduling"`
	EvictionRequested bool `json:"evictionRequested"`
}

// TakesReplicas reports whether scheduling is on for the node and for one of its disks.
func (n *LonghornNode) TakesReplicas() bool {
	for _, disk := range n.Spec.Disks {
		if disk.AllowScheduling {
			return n.Spec.AllowScheduling
		}
	}
	return false
}

// EngineImage deploys one version of Longhorn's engine to the nodes.
type EngineImage struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Image string `json:"image"`
	} `json:"spec"`
	Status struct {
		State      string     `json:"state"`
		Conditions Conditions `json:"conditions"`
	} `json:"status"`
}

// BackingImage is a file that volumes are based on.
type BackingImage struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Copies int `json:"minNumberOfCopies"`
	} `json:"spec"`
}
