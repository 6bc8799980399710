package vms

import (
	"cmp"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/internal/safety/capacity"
)

// movers are the VMs that will need room when the node is emptied. One that no other node admits will not.
func (h *host) movers() []*Guest {
	return slices.DeleteFunc(slices.Clone(h.guests), func(guest *Guest) bool {
		return guest.migrating || guest.reach.admitted == 0 || guest.reach.admitted == 1 && guest.reach.admits(h)
	})
}

// leftover places the VMs, the choosiest and then the largest first, and returns the first that finds no room, or nil.
func leftover(guests []*Guest, targets []*host) *Guest {
	slices.SortFunc(guests, func(a, b *Guest) int {
		return cmp.Or(cmp.Compare(a.reach.admitted, b.reach.admitted), slices.Compare(b.Requests[:], a.Requests[:]),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	taken := make([]capacity.Room, len(targets))
guests:
	for _, guest := range guests {
		for i, h := range targets {
			if with := taken[i].Plus(guest.Requests); guest.reach.admits(h) && h.free.Holds(with) {
				taken[i] = with
				continue guests
			}
		}
		return guest
	}
	return nil
}

// Fit is how the VMs of a node fit on the others, once those are all in service.
type Fit struct {
	Needed, Free capacity.Room
	// TooBig fits on no node that admits it. Leftover found no room when they were all placed.
	TooBig, Leftover *Guest
}

// Fit empties one node on paper, but for the VMs that will be stopped.
func (p *Placement) Fit(node string, stays func(*Guest) bool) (fit Fit) {
	drained := p.byName[node]
	moving := slices.DeleteFunc(drained.movers(), stays)
	others := slices.Delete(slices.Clone(p.hosts), drained.index, drained.index+1)
	for _, h := range others {
		fit.Free = fit.Free.Plus(h.free)
	}
	fit.Leftover = leftover(moving, others)
	for _, guest := range moving {
		fit.Needed = fit.Needed.Plus(guest.Requests)
		if fit.Leftover != nil && fit.TooBig == nil {
			fit.TooBig = leftover([]*Guest{guest}, others)
		}
	}
	return fit
}

// Leftover returns a VM of the nodes that are away for which those in service have no room, or nil.
func (p *Placement) Leftover(away func(node string) bool) *Guest {
	var moving []*Guest
	var targets []*host
	for _, h := range p.hosts {
		if away(h.Name) {
			moving = append(moving, h.movers()...)
		} else if h.closed == "" {
			targets = append(targets, h)
		}
	}
	return leftover(moving, targets)
}
