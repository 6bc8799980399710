package kubevirt

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const apiVersion = "kubevirt.io/v1"

var (
	// InstallationKind is the kind of an Installation.
	InstallationKind = standin.Kind{APIVersion: apiVersion, Name: "KubeVirt"}

	vmKind        = standin.Kind{APIVersion: apiVersion, Name: "VirtualMachine"}
	instanceKind  = standin.Kind{APIVersion: apiVersion, Name: "VirtualMachineInstance"}
	migrationKind = standin.Kind{APIVersion: apiVersion, Name: "VirtualMachineInstanceMigration"}
)

// InstallationName is the name of the one Installation, in Harvester's namespace.
const InstallationName = "kubevirt"

// Installation is the KubeVirt object, which Harvester's chart writes.
type Installation struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              InstallationSpec `json:"spec"`
	Status            struct {
		Phase                   string `json:"phase,omitempty"`
		ObservedGeneration      int64  `json:"observedGeneration,omitempty"`
		TargetKubeVirtVersion   string `json:"targetKubeVirtVersion,omitempty"`
		ObservedKubeVirtVersion string `json:"observedKubeVirtVersion,omitempty"`
	} `json:"status,omitzero"`
}

// InstallationSpec is the part of the KubeVirt object that an upgrade changes.
type InstallationSpec struct {
	ImageTag               string `json:"imageTag,omitempty"`
	WorkloadUpdateStrategy struct {
		WorkloadUpdateMethods []string `json:"workloadUpdateMethods,omitzero"`
	} `json:"workloadUpdateStrategy,omitzero"`
}

// Phases of instances and migrations.
const (
	pending    = "Pending"
	scheduling = "Scheduling"
	scheduled  = "Scheduled"
	running    = "Running"
	succeeded  = "Succeeded"
	failed     = "Failed"
)

// Conditions of instances and VMs.
const (
	ready        = "Ready"
	paused       = "Paused"
	podScheduled = "PodScheduled"
)

// Run strategies.
const (
	always         = "Always"
	rerunOnFailure = "RerunOnFailure"
	manual         = "Manual"
	halted         = "Halted"
)

// Eviction strategies; any other leaves a VM to be killed.
const (
	liveMigrate           = "LiveMigrate"
	liveMigrateIfPossible = "LiveMigrateIfPossible"
	external              = "External"
)

// Actions of state change requests.
const (
	start = "Start"
	stop  = "Stop"
)

type virtualMachine struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		RunStrategy string `json:"runStrategy,omitempty"`
		Template    struct {
			Metadata struct {
				Labels map[string]string `json:"labels,omitempty"`
			} `json:"metadata"`
			Spec instanceSpec `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
	Status struct {
		Created             bool               `json:"created,omitempty"`
		Ready               bool               `json:"ready,omitempty"`
		PrintableStatus     string             `json:"printableStatus,omitempty"`
		RunStrategy         string             `json:"runStrategy,omitempty"`
		StateChangeRequests []stateChange      `json:"stateChangeRequests,omitempty"`
		Conditions          standin.Conditions `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type stateChange struct {
	Action string `json:"action"`
	// UID names the instance that is to stop.
	UID types.UID `json:"uid,omitempty"`
}

func (vm *virtualMachine) requested(action string) bool {
	return len(vm.Status.StateChangeRequests) > 0 && vm.Status.StateChangeRequests[0].Action == action
}

func (vm *virtualMachine) requestsStopOf(i *instance) bool {
	return i != nil && vm.requested(stop) && vm.Status.StateChangeRequests[0].UID == i.UID
}

type instance struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              instanceSpec `json:"spec"`
	Status            struct {
		Phase                         string             `json:"phase,omitempty"`
		NodeName                      string             `json:"nodeName,omitempty"`
		EvacuationNodeName            string             `json:"evacuationNodeName,omitempty"`
		LauncherContainerImageVersion string             `json:"launcherContainerImageVersion,omitempty"`
		Conditions                    standin.Conditions `json:"conditions,omitempty"`
		MigrationState                migrationState     `json:"migrationState,omitzero"`
	} `json:"status,omitzero"`
}

func (i *instance) ended() bool {
	return i.Status.Phase == succeeded || i.Status.Phase == failed
}

func (i *instance) migratable() bool {
	return i.Status.Conditions.IsTrue("LiveMigratable")
}

// migratesOnEviction reports whether KubeVirt itself moves the instance off a node that is being drained.
func (i *instance) migratesOnEviction() bool {
	return i.migratable() && (i.Spec.EvictionStrategy == liveMigrate || i.Spec.EvictionStrategy == liveMigrateIfPossible)
}

type instanceSpec struct {
	EvictionStrategy string              `json:"evictionStrategy,omitempty"`
	NodeSelector     map[string]string   `json:"nodeSelector,omitempty"`
	Affinity         *corev1.Affinity    `json:"affinity,omitempty"`
	Tolerations      []corev1.Toleration `json:"tolerations,omitempty"`
	Domain           struct {
		CPU struct {
			Cores   int `json:"cores,omitempty"`
			Threads int `json:"threads,omitempty"`
		} `json:"cpu,omitzero"`
		Resources corev1.ResourceRequirements `json:"resources"`
		Devices   struct {
			Disks       []disk   `json:"disks,omitempty"`
			HostDevices []device `json:"hostDevices,omitempty"`
			GPUs        []device `json:"gpus,omitempty"`
		} `json:"devices"`
	} `json:"domain"`
	Volumes []vmVolume `json:"volumes,omitempty"`
}

type disk struct {
	Name  string    `json:"name"`
	CDROM *struct{} `json:"cdrom,omitempty"`
}

type device struct {
	Name       string              `json:"name"`
	DeviceName corev1.ResourceName `json:"deviceName"`
}

type vmVolume struct {
	Name                  string                                    `json:"name"`
	PersistentVolumeClaim *corev1.PersistentVolumeClaimVolumeSource `json:"persistentVolumeClaim,omitempty"`
	ContainerDisk         *struct {
		Image string `json:"image"`
	} `json:"containerDisk,omitempty"`
}

type migration struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		VMIName           string            `json:"vmiName"`
		AddedNodeSelector map[string]string `json:"addedNodeSelector,omitempty"`
	} `json:"spec"`
	Status struct {
		Phase          string             `json:"phase,omitempty"`
		Conditions     standin.Conditions `json:"conditions,omitempty"`
		MigrationState migrationState     `json:"migrationState,omitzero"`
	} `json:"status,omitzero"`
}

// migrationState is how a migration went.
type migrationState struct {
	MigrationUID  types.UID `json:"migrationUid,omitempty"`
	SourceNode    string    `json:"sourceNode,omitempty"`
	TargetNode    string    `json:"targetNode,omitempty"`
	Failed        bool      `json:"failed,omitempty"`
	FailureReason string    `json:"failureReason,omitempty"`
}

func (m *migration) ended() bool {
	return m.Status.Phase == succeeded || m.Status.Phase == failed
}

// of tells an instance's migrations from those of an earlier instance of the same name.
func (m *migration) of(i *instance) bool {
	return i != nil && m.Namespace == i.Namespace && m.Spec.VMIName == i.Name && !m.CreationTimestamp.Before(&i.CreationTimestamp) &&
		(m.Labels[createdByLabel] == "" || types.UID(m.Labels[createdByLabel]) == i.UID)
}
