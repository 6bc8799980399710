package progress

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// Evidence is what dates a node's upgrade, since a plan's status does not.
type Evidence struct {
	Jobs  []*batchv1.Job
	Nodes []*corev1.Node
}

// Node is one node's part in the upgrade. Its span runs from its first Job to the end of its reboot.
type Node struct {
	Name string `json:"name"`
	v1beta1.NodeUpgradeStatus
	// Paused is set for a node that the plan holds back, also before its turn has come.
	Paused bool `json:"paused,omitempty"`
	Span
}

// shares say how much of a phase's work on a node is behind it in each state.
var shares = map[v1beta1.Phase]map[v1beta1.NodeState]float64{
	v1beta1.PhaseImagePreloading: {v1beta1.NodeImagePreloaded: 1},
	v1beta1.PhaseNodeUpgrading:   upgradeShares,
	v1beta1.PhaseCleaningUp:      {v1beta1.NodeImageCleaned: 1},
}

var upgradeShares = map[v1beta1.NodeState]float64{
	v1beta1.NodePreDraining: 0.1, v1beta1.NodePreDrainFailed: 0.1,
	v1beta1.NodeSingleNodeUpgrading: 0.1, v1beta1.NodePreDrained: 0.3,
	v1beta1.NodePostDraining: 0.5, v1beta1.NodeWaitingReboot: 0.8,
	// These may follow the reboot, and the bar must not move back.
	v1beta1.NodePostDrainFailed: 0.8, v1beta1.NodeSingleNodeUpgradeFailed: 0.8,
	v1beta1.NodePostDrained: 1, v1beta1.NodeSingleNodeUpgraded: 1,
	v1beta1.NodeImageCleaning: 1, v1beta1.NodeImageCleaned: 1, v1beta1.NodeImageCleanFailed: 1,
}

// MidTurn reports whether a node in this state has begun its upgrade and not finished it.
func MidTurn(state v1beta1.NodeState) bool { return Begun(state) && upgradeShares[state] < 1 }

// Begun reports whether a node in this state has begun its upgrade.
func Begun(state v1beta1.NodeState) bool { return upgradeShares[state] > 0 }

// Upgraded reports whether the node runs the new release.
func (n Node) Upgraded() bool { return upgradeShares[n.State] == 1 }

// Failed reports whether a piece of work has failed on the node.
func (n Node) Failed() bool { return strings.HasSuffix(string(n.State), "Failed") }

// UnderWay reports whether the node is out of service for its upgrade.
func (n Node) UnderWay() bool { return MidTurn(n.State) }

func nodesOf(plan *v1beta1.UpgradePlan, evidence Evidence, planEnded, now time.Time) []Node {
	statuses := map[string]v1beta1.NodeUpgradeStatus{}
	readySince := map[string]time.Time{}
	for _, node := range evidence.Nodes {
		// Today's nodes say nothing about a plan of the past.
		if planEnded.IsZero() {
			statuses[node.Name] = v1beta1.NodeUpgradeStatus{}
		}
		if foreign.IsReady(node) {
			readySince[node.Name] = foreign.ReadyCondition(node).LastTransitionTime.Time
		}
	}
	maps.Copy(statuses, plan.Status.NodeUpgradeStatuses)
	jobs := map[string]*batchv1.Job{}
	for _, job := range evidence.Jobs {
		if metav1.IsControlledBy(job, plan) {
			jobs[job.Name] = job
		}
	}
	// A pause map that cannot be read shows as a blocker.
	paused, _ := options.PausedNodes(plan)
	phaseEnded := cmp.Or(entered(plan, v1beta1.PhaseNodeUpgraded), planEnded)

	var nodes []Node
	for _, name := range slices.SortedFunc(maps.Keys(statuses), byNumber) {
		node := Node{Name: name, NodeUpgradeStatus: statuses[name]}
		// A node that has begun may be held all the same, such as one that an earlier plan left.
		node.Paused = paused.Has(name) && (!Begun(node.State) || slices.ContainsFunc(plan.Status.Blockers, func(b v1beta1.Blocker) bool {
			return b.Node == name && reasons.Is(b.Reason, reasons.Requested)
		}))
		job := func(jobType contract.JobType) *batchv1.Job {
			return cmp.Or(jobs[contract.NodeJobName(plan.Name, jobType, name, 0)],
				jobs[contract.NodeJobName(plan.Name, contract.SingleNodeUpgrade, name, 0)])
		}
		first, last := job(contract.PreDrain), job(contract.PostDrain)
		switch {
		case first == nil || first.Status.StartTime == nil:
		case node.UnderWay():
			node.Span = span(first.Status.StartTime.Time, planEnded, now)
		case node.Upgraded() && last != nil && last.Status.CompletionTime != nil:
			ended := last.Status.CompletionTime.Time
			// The reboot follows the last Job. A node that became Ready after the phase did so for another reason.
			if back := readySince[name]; back.After(ended) && (phaseEnded.IsZero() || !back.After(phaseEnded)) {
				ended = back
			}
			node.Span = span(first.Status.StartTime.Time, ended, now)
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// byNumber puts node-9 before node-10.
func byNumber(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(cmp.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// secondsLeft expects each remaining node to take as long as the median finished one, so that one
// node's stall does not spoil the estimate, and as many to go at once as are under way now.
func secondsLeft(nodes []Node) *int64 {
	var took []int64
	for _, node := range nodes {
		if node.Upgraded() && !node.Started.IsZero() {
			took = append(took, node.Seconds)
		}
	}
	if len(took) == 0 {
		return nil
	}
	slices.Sort(took)
	usual := took[(len(took)-1)/2]
	var work, longest, lanes int64
	for _, node := range nodes {
		if node.UnderWay() {
			lanes++
		}
		if !node.Upgraded() {
			rest := max(0, usual-node.Seconds)
			work, longest = work+rest, max(longest, rest)
		}
	}
	left := max(longest, work/max(1, lanes))
	return &left
}
