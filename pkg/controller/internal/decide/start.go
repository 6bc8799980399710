package decide

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

// Queue says which nodes may start, as far as the operator, Rancher's order and the slots go (safety
// rules 2 and 11). Whether volumes and VMs can spare a node is for the packages under safety to say.
type Queue struct {
	plan   *v1beta1.UpgradePlan
	timers *timers.Timers
	// tier is the one that Rancher says it is at, or zero.
	tier  rancher.Tier
	nodes []nodestate.Observation
	slots *nodestate.Slots
}

// NewQueue returns the queue for one pass.
func NewQueue(plan *v1beta1.UpgradePlan, nodes []*Node, tier rancher.Tier, t *timers.Timers) *Queue {
	q := &Queue{plan: plan, timers: t, tier: tier}
	workers := 0
	for _, n := range nodes {
		q.nodes = append(q.nodes, n.Observation)
		if !n.Etcd {
			workers++
		}
	}
	q.slots = nodestate.SlotsOf(q.nodes, upgradeplan.AllowedWorkers(plan, workers))
	return q
}

// Waiting reports whether the node is ready to start a turn, or to go on with one that an earlier plan left.
func (n *Node) Waiting() bool { return n.Progress.Interrupted || n.WantsSlot() }

// Blockers returns what keeps a waiting node from starting, or nil if nothing does.
func (q *Queue) Blockers(n *Node) []v1beta1.Blocker {
	// An interrupted node has kept its slot, so only the operator can hold it.
	if !n.Progress.Interrupted && n.OutOfTurn(q.nodes, q.tier) {
		return []v1beta1.Blocker{outOfTurn(n)}
	}
	blockers := BeforeNode(q.plan, n, q.timers)
	if blockers == nil && !n.Progress.Interrupted && !q.slots.FreeFor(n.Observation) {
		return []v1beta1.Blocker{q.queued(n)}
	}
	return blockers
}

// Start moves a node that has no blockers into its turn. The caller must store that before acting on it.
func (q *Queue) Start(n *Node) {
	if n.Progress.Interrupted {
		n.Progress.Interrupted = false
		return
	}
	n.Progress = q.slots.Start(n.Observation)
	n.Progress.UID = n.Object.UID
}

// Away names the nodes that hold a slot.
func (q *Queue) Away() sets.Set[string] {
	away := sets.New[string]()
	for _, holder := range q.slots.Holders {
		away.Insert(holder.Name)
	}
	return away
}

// AnyInTurn reports whether one of those is not yet back.
func (q *Queue) AnyInTurn() bool {
	return slices.ContainsFunc(q.slots.Holders, func(holder nodestate.Observation) bool { return nodestate.InFlight(holder.Progress) })
}

func outOfTurn(n *Node) v1beta1.Blocker {
	return v1beta1.Blocker{
		Reason:  reasons.DrainRequestOutOfTurn,
		Object:  kube.Secrets.Ref(n.Secret.Namespace, n.Secret.Name),
		Node:    n.Name,
		Message: "the node stays cordoned until Rancher comes to it; a change may have made Rancher begin again, or the request to drain it is from an earlier rollout",
		Remedy:  "if other nodes' VMs need the node meanwhile: " + rancher.Withdraw(n.Secret, n.Name),
	}
}

func (q *Queue) queued(n *Node) v1beta1.Blocker {
	holder := q.slots.Holders[0]
	blocker := v1beta1.Blocker{
		Reason:  reasons.NodeQueued,
		Object:  kube.Nodes.Ref("", n.Name),
		Node:    n.Name,
		Message: fmt.Sprintf("Rancher has asked for the node, which waits for %s to finish", holder.Name),
		Remedy:  "none; see what that node is waiting for",
	}
	// Rancher will not give the holder its plan before this node has had its own, so each waits for the other.
	if holder.Progress.State == v1beta1.NodePreDrained && nodestate.Done(n.Progress) && holder.Tier > max(n.Tier, q.tier) {
		blocker.Message += "; that cannot happen, because a change to the cluster has made Rancher begin again"
		blocker.Remedy = "take back that change to spec.rkeConfig of clusters.provisioning.cattle.io fleet-local/local, or to the setting behind it, such as containerd-registry; " +
			"then: " + rancher.Withdraw(n.Secret, n.Name)
	}
	return blocker
}
