package foreign

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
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

// VMLoadStatus places the VMI.
// +kubebuilder:object:generate=true
type VMLoadStatus struct {
	Phase    string `json:"phase,omitempty"`
	NodeName string `json:"nodeName,omitempty"`
}
