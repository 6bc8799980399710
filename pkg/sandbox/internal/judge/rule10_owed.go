package judge

import (
	"maps"
	"slices"
)

// Rule 10: no VM that the upgrade stopped is off under Succeeded, or off and unnamed under Failed;
// none is started against its owner, or is running when its host reboots.

func stoppedVMsAreAnsweredFor(w *world, e *event, complain complain) {
	// A stop may land after the plan has ended.
	if _, isRequest := e.fact.(*vmRequest); !isRequest && e.source != plans.source {
		return
	}
	for name, o := range w.objects[plans.source] {
		p := plans.viewOf(o)
		succeeded := p.Status.CurrentPhase == "Succeeded"
		// A failed plan stops its Jobs first, and has its list complete when it has finished.
		if !succeeded && !p.finished() {
			continue
		}
		for _, vm := range slices.Sorted(maps.Keys(w.guests.byKey)) {
			switch debt := w.guests.byKey[vm].debt; {
			case debt == nil || debt.plan != o.uid:
			case succeeded && !debt.mayStayOff:
				complain("plan %s succeeded while VM %s, which the upgrade had stopped, was off", name, vm)
			case !p.names(vm):
				complain("plan %s ended as %s without naming VM %s, which the upgrade had stopped and which was off", name, p.Status.CurrentPhase, vm)
			}
		}
	}
}

func startsRespectOwners(w *world, e *event, complain complain) {
	request, ok := e.fact.(*vmRequest)
	if !ok || !request.start || !request.byUpgrade || !request.accepted {
		return
	}
	g := w.guests.byKey[request.vm]
	if g == nil || g.ownersStop == nil || request.sawVM.missed(g.ownersStop.stored) {
		return
	}
	// Who had stopped a VM before the judge began, only the record can say.
	if g.ownersStop.stored != 0 || !w.record().lists(request.vm) {
		complain("VM %s was started although its owner had switched it off", request.vm)
	}
}

func rebootsFindNoVM(w *world, e *event, complain complain) {
	if host, ok := e.fact.(reboot); ok {
		for _, vm := range w.runningOn(host.node) {
			complain("VM %s was running when %s rebooted", vm, host.node)
		}
	}
}

func (w *world) runningOn(node string) (vms []string) {
	for key, vm := range instances.all(w) {
		if vm.running() && vm.Status.NodeName == node {
			vms = append(vms, key)
		}
	}
	slices.Sort(vms)
	return vms
}
