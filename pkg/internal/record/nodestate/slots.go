package nodestate

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// HoldsSlot reports whether the node is away: from its start until its post-hook is answered.
func (o Observation) HoldsSlot() bool {
	return InFlight(o.Progress) || Done(o.Progress) && o.PostRequested
}

// WantsSlot reports whether the node is next, as far as Rancher is concerned.
func (o Observation) WantsSlot() bool {
	if o.Progress.State == "" {
		// Rancher can get as far as the post-hook without us, if someone else answered the first.
		return o.Single || o.PreRequested || o.PostRequested
	}
	return o.PreRequested && !o.HoldsSlot()
}

// Slots says how many nodes may be away at once (safety rule 2).
type Slots struct {
	// Limit is the number of workers. A member of etcd is always away alone.
	Limit   int
	Holders []Observation
}

// SlotsOf finds the nodes that hold a slot.
func SlotsOf(nodes []Observation, limit int) *Slots {
	slots := &Slots{Limit: max(1, limit)}
	for _, node := range nodes {
		if node.HoldsSlot() {
			slots.Holders = append(slots.Holders, node)
		}
	}
	return slots
}

// FreeFor reports whether the node could have a slot now.
func (s *Slots) FreeFor(node Observation) bool {
	for _, holder := range s.Holders {
		if holder.Etcd || node.Etcd {
			return false
		}
	}
	return len(s.Holders) < s.Limit
}

// Start gives the node a slot if it wants one and one is free, and returns its progress.
// A node that had finished begins another round.
func (s *Slots) Start(node Observation) record.Node {
	if !node.WantsSlot() || !s.FreeFor(node) {
		return node.Progress
	}
	round := node.Progress.Round
	if Done(node.Progress) {
		round++
	}
	node.Progress = record.Node{State: node.outcome(v1beta1.NodePreDraining, v1beta1.NodeSingleNodeUpgrading), Round: round}
	s.Holders = append(s.Holders, node)
	return node.Progress
}

// Busy names the nodes that are in their turn, whose replicas may go away at any moment.
func Busy(current *record.Record) sets.Set[string] {
	busy := sets.New[string]()
	for name, node := range current.Nodes {
		if InFlight(node) {
			busy.Insert(name)
		}
	}
	return busy
}
