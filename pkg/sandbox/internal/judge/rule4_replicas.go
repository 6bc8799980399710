package judge

import (
	"cmp"
	"fmt"
	"slices"
)

// Rule 4: a node is taken only if each attached volume with a working replica on it keeps enough
// replicas elsewhere. A replica may fail between the manager's look and its write, so a volume is
// held against the manager only if it was short ever since the earliest moment for that look.

func slotSparesReplicas(w *world, e *event, complain complain) {
	for _, node := range e.slotsGiven {
		// A plan that resumes may repeat the last Job of a node that never left its slot.
		if _, j, ok := jobs.written(e); ok && j.upgradesOS() && w.upgrade.turn(node).again {
			continue
		}
		for _, short := range w.storage.shortfalls(w, node, cmp.Or(w.upgrade.turn(node).eligibleFrom, e.revision)) {
			complain("%s got a slot although %s", node, short)
		}
	}
}

func preHookSparesReplicas(w *world, e *event, complain complain) {
	if node, pre, _ := approvals(w, e); pre {
		for _, short := range w.storage.shortfalls(w, node, cmp.Or(w.upgrade.turn(node).emptyFrom, e.revision)) {
			complain("the pre-hook of %s was answered although %s", node, short)
		}
	}
}

// state is something that holds or not, with the revision at which that last changed.
type state struct {
	holds   bool
	changed revision
}

func (s state) set(holds bool, at revision) state {
	if s.holds == holds {
		return s
	}
	return state{holds, at}
}

func (s state) heldThroughout(since revision) bool { return s.holds && s.changed <= since }
func (s state) heldSometime(since revision) bool   { return s.holds || s.changed > since }

// states holds a state for each name.
type states map[string]state

// setAll makes exactly the given names hold.
func (s states) setAll(holding []string, at revision) {
	for name, old := range s {
		s[name] = old.set(slices.Contains(holding, name), at)
	}
	for _, name := range holding {
		s[name] = s[name].set(true, at)
	}
}

// storage follows where each volume's data is.
type storage struct {
	volumes       map[string]*placement
	ready, waived states
}

// placement is one volume. Its states are by node, since a migrating volume has two replicas over one copy.
type placement struct {
	engines         map[string]*engine
	replicas        map[string]*replica
	wanted          int
	attached        state
	working, inSync states
}

func newStorage() *storage {
	return &storage{volumes: map[string]*placement{}, ready: states{}, waived: states{}}
}

func (s *storage) volume(name string) *placement {
	if s.volumes[name] == nil {
		s.volumes[name] = &placement{engines: map[string]*engine{}, replicas: map[string]*replica{}, working: states{}, inSync: states{}}
	}
	return s.volumes[name]
}

func (s *storage) observe(w *world, e *event) {
	latest := cmp.Or(e.object, e.before)
	switch e.source {
	case nodes.source:
		s.ready[e.key] = s.ready[e.key].set(e.object != nil && nodes.viewOf(e.object).ready(), e.revision)
	case plans.source, configMaps.source:
		var list string
		if p := w.holder(); p != nil {
			list = p.Metadata.Annotations.Waived
		}
		s.waived.setAll(words(list), e.revision)
	case volumes.source:
		p, v := s.volume(nameOf(e.key)), volumes.viewOf(latest)
		p.wanted, p.attached = v.Spec.NumberOfReplicas, p.attached.set(e.object != nil && v.Status.State == "attached", e.revision)
	case engines.source:
		p := s.volume(engines.viewOf(latest).Metadata.Labels.Volume)
		putOrDelete(p.engines, nameOf(e.key), engines.viewOf(e.object))
		p.locate(e.revision)
	case replicas.source:
		p := s.volume(replicas.viewOf(latest).Spec.VolumeName)
		putOrDelete(p.replicas, nameOf(e.key), replicas.viewOf(e.object))
		p.locate(e.revision)
	}
}

func putOrDelete[T any](m map[string]*T, name string, value *T) {
	if m[name] = value; value == nil {
		delete(m, name)
	}
}

func (p *placement) locate(at revision) {
	var working, inSync []string
	for _, e := range p.engines {
		for name, mode := range e.Status.ReplicaModeMap {
			r := p.replicas[name]
			if e.Status.CurrentState != "running" || r == nil || r.Spec.FailedAt != "" || mode == "ERR" {
				continue
			}
			if working = append(working, r.Spec.NodeID); mode == "RW" {
				inSync = append(inSync, r.Spec.NodeID)
			}
		}
	}
	p.working.setAll(working, at)
	p.inSync.setAll(inSync, at)
}

// shortfalls describes the volumes that could not spare a node at any moment since a revision.
func (s *storage) shortfalls(w *world, node string, since revision) []string {
	if w.managedNodes == 1 {
		return nil
	}
	var short []string
	for name, p := range s.volumes {
		if !p.working[node].heldThroughout(since) || !p.attached.heldThroughout(since) || s.waived[name].heldSometime(since) {
			continue
		}
		kept := 0
		for other, inSync := range p.inSync {
			if other != node && !w.upgrade.holdsSlot(other) && inSync.heldSometime(since) && s.ready[other].heldSometime(since) {
				kept++
			}
		}
		if needed := max(1, min(p.wanted, w.vmHosts)-1); kept < needed {
			short = append(short, fmt.Sprintf("volume %s kept %d of the %d RW replicas that it needs on other Ready nodes without a slot", name, kept, needed))
		}
	}
	slices.Sort(short)
	return short
}
