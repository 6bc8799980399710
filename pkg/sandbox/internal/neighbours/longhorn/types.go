package longhorn

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const apiVersion = "longhorn.io/v1beta2"

var (
	volumeKind  = standin.Kind{APIVersion: apiVersion, Name: "Volume"}
	engineKind  = standin.Kind{APIVersion: apiVersion, Name: "Engine"}
	replicaKind = standin.Kind{APIVersion: apiVersion, Name: "Replica"}
	nodeKind    = standin.Kind{APIVersion: apiVersion, Name: "Node"}
	managerKind = standin.Kind{APIVersion: apiVersion, Name: "InstanceManager"}
	imageKind   = standin.Kind{APIVersion: apiVersion, Name: "EngineImage"}
	budgetKind  = standin.Kind{APIVersion: "policy/v1", Name: "PodDisruptionBudget"}
)

const (
	running = "running"
	stopped = "stopped"

	volumeLabel = "longhornvolume"
	nodeLabel   = "longhornnode"
)

type volume struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		NumberOfReplicas int    `json:"numberOfReplicas"`
		NodeID           string `json:"nodeID"`
		DataEngine       string `json:"dataEngine"`
	} `json:"spec"`
	Status struct {
		State            string             `json:"state"`
		Robustness       string             `json:"robustness"`
		CurrentNodeID    string             `json:"currentNodeID"`
		KubernetesStatus kubernetesStatus   `json:"kubernetesStatus"`
		Conditions       standin.Conditions `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type kubernetesStatus struct {
	Namespace       string     `json:"namespace,omitempty"`
	PVCName         string     `json:"pvcName,omitempty"`
	PVName          string     `json:"pvName,omitempty"`
	WorkloadsStatus []workload `json:"workloadsStatus,omitempty"`
}

type workload struct {
	PodName      string `json:"podName"`
	PodStatus    string `json:"podStatus"`
	WorkloadName string `json:"workloadName,omitempty"`
	WorkloadType string `json:"workloadType,omitempty"`
}

type engine struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		VolumeName  string `json:"volumeName"`
		NodeID      string `json:"nodeID"`
		DesireState string `json:"desireState"`
		Active      bool   `json:"active"`
	} `json:"spec"`
	Status struct {
		CurrentState        string            `json:"currentState"`
		InstanceManagerName string            `json:"instanceManagerName"`
		ReplicaModeMap      map[string]string `json:"replicaModeMap,omitempty"`
	} `json:"status,omitzero"`
}

type replica struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		VolumeName  string `json:"volumeName"`
		EngineName  string `json:"engineName"`
		DataEngine  string `json:"dataEngine"`
		NodeID      string `json:"nodeID"`
		DesireState string `json:"desireState"`
		Active      bool   `json:"active"`
		HealthyAt   string `json:"healthyAt"`
		FailedAt    string `json:"failedAt"`
	} `json:"spec"`
	Status struct {
		CurrentState        string `json:"currentState"`
		InstanceManagerName string `json:"instanceManagerName"`
	} `json:"status,omitzero"`
}

// healthy reports whether the replica has all of the volume's data.
func (r *replica) healthy() bool {
	return r.Spec.HealthyAt != "" && r.Spec.FailedAt == ""
}

type storageNode struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Name              string          `json:"name"`
		AllowScheduling   bool            `json:"allowScheduling"`
		EvictionRequested bool            `json:"evictionRequested"`
		Disks             map[string]disk `json:"disks,omitempty"`
	} `json:"spec"`
	Status struct {
		Conditions standin.Conditions    `json:"conditions,omitempty"`
		Disks      map[string]diskStatus `json:"diskStatus,omitempty"`
	} `json:"status,omitzero"`
}

type disk struct {
	Path            string `json:"path"`
	AllowScheduling bool   `json:"allowScheduling"`
	StorageReserved int64  `json:"storageReserved"`
}

type diskStatus struct {
	Conditions     standin.Conditions `json:"conditions,omitempty"`
	StorageMaximum int64              `json:"storageMaximum"`
}

type engineImage struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Image string `json:"image"`
	} `json:"spec"`
	Status struct {
		State      string             `json:"state"`
		Conditions standin.Conditions `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type instanceManager struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		NodeID     string `json:"nodeID"`
		Image      string `json:"image"`
		Type       string `json:"type"`
		DataEngine string `json:"dataEngine"`
	} `json:"spec"`
	Status struct {
		CurrentState     string              `json:"currentState"`
		InstanceEngines  map[string]instance `json:"instanceEngines,omitempty"`
		InstanceReplicas map[string]instance `json:"instanceReplicas,omitempty"`
	} `json:"status,omitzero"`
}

type instance struct {
	Spec struct {
		Name string `json:"name"`
	} `json:"spec"`
	Status struct {
		State string `json:"state"`
	} `json:"status"`
}

func runningInstance(name string) instance {
	var i instance
	i.Spec.Name, i.Status.State = name, running
	return i
}
