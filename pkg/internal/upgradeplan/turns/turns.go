// Package turns chooses which workers go when. The manager and the preview share it. It only makes
// an upgrade faster: whether a node may start is decided again when Rancher asks for it.
package turns

import (
	"cmp"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
)

// Listed returns the workers that the plan wants taken first.
func Listed(plan *v1beta1.UpgradePlan) []string {
	if option := plan.Spec.NodeUpgradeOption; option != nil {
		return option.Order
	}
	return nil
}

// Compare orders nodes as they start when they go one at a time: as Rancher takes them, but with the
// plan's listed workers before the other workers.
func Compare(plan *v1beta1.UpgradePlan) func(a, b rancher.Place) int {
	rank, listed := map[string]int{}, Listed(plan)
	for i, node := range slices.Backward(listed) {
		rank[node] = i - len(listed)
	}
	return func(a, b rancher.Place) int {
		if a.Tier == rancher.Worker && b.Tier == rancher.Worker {
			return cmp.Or(cmp.Compare(rank[a.Node], rank[b.Node]), a.Compare(b))
		}
		return a.Compare(b)
	}
}

// Rules say which workers may be away together.
type Rules struct {
	Listed []string
	// Allowed is the most that may be.
	Allowed int
	// Share reports whether two nodes have replicas of one volume.
	Share func(a, b string) bool
}

// Limit is what keeps one more worker from starting.
type Limit string

// The limits. There is none once no worker is left.
const (
	MaxUnavailable Limit = "maxUnavailable"
	SharedVolumes  Limit = "sharedVolumes"
	Room           Limit = "roomForVMs"
	Pause          Limit = "pausedNode"
)

// Next returns the waiting workers that start now, beside those that are away. waiting follows
// Sequence. spare says whether the cluster can do without a node as well as the others.
//
// A worker never overtakes a listed one, nor one with which it shares a volume: it would hold that
// one's turn up. One that cannot be spared keeps its place among the allowed.
func (r Rules) Next(waiting, away []string, spare func(node string, others []string) bool) (next []string, limit Limit) {
	taken := len(away)
	for i, node := range waiting {
		if taken >= r.Allowed {
			return next, cmp.Or(limit, MaxUnavailable)
		}
		shares := func(other string) bool { return r.Share(node, other) }
		switch {
		case slices.ContainsFunc(away, shares) || slices.ContainsFunc(waiting[:i], shares):
			limit = cmp.Or(limit, SharedVolumes)
		case spare(node, slices.Concat(away, next)):
			next = append(next, node)
			if taken++; taken == r.Allowed && len(away)+len(next) == taken {
				limit = ""
			}
			continue
		default:
			taken, limit = taken+1, Room
		}
		if slices.Contains(r.Listed, node) {
			break
		}
	}
	return next, limit
}

// Turn is a set of workers that are away together.
type Turn struct {
	Nodes []string
	Limit Limit
}

// Turns returns what Next leads to if every worker takes equally long, and a paused one is resumed once those
// before it are done. waiting follows Compare, and sequence has at least those workers. A worker may always go alone.
func (r Rules) Turns(waiting, sequence []string, paused func(node string) bool, fit func(together []string) bool) (turns []Turn) {
	for waiting = slices.Clone(waiting); len(waiting) > 0; {
		free := waiting
		if end := slices.IndexFunc(waiting[1:], paused); end >= 0 {
			free = waiting[:1+end]
		}
		queue := slices.DeleteFunc(slices.Clone(sequence), func(node string) bool { return !slices.Contains(free, node) })
		nodes, limit := r.Next(queue, nil, func(node string, others []string) bool {
			return len(others) == 0 || fit(append(others, node))
		})
		if limit == "" && len(nodes) < len(waiting) {
			limit = Pause
		}
		turns = append(turns, Turn{nodes, limit})
		waiting = slices.DeleteFunc(waiting, func(node string) bool { return slices.Contains(nodes, node) })
	}
	return turns
}
