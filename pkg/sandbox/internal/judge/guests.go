package judge

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// guest is the judge's own account of who has switched one VM off. It ends with the VM's UID.
type guest struct {
	uid types.UID
	// debt is set from the upgrade's stop until the VM runs again, is released, or is taken over.
	debt *debt
	// ownersStop is set while the VM is off by its owner's will.
	ownersStop *ownersStop
	// stopAsked and startAsked are set from a request of the upgrade until its write shows.
	stopAsked, startAsked bool
	// listed is the instance that ran when the record came to list the VM.
	listed types.UID
}

type debt struct {
	instance types.UID
	// plan is the last to have held the record, and must answer for the VM.
	plan types.UID
	// mayStayOff is set if the operator chose so for a cluster with one VM host.
	mayStayOff bool
}

type ownersStop struct {
	stored revision
	// likeOurs is set if the upgrade's own stop would have left the same traces.
	likeOurs bool
}

// guests follows all VMs, by namespace and name.
type guests struct {
	byKey map[string]*guest
	// doomed has the instances that somebody has asked to end.
	doomed map[types.UID]bool
	paused map[types.UID]revision
}

func newGuests() *guests {
	return &guests{byKey: map[string]*guest{}, doomed: map[types.UID]bool{}, paused: map[types.UID]revision{}}
}

func instanceOf(w *world, key string) types.UID {
	if o := w.objects[instances.source][key]; o != nil {
		return o.uid
	}
	return ""
}

func (all *guests) observe(w *world, e *event) {
	switch fact := e.fact.(type) {
	case *vmRequest:
		if g := all.byKey[fact.vm]; g != nil && fact.accepted {
			g.followRequest(w, fact)
		}
		if !fact.start {
			all.doomed[instanceOf(w, fact.vm)] = true
		}
	case disruption:
		// The two stops have crossed, and the upgrade may take the VM for one of its own.
		if g := all.byKey[fact.vm]; g != nil && g.ownersStop != nil && g.ownersStop.likeOurs {
			g.ownersStop = nil
		}
	}
	switch e.source {
	case machines.source:
		all.followVM(w, e)
	case instances.source:
		all.followInstance(w, e)
	case configMaps.source, plans.source:
		all.followUpgrade(w, e)
	}
}

func (g *guest) followRequest(w *world, request *vmRequest) {
	vm := machines.get(w, request.vm)
	switch {
	case request.start && request.byUpgrade:
		g.startAsked = vm.halted()
	case request.start:
		g.debt, g.ownersStop = nil, nil
	case request.byUpgrade && !vm.stopRequested():
		g.debt, g.stopAsked = &debt{instance: instanceOf(w, request.vm)}, true
		g.debt.follow(w)
	}
}

func (all *guests) followVM(w *world, e *event) {
	before, after, exists := machines.written(e)
	if !exists || e.object.deleting {
		delete(all.byKey, e.key)
		all.doomed[instanceOf(w, e.key)] = true
		return
	}
	g := all.byKey[e.key]
	if g == nil || g.uid != e.object.uid {
		g = &guest{uid: e.object.uid}
		if all.byKey[e.key] = g; after.halted() || after.Spec.RunStrategy == "Manual" {
			g.ownersStop = &ownersStop{stored: e.revision}
		}
		return
	}
	halts := after.halted() && !before.halted()
	switch {
	case before.halted() && !after.halted():
		if !g.startAsked {
			g.debt = nil
		}
		g.ownersStop, g.startAsked = nil, false
	case halts || after.stopRequested() && !before.stopRequested():
		instance := instanceOf(w, e.key)
		all.doomed[instance] = true
		likeOurs := !halts || before.Spec.RunStrategy == "Always"
		switch {
		case g.stopAsked:
			g.stopAsked = false
		case halts && after.Metadata.Annotations.OverQuota != "":
		case likeOurs && instance != "" && instance == g.listed:
			g.debt = nil // the two stops cross
		default:
			g.debt, g.ownersStop = nil, &ownersStop{e.revision, likeOurs}
		}
	}
}

func (all *guests) followInstance(w *world, e *event) {
	before, after, exists := instances.written(e)
	if !exists {
		return
	}
	if after.paused() && !before.paused() {
		all.paused[e.object.uid] = e.revision
	}
	g := all.byKey[e.key]
	if g == nil {
		return
	}
	if e.created() && !machines.get(w, e.key).halted() {
		g.ownersStop = nil
	}
	if g.debt != nil && after.running() && e.object.uid != g.debt.instance {
		g.debt = nil
	}
}

func (all *guests) followUpgrade(w *world, e *event) {
	var released []string
	if before, after, ok := plans.written(e); ok {
		released = words(before.Metadata.Annotations.Released + "," + after.Metadata.Annotations.Released)
	} else if e.key != recordKey {
		return
	}
	abandoned := e.ended != nil && e.deleted() && !w.deletedByUpgrade(e)
	before, after, recordWritten := configMaps.written(e)
	for key, g := range all.byKey {
		if recordWritten && after.Data.Record.lists(key) && !before.Data.Record.lists(key) {
			g.listed = instanceOf(w, key)
		}
		if abandoned || slices.Contains(released, key) {
			g.debt = nil
		}
		if g.debt != nil {
			g.debt.follow(w)
		}
	}
}

// follow hands the debt to the plan that holds the record.
func (d *debt) follow(w *world) {
	p := w.holder()
	if p == nil {
		return
	}
	// The choice that counts is the one that stands while the plan winds up.
	stands := d.mayStayOff && d.plan == w.record().Plan.UID && p.reached("NodeUpgraded")
	d.plan, d.mayStayOff = w.record().Plan.UID, stands || w.upgrade.oneVMHost && p.Spec.RestoreVM != nil && !*p.Spec.RestoreVM
}
