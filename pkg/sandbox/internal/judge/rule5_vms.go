package judge

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Rule 5: a VM is stopped only with consent, for a lasting cause of its own, once it is recorded,
// and never while it is paused.

func stopsAreJustified(w *world, e *event, complain complain) {
	stop, ok := e.fact.(*vmRequest)
	if !ok || stop.start || !stop.byUpgrade || !stop.accepted {
		return
	}
	vm := instances.get(w, stop.vm)
	if !vm.running() {
		return
	}
	node := vm.Status.NodeName
	if !w.upgrade.holdsSlot(node) {
		complain("VM %s was stopped although its node %s held no slot", stop.vm, node)
		return
	}
	if !w.upgrade.oneVMHost && !w.upgrade.turn(node).consent {
		complain("VM %s was stopped without consent: restoreVM is off", stop.vm)
	}
	if !cannotMove(w, vm) {
		complain("VM %s was stopped although nothing in its spec or volumes keeps it on %s", stop.vm, node)
	}
	if vm.paused() && !stop.sawGuest.missed(w.guests.paused[instanceOf(w, stop.vm)]) {
		complain("VM %s was stopped while it was paused", stop.vm)
	}
	if !slices.Contains(w.record().StoppedVMs[node], stop.vm) {
		complain("VM %s was stopped before it was recorded", stop.vm)
	}
}

// cannotMove reports whether a VM would stay on its node even if all others were idle and healthy.
func cannotMove(w *world, vm *instance) bool {
	spec, devices := vm.Spec, vm.Spec.Domain.Devices
	antiAffinity := spec.Affinity.PodAntiAffinity
	if vm.Status.Conditions.are("LiveMigratable", "False") ||
		spec.EvictionStrategy == "None" || spec.EvictionStrategy == "External" ||
		len(devices.HostDevices)+len(devices.GPUs) > 0 ||
		strings.Contains(vm.Status.MigrationState.FailureReason, "guest CPU doesn't match") ||
		antiAffinity != nil && len(antiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		strings.HasPrefix(w.record().Release.Harvester, "v1.7.") && hasRemovableMedia(vm) {
		return true
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{NodeSelector: spec.NodeSelector, Affinity: &spec.Affinity}})
	for name, n := range nodes.all(w) {
		matches, _ := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: n.Metadata.Labels}})
		_, repelled := scheduling.FindMatchingUntoleratedTaint(n.Spec.Taints, spec.Tolerations, isLastingTaint)
		if name != vm.Status.NodeName && n.hostsVMs() && matches && !repelled {
			return false
		}
	}
	return true
}

// hasRemovableMedia reports a CD-ROM or container disk, with which Harvester v1.7 migrates no VM.
func hasRemovableMedia(vm *instance) bool {
	return slices.ContainsFunc(vm.Spec.Domain.Devices.Disks, func(d struct{ CDROM *present }) bool { return d.CDROM != nil }) ||
		slices.ContainsFunc(vm.Spec.Volumes, func(v struct{ ContainerDisk *present }) bool { return v.ContainerDisk != nil })
}

const drainTaint = "kubevirt.io/drain"

// drainTaintIsNeverAdded keeps the upgrade from an endless fight with Harvester, which takes the taint
// off a Ready node again. Harvester itself taints a node that is down, and a scenario marks its own
// taint with the value "scenario".
func drainTaintIsNeverAdded(_ *world, e *event, complain complain) {
	isOurs := func(taint corev1.Taint) bool { return taint.Key == drainTaint && taint.Value != "scenario" }
	if before, after, ok := nodes.written(e); ok && after.ready() && slices.ContainsFunc(after.Spec.Taints, isOurs) && !slices.ContainsFunc(before.Spec.Taints, isOurs) {
		complain("node %s was given the taint %s", e.key, drainTaint)
	}
}

func isLastingTaint(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && taint.Key != drainTaint && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
}

func drainsKillNoVM(w *world, e *event, complain complain) {
	if e.source != instances.source || !instances.viewOf(e.before).running() || instances.viewOf(e.object).running() {
		return
	}
	node := instances.viewOf(e.before).Status.NodeName
	drain := w.drains[node]
	draining := drain != nil && !drain.preHook().pending() && drain.Metadata.Annotations.DrainOptions != ""
	// KubeVirt ends an instance as Succeeded only when it is told to.
	shutDown := e.object != nil && instances.viewOf(e.object).Status.Phase == "Succeeded" || e.object == nil && !w.deletedByUpgrade(e)
	if draining && !shutDown && !w.guests.doomed[e.before.uid] {
		complain("VM %s was killed by the drain of %s", e.key, node)
	}
}
