package foreign

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

func kubeVirtKind[T any](kind, resource string) kube.Kind[T] {
	return kube.Kind[T]{Group: "kubevirt.io", Version: "v1", Kind: kind, Resource: resource}
}

// KubeVirt's kinds.
var (
	KubeVirts  = kubeVirtKind[KubeVirt]("KubeVirt", "kubevirts")
	VMs        = kubeVirtKind[VM]("VirtualMachine", "virtualmachines")
	VMIs       = kubeVirtKind[VMI]("VirtualMachineInstance", "virtualmachineinstances")
	Migrations = kubeVirtKind[Migration]("VirtualMachineInstanceMigration", "virtualmachineinstancemigrations")

	CDIs = kube.Kind[CDI]{Group: "cdi.kubevirt.io", Version: "v1beta1", Kind: "CDI", Resource: "cdis"}
)

const (
	// KubeVirtName names the KubeVirt object in harvester-system.
	KubeVirtName = "kubevirt"
	// VMINodeLabel names the node that a VMI runs on.
	VMINodeLabel = "kubevirt.io/nodeName"
	// MigrationVMILabel names a migration's VMI. KubeVirt puts it on every migration as it admits it.
	MigrationVMILabel = "kubevirt.io/vmi-name"
)

// KubeVirt is the installation of KubeVirt.
type KubeVirt struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Configuration struct {
			EvictionStrategy string          `json:"evictionStrategy,omitempty"`
			Migrations       MigrationLimits `json:"migrations"`
		} `json:"configuration"`
	} `json:"spec"`
	Status struct {
		Phase           string     `json:"phase,omitempty"`
		ObservedVersion string     `json:"observedKubeVirtVersion,omitempty"`
		Conditions      Conditions `json:"conditions,omitempty"`
	} `json:"status"`
}

// CDI is the installation of KubeVirt's importer of disk images.
type CDI struct {
	Status struct {
		Conditions Conditions `json:"conditions"`
	} `json:"status"`
}

// MigrationLimits say how many migrations KubeVirt runs at once. Zero stands for its default.
type MigrationLimits struct {
	PerCluster int `json:"parallelMigrationsPerCluster,omitempty"`
	PerNode    int `json:"parallelOutboundMigrationsPerNode,omitempty"`
}

// VM is a VirtualMachine: what its owner asked for.
type VM struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Running     *bool  `json:"running,omitempty"`
		RunStrategy string `json:"runStrategy,omitempty"`
		Template    struct {
			Spec struct {
				NodeSelector map[string]string `json:"nodeSelector,omitempty"`
				Volumes      []VMPart          `json:"volumes,omitempty"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
	Status struct {
		Requests []struct {
			Action string `json:"action"`
		} `json:"stateChangeRequests,omitempty"`
		// VolumeRequests are the hot-plugs and unplugs that KubeVirt has yet to carry out.
		VolumeRequests []struct{} `json:"volumeRequests,omitempty"`
		// RunStrategy is the one that KubeVirt has last acted on.
		RunStrategy     string `json:"runStrategy,omitempty"`
		PrintableStatus string `json:"printableStatus,omitempty"`
		// StartFailure is set while KubeVirt backs off from VMIs that fail before they run.
		StartFailure *struct{}          `json:"startFailure,omitempty"`
		Conditions   []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status"`
}

// WillStart reports whether KubeVirt makes a VMI for a VM that has none, with no further request.
func (v *VM) WillStart() bool {
	switch strategy := v.Spec.RunStrategy; {
	case len(v.Status.Requests) > 0:
		return !v.Halted()
	case strategy == "RerunOnFailure":
		return v.Status.StartFailure != nil || v.Status.RunStrategy != "" && v.Status.RunStrategy != strategy
	default:
		return strategy == "Always" || strategy == "Once" || ptr.Deref(v.Spec.Running, false)
	}
}

// OffSince returns the time at which KubeVirt saw the last VMI go, as text. While the VM's status
// still shows a VMI, that is empty and shown is true.
func (v *VM) OffSince() (since string, shown bool) {
	ready := meta.FindStatusCondition(v.Status.Conditions, "Ready")
	if ready == nil || ready.Reason != "VMINotExists" {
		return "", ready != nil
	}
	return ready.LastTransitionTime.UTC().Format(time.RFC3339), false
}

// QuotaRefusal says why Harvester has halted a VM that its namespace's quota has no room for.
func (v *VM) QuotaRefusal() string {
	if !v.Halted() {
		return ""
	}
	return v.Annotations["harvesterhci.io/insufficient-resource-quota"]
}

// Halted reports whether the VM was last told to stop.
func (v *VM) Halted() bool {
	if requests := v.Status.Requests; len(requests) > 0 {
		return requests[len(requests)-1].Action == "Stop"
	}
	return v.Spec.RunStrategy == "Halted" || v.Spec.Running != nil && !*v.Spec.Running
}

// VMI is a VirtualMachineInstance: one run of a VM, under the VM's name.
type VMI struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              VMISpec `json:"spec"`
	Status            struct {
		Phase      string     `json:"phase,omitempty"`
		NodeName   string     `json:"nodeName,omitempty"`
		Conditions Conditions `json:"conditions,omitempty"`
	} `json:"status"`
}

// Node names the node that the VMI is on, if any.
func (v *VMI) Node() string { return cmp.Or(v.Status.NodeName, v.Labels[VMINodeLabel]) }

// Finished reports whether the VMI has ended. Such a one may linger.
func (v *VMI) Finished() bool { return v.Status.Phase == "Succeeded" || v.Status.Phase == "Failed" }

// VMISpec is the part of a VM's description that decides where it can run.
type VMISpec struct {
	NodeSelector     map[string]string   `json:"nodeSelector,omitempty"`
	Affinity         corev1.Affinity     `json:"affinity"`
	Tolerations      []corev1.Toleration `json:"tolerations,omitempty"`
	Spread           []struct{}          `json:"topologySpreadConstraints,omitempty"`
	EvictionStrategy string              `json:"evictionStrategy,omitempty"`
	Architecture     string              `json:"architecture,omitempty"`
	Domain           struct {
		CPU struct {
			Model   string `json:"model,omitempty"`
			Cores   int32  `json:"cores,omitempty"`
			Threads int32  `json:"threads,omitempty"`
		} `json:"cpu"`
		Devices struct {
			Disks       []VMPart `json:"disks,omitempty"`
			HostDevices []VMPart `json:"hostDevices,omitempty"`
			GPUs        []VMPart `json:"gpus,omitempty"`
		} `json:"devices"`
	} `json:"domain"`
	Volumes []VMPart `json:"volumes,omitempty"`
}

// VMPart is a disk, a device or a volume of a VM.
type VMPart struct {
	Name          string     `json:"name"`
	CDROM         *struct{}  `json:"cdrom,omitempty"`
	ContainerDisk *struct{}  `json:"containerDisk,omitempty"`
	Claim         *VMStorage `json:"persistentVolumeClaim,omitempty"`
	DataVolume    *VMStorage `json:"dataVolume,omitempty"`
}

// VMStorage is the claim or DataVolume behind a VM's volume.
type VMStorage struct {
	Hotpluggable bool `json:"hotpluggable,omitempty"`
}

// Hotplugged reports whether the part is a volume that can come and go while the VM runs.
func (p VMPart) Hotplugged() bool {
	return p.Claim != nil && p.Claim.Hotpluggable || p.DataVolume != nil && p.DataVolume.Hotpluggable
}

// Migration is one try at moving a VMI to another node.
type Migration struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		VMIName string `json:"vmiName,omitempty"`
		// AddedNodeSelector goes on the target pod alone: not on the VMI, nor on any later pod.
		AddedNodeSelector map[string]string `json:"addedNodeSelector,omitempty"`
	} `json:"spec"`
	Status struct {
		Phase      string     `json:"phase,omitempty"`
		Conditions Conditions `json:"conditions,omitempty"`
		// State is filled in only once the migration has ended.
		State struct {
			SourceNode    string      `json:"sourceNode,omitempty"`
			TargetNode    string      `json:"targetNode,omitempty"`
			Ended         metav1.Time `json:"endTimestamp,omitzero"`
			FailureReason string      `json:"failureReason,omitempty"`
		} `json:"migrationState"`
	} `json:"status,omitzero"`
}

// VMIName names the VMI that is moved.
func (m *Migration) VMIName() string { return cmp.Or(m.Spec.VMIName, m.Labels[MigrationVMILabel]) }

// Aim is the hostname label of the only node that the migration may go to, if it has one.
func (m *Migration) Aim() string { return m.Spec.AddedNodeSelector[corev1.LabelHostname] }

// Finished reports whether the migration has ended, well or badly.
func (m *Migration) Finished() bool {
	return m.Status.Phase == "Succeeded" || m.Status.Phase == "Failed"
}

// Waiting reports whether KubeVirt has yet to make the target pod, with which a migration takes one of its places.
func (m *Migration) Waiting() bool { return m.Status.Phase == "" || m.Status.Phase == "Pending" }

// Placing reports whether the target pod may still lack a node. With hot-plugged volumes, a migration stays Pending for that long.
func (m *Migration) Placing() bool {
	return m.Status.Phase == "Pending" || m.Status.Phase == "Scheduling"
}

// OverQuota reports whether a ResourceQuota refuses the target pod. KubeVirt keeps trying.
func (m *Migration) OverQuota() bool {
	return m.Waiting() && m.Status.Conditions.Get("migrationRejectedByResourceQuota").True()
}
