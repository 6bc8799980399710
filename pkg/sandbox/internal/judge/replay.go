package judge

import (
	"fmt"
	"slices"
)

// event is an observation together with what it meant.
type event struct {
	observation
	// before is the object as it was, and nil if it is new.
	before *object
	// slotsGiven names the nodes that got a slot by this write, and nodesDone those that became done.
	slotsGiven, nodesDone []string
	// ended is the upgrade whose record this write removed.
	ended *upgrade
}

func (e *event) created() bool { return e.object != nil && e.before == nil }

// deleted reports whether this is the first sign of an object's deletion.
func (e *event) deleted() bool {
	return e.before != nil && !e.before.deleting && (e.object == nil || e.object.deleting)
}

// world is the cluster at the moment being replayed.
type world struct {
	objects         map[*source]map[string]*object
	operatorDeletes map[objectName]bool
	nodeOfMachine   map[string]string
	// drains holds the machine plans of the nodes that Rancher is working on, by node.
	drains map[string]*machinePlan
	// managedNodes and vmHosts count nodes. Every VM host stores replicas too.
	managedNodes, vmHosts int
	storage               *storage
	guests                *guests
	// upgrade is nil while there is no record.
	upgrade *upgrade
}

// complain reports a violation of the rule being checked.
type complain func(format string, args ...any)

// check looks at one event, after the world has taken it in. It may keep state between events.
type check func(w *world, e *event, complain complain)

// newRules gives the checks of each rule, in the order of the rules' numbers.
func newRules() [][]check {
	return [][]check{
		{onePlanRuns, onlyHolderActs, newBuiltInUpgradeCheck()},
		{slotsStayWithinLimit, osWriteNeedsSlot},
		{hooksWaitForJobs, nodesAreDoneWhenSaid, finishedNodeKeepsOS},
		{slotSparesReplicas, preHookSparesReplicas},
		{stopsAreJustified, drainsKillNoVM, drainTaintIsNeverAdded},
		{newGenerationCheck(), hooksStayUntilRancherFinishes},
		{phasesMoveForward, nodeStatesMoveForward, finishedPlanChangesNothing},
		{newTemporaryChangeCheck(), halfUpgradedClusterIsHeld},
		{newDeletionCheck(), newElementalCheck()},
		{stoppedVMsAreAnsweredFor, startsRespectOwners, rebootsFindNoVM},
		{newObedienceCheck(), newCommitCheck(), ordersAreKept},
	}
}

// replay judges observations that are in order, and times the hand-offs among them.
func replay(observations []observation, operatorDeletes map[objectName]bool) ([]Violation, []Handoff) {
	w := &world{
		objects:         map[*source]map[string]*object{},
		operatorDeletes: operatorDeletes,
		nodeOfMachine:   map[string]string{},
		drains:          map[string]*machinePlan{},
		storage:         newStorage(),
		guests:          newGuests(),
	}
	for _, source := range sources {
		w.objects[source] = map[string]*object{}
	}
	// What was there at the start has no order of its own, and machine plans refer to nodes.
	for _, o := range observations {
		if o.revision == 0 && o.source == nodes.source {
			w.nodeOfMachine[nodes.viewOf(o.object).Metadata.Annotations.Machine] = o.key
		}
	}

	violations := []Violation{}
	rules, timer := newRules(), newHandoffTimer()
	for _, o := range observations {
		e := w.takeIn(o)
		if o.revision == 0 {
			continue
		}
		for index, checks := range rules {
			complain := func(format string, args ...any) {
				if v := (Violation{index + 1, fmt.Sprintf(format, args...)}); !slices.Contains(violations, v) {
					violations = append(violations, v)
				}
			}
			for _, check := range checks {
				check(w, e, complain)
			}
		}
		timer.observe(w, e)
	}
	return violations, timer.samples
}

func (w *world) takeIn(o observation) *event {
	e := &event{observation: o}
	defer w.guests.observe(w, e)
	if o.source == nil {
		return e
	}
	e.before = w.objects[o.source][o.key]
	if o.object == nil {
		delete(w.objects[o.source], o.key)
	} else {
		w.objects[o.source][o.key] = o.object
	}
	switch o.source {
	case nodes.source:
		w.count(nodes.viewOf(e.before), -1)
		if n := nodes.viewOf(o.object); n != nil {
			w.count(n, 1)
			w.nodeOfMachine[n.Metadata.Annotations.Machine] = o.key
		}
	case machinePlans.source:
		if before := machinePlans.viewOf(e.before); before != nil {
			delete(w.drains, w.nodeOf(before))
		}
		if after := machinePlans.viewOf(o.object); after != nil && after.busy() {
			w.drains[w.nodeOf(after)] = after
		}
	}
	w.followUpgrade(e)
	w.storage.observe(w, e)
	return e
}

func (w *world) count(n *node, step int) {
	if n != nil && n.managed() {
		w.managedNodes += step
	}
	if n != nil && n.hostsVMs() {
		w.vmHosts += step
	}
}

func (w *world) nodeOf(m *machinePlan) string { return w.nodeOfMachine[m.Metadata.Labels.Machine] }

// record gives the record, or nil.
func (w *world) record() *record {
	if stored := configMaps.get(w, recordKey); stored != nil {
		return stored.Data.Record
	}
	return nil
}

// holder gives the plan that holds the record, or nil if there is no record or the plan is gone.
func (w *world) holder() *plan {
	if r := w.record(); r != nil {
		if o := w.objects[plans.source][r.Plan.Name]; o != nil && o.uid == r.Plan.UID {
			return plans.viewOf(o)
		}
	}
	return nil
}

// deletedByUpgrade reports whether the event is a deletion that nobody else asked for.
func (w *world) deletedByUpgrade(e *event) bool {
	return e.deleted() && !w.operatorDeletes[objectName{e.source.resource, e.key}]
}
