package vms

import (
	"cmp"
	"context"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
)

// Fate is what has become of a VM that the record lists as stopped.
type Fate int

// The fates, roughly in the order in which a VM meets them.
const (
	// Unknown is the fate of a VM that could not be read.
	Unknown Fate = iota
	// StillUp means that the stop has not been asked for yet, or never will be.
	StillUp
	Stopping
	Off
	// Requested means that KubeVirt is to start the VM, and has yet to make a VMI.
	Requested
	Starting
	Running
	// OverQuota means that Harvester has halted the VM for lack of quota. It also does so to one that is off.
	OverQuota
	// TakenOver means that the VM is off because its owner has said so since.
	TakenOver
	// Gone means deleted, or replaced by another VM of the name.
	Gone
)

// AwaitsStart reports whether a restore-vm Job has work left with the VM.
func (f Fate) AwaitsStart() bool {
	return f == Stopping || f == Off || f == Requested || f == OverQuota
}

// Stopped is a listed VM as it is now.
type Stopped struct {
	// ID is the VM's namespace/name, and Node the one that it was stopped for.
	ID, Node string
	// Stop is the record's, with what this look has added to it.
	Stop record.Stop
	Fate Fate
	// Says is what KubeVirt or Harvester says of the VM, or the error of the read.
	Says string
}

// Ref names the VM.
func (s Stopped) Ref() v1beta1.ObjectReference {
	namespace, name, _ := strings.Cut(s.ID, "/")
	return foreign.VMs.Ref(namespace, name)
}

// Unschedulable reports whether the VM has been started, and no node will take it.
func (s Stopped) Unschedulable() bool { return s.Fate == Starting && s.Says == "ErrorUnschedulable" }

// LeftOff reports whether the operator has chosen to have the stopped VMs stay off. With several
// hosts a VM is stopped only on the promise to start it, which withdrawing consent does not undo.
func LeftOff(rec *record.Record, plan *v1beta1.UpgradePlan) bool {
	return rec.HadOneVMHost() && !ptr.Deref(plan.Spec.RestoreVM, true)
}

// AtRest reports whether no Job is about to stop a node's VMs or to reboot it.
func AtRest(progress record.Node) bool { return !nodestate.InFlight(progress) || progress.Interrupted }

// LookAt reads each of the VMs, fills in the rest of it, and then calls then, which may be nil.
func LookAt(ctx context.Context, client *kube.Client, all []Stopped, then func(*Stopped)) {
	const atOnce = 8
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range all {
		group.Go(func() error {
			if err := all[i].look(ctx, client); err != nil {
				all[i].Fate, all[i].Says = Unknown, err.Error()
			}
			if then != nil {
				then(&all[i])
			}
			return nil
		})
	}
	_ = group.Wait() // Each error is in its VM.
}

func (s *Stopped) look(ctx context.Context, client *kube.Client) error {
	// In this order, because KubeVirt drops a request to start only once the VMI exists.
	ref := s.Ref()
	vm, err := foreign.VMs.In(client, ref.Namespace).Find(ctx, ref.Name)
	if err != nil {
		return err
	}
	vmi, err := foreign.VMIs.In(client, ref.Namespace).Find(ctx, ref.Name)
	if err == nil {
		s.see(vm, vmi)
	}
	return err
}

// see works out the fate from the VM and its VMI, either of which may be nil.
func (s *Stopped) see(vm *foreign.VM, vmi *foreign.VMI) {
	stop := &s.Stop
	if vm == nil || vm.DeletionTimestamp != nil || stop.VM != "" && stop.VM != vm.UID {
		s.Fate = Gone
		return
	}
	stop.VM, s.Says = vm.UID, vm.Status.PrintableStatus
	// Harvester's dashboard stops a VM by halting it. Our own stop does so only to one that always runs.
	haltedSince := vm.Spec.RunStrategy == "Halted" && (stop.RunStrategy == "RerunOnFailure" || stop.RunStrategy == "Manual")
	another := vmi != nil && (stop.Off != "" || stop.Instance != "" && stop.Instance != vmi.UID)
	if another {
		stop.Off = cmp.Or(stop.Off, record.RanSince)
	}

	off, showsVMI := vm.OffSince()
	switch quota := vm.QuotaRefusal(); {
	case quota != "":
		// A VMI that went for the quota was not stopped by its owner.
		s.Fate, s.Says, stop.Off = OverQuota, quota, off
	case haltedSince:
		s.Fate = TakenOver
	case vmi != nil && (vmi.DeletionTimestamp != nil || vm.Halted()):
		s.Fate = Stopping
	case vmi != nil && vmi.Status.Phase == "Running" && !another:
		s.Fate = StillUp
	case vmi != nil && vmi.Status.Phase == "Running":
		s.Fate = Running
	case vmi != nil && vmi.Status.Phase == "Succeeded" && another && !vm.WillStart():
		s.Fate = TakenOver
	case vmi != nil && (another || !vmi.Finished()):
		s.Fate = Starting
	case vm.WillStart():
		s.Fate = Requested
	case len(vm.Status.Requests) > 0, vmi == nil && showsVMI:
		// The VM's status has yet to show that the VMI has gone.
		s.Fate = Stopping
	case stop.Off != "" && stop.Off != off:
		s.Fate = TakenOver
	default:
		s.Fate, stop.Off = Off, off
	}
}
