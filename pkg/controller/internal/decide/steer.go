package decide

import (
	"encoding/json"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/turns"
)

// Course is where the rollout stands among the nodes that Rancher has a plan for. The manager steers
// by it, and no safety rule rests on that.
type Course struct {
	// All are in the order in which they go one at a time. Taken are in Rancher's drain or in their
	// turn, and Left have yet to be taken.
	All, Taken, Left []*Node
}

// NewCourse returns the course for one pass.
func NewCourse(plan *v1beta1.UpgradePlan, nodes []*Node) (c Course) {
	compare := turns.Compare(plan)
	place := func(n *Node) rancher.Place {
		return rancher.Place{Node: n.Name, Machine: n.Object.Annotations[foreign.MachineAnnotation], Tier: n.Tier}
	}
	c.All = slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return n.Secret == nil })
	slices.SortFunc(c.All, func(a, b *Node) int { return compare(place(a), place(b)) })
	for _, n := range c.All {
		switch {
		case rancher.Draining(n.Secret) || nodestate.InFlight(n.Progress):
			c.Taken = append(c.Taken, n)
		case n.Progress.State == "":
			c.Left = append(c.Left, n)
		}
	}
	return c
}

// AnyAway reports whether a node is taken and not yet back.
func (c Course) AnyAway() bool {
	return slices.ContainsFunc(c.Taken, func(n *Node) bool { return !nodestate.Done(n.Progress) || n.PreRequested })
}

// GoesAlone reports whether the node is one that only Rancher may choose, with no other away.
func (n *Node) GoesAlone() bool { return n.Etcd || n.Tier != rancher.Worker }

// Candidates returns the nodes that may be taken next, if allowed workers may be away. A paused node
// holds up those after it, and is returned only if it is the first.
func (c Course) Candidates(plan *v1beta1.UpgradePlan, allowed int) []*Node {
	if len(c.Left) == 0 || len(c.Taken) >= allowed || slices.ContainsFunc(c.Taken, (*Node).GoesAlone) {
		return nil
	}
	if c.Left[0].GoesAlone() {
		if len(c.Taken) > 0 {
			return nil
		}
		return c.Left[:1]
	}
	// A list that cannot be read holds the first node.
	paused, _ := options.PausedNodes(plan)
	var candidates []*Node
	for _, n := range c.All {
		left := slices.Contains(c.Left, n)
		// One that Rancher has taken can be paused too, until it starts.
		holds := paused.Has(n.Name) && (n.Progress.State == "" || n.Waiting()) || left && n.GoesAlone()
		if left && (!holds || candidates == nil) {
			candidates = append(candidates, n)
		}
		if holds {
			break
		}
	}
	return candidates
}

// Pauses reports whether Rancher's planner should be paused, given whether it is. It should when it
// has nothing to do but pick the next node: the drain handler alone brings a node back from post-drain.
func (c Course) Pauses(paused bool) bool {
	// Harvester promotes a worker by changing its Secret's labels, and waits for the planner.
	if slices.ContainsFunc(c.All, func(n *Node) bool { return n.Tier != rancher.Worker && !n.Etcd }) {
		return false
	}
	justMarked := false
	for _, n := range c.Taken {
		switch has := n.Secret.Annotations; {
		// One that has got there without us needs the planner to reach its tier.
		case has[foreign.PostDrainAnnotation] != "" && n.Progress.State != "":
		case rancher.Draining(n.Secret) && has[foreign.PreDrainAnnotation] == "" && has[foreign.DrainErrorAnnotation] == "":
			justMarked = true
		default:
			return false
		}
	}
	// A planner that has not seen a mark would pick another node, so the pause lasts until Rancher has acted on it.
	return len(c.Left) > 0 && (paused || !justMarked)
}

// BetweenServers reports whether some management nodes have been upgraded, and others not.
func (c Course) BetweenServers() bool {
	return len(c.Left) > 0 && c.Left[0].GoesAlone() && c.Left[0] != c.All[0]
}

// DrainOptions returns the text that has put a node into Rancher's drain, if it names both hooks.
// Rancher would evict a node's pods at once for one that does not.
func (n *Node) DrainOptions() string {
	if n.Secret == nil {
		return ""
	}
	var drain foreign.DrainOptions
	if text := n.Secret.Annotations[foreign.DrainOptionsAnnotation]; json.Unmarshal([]byte(text), &drain) == nil && hooked(drain) {
		return text
	}
	return ""
}

// Markable reports whether the manager may put the node into Rancher's drain. An answer that is left
// over on its Secret would approve that drain at once.
func (n *Node) Markable() bool {
	return !n.GoesAlone() && rancher.StaleAnswers(n.Secret) == nil
}
