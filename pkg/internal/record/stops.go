package record

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Stop is what tells a VM that the upgrade stopped from one that its owner has touched since.
type Stop struct {
	// VM is the VirtualMachine's UID, and Instance that of the VMI that was stopped, if known.
	VM       types.UID `json:"vm,omitempty"`
	Instance types.UID `json:"instance,omitempty"`
	// RunStrategy is the one that the VM had before the stop.
	RunStrategy string      `json:"runStrategy,omitempty"`
	Since       metav1.Time `json:"since,omitzero"`
	// Off is the time at which, by the VM's Ready condition, its VMI went. KubeVirt changes it only if
	// there has been another. It is empty until the VM has been seen off, and may be RanSince.
	Off string `json:"off,omitempty"`
	// Job names the restore-vm Job of the record's holder that is to start the VM.
	Job string `json:"job,omitempty"`
}

// RanSince is Stop.Off for a VM that has had another VMI since the stop.
const RanSince = "ran since"

// AddStoppedVM lists a VM, as namespace/name, for a node. Saying it again for the same VMI changes nothing.
func (r *Record) AddStoppedVM(node, vm string, stop Stop) {
	if known := r.Stops[vm]; known.Instance == stop.Instance && slices.Contains(r.StoppedVMs[node], vm) {
		return
	}
	r.StrikeOff(vm)
	put(&r.StoppedVMs, node, slices.Sorted(slices.Values(append(r.StoppedVMs[node], vm))))
	r.SetStop(vm, stop)
}

// SetStop changes what is known of a listed VM.
func (r *Record) SetStop(vm string, stop Stop) { put(&r.Stops, vm, stop) }

// StrikeOff takes a VM off the list.
func (r *Record) StrikeOff(vm string) {
	delete(r.Stops, vm)
	for node, listed := range r.StoppedVMs {
		r.StoppedVMs[node] = slices.DeleteFunc(listed, func(other string) bool { return other == vm })
		if len(r.StoppedVMs[node]) == 0 {
			delete(r.StoppedVMs, node)
		}
	}
}

// HadOneVMHost reports whether stopping every VM was part of the upgrade from its start.
func (r *Record) HadOneVMHost() bool { return r.OneVMHost || r.SingleNode != "" }
