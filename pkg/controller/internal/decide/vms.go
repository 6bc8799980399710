package decide

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

// OwesVMs reports whether a VM that the upgrade stopped has yet to run again (safety rule 10).
func OwesVMs(plan *v1beta1.UpgradePlan, rec *record.Record) bool {
	return len(rec.StoppedVMs) > 0 && !vms.LeftOff(rec, plan)
}

// StrikeOff reports whether a stopped VM is no longer owed. progress is its node's.
func StrikeOff(vm vms.Stopped, progress record.Node) bool {
	switch vm.Fate {
	case vms.Running, vms.TakenOver, vms.Gone:
		return true
	case vms.StillUp:
		// On a node in mid-turn it is about to be stopped.
		return vms.AtRest(progress)
	}
	return false
}

// InferStop fills in a stop for which the record has only the VM's name, as the first release wrote
// it. That release struck nothing off, so the VM may have run again since its node came back.
// node is nil if it is gone.
func InferStop(vm vms.Stopped, progress record.Node, node *corev1.Node, now time.Time) vms.Stopped {
	vm.Stop.Since = metav1.NewTime(now).Rfc3339Copy()
	off, err := time.Parse(time.RFC3339, vm.Stop.Off)
	if err == nil {
		vm.Stop.Since = metav1.NewTime(off)
	}
	// A later round has no reboot to date the stop by, and the VM then counts as owed.
	if node == nil || !nodestate.Done(progress) || progress.Round > 0 {
		return vm
	}
	switch nodeBack := foreign.ReadyCondition(node).LastTransitionTime.Time; {
	case vm.Fate == vms.Starting:
		vm.Stop.Off = record.RanSince
	case vm.Fate == vms.Off && !off.Before(nodeBack):
		vm.Fate = vms.TakenOver
	}
	return vm
}
