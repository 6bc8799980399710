package foreign

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/room"
)

// VMLoads are the VirtualMachineInstances, read as VMLoad.
var VMLoads = kube.Kind[VMLoad]{Group: "kubevirt.io", Version: "v1", Kind: "VirtualMachineInstance", Resource: "virtualmachineinstances"}

// VMLoad is where a VMI runs and what it requests: little enough to cache by the thousand.
// +kubebuilder:object:root=true
type VMLoad struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              VMLoadSpec   `json:"spec"`
	Status            VMLoadStatus `json:"status"`
}

// VMLoadSpec leads to the VMI's requests.
// +kubebuilder:object:generate=true
type VMLoadSpec struct {
	Domain VMLoadDomain `json:"domain"`
}

// VMLoadDomain leads to the VMI's requests.
// +kubebuilder:object:generate=true
type VMLoadDomain struct {
	Resources VMLoadResources `json:"resources"`
}

// VMLoadResources leads to the VMI's requests.
// +kubebuilder:object:generate=true
type VMLoadResources struct {
	Requests VMLoadRequests `json:"requests"`
}

// VMLoadRequests is what the guest needs, without KubeVirt's own overhead.
// +kubebuilder:object:generate=true
type VMLoadRequests struct {
	Memory resource.Quantity `json:"memory"`
	CPU    resource.Quantity `json:"cpu"`
}

// Of gives the request for memory or CPU, and zero for anything else.
func (r VMLoadRequests) Of(name corev1.ResourceName) resource.Quantity {
	switch name {
	case corev1.ResourceMemory:
		return r.Memory
	case corev1.ResourceCPU:
		return r.CPU
	}
	return resource.Quantity{}
}

// Room gives both requests.
func (r VMLoadRequests) Room() room.Room {
	return room.Room{Memory: r.Memory.Value(), CPU: r.CPU.MilliValue()}
}

// VMLoadStatus places the VMI.
// +kubebuilder:object:generate=true
type VMLoadStatus struct {
	Phase    string `json:"phase,omitempty"`
	NodeName string `json:"nodeName,omitempty"`
}
