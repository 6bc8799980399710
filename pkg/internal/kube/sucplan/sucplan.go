// Package sucplan follows a system-upgrade-controller Plan from node to node, for the manager and
// the toolkit alike.
package sucplan

import (
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

// State is how far a Plan has got on one node.
type State int

// The states of a node.
const (
	// NoJob is a node that system-upgrade-controller has yet to pick, or whose Job has vanished.
	NoJob State = iota
	// Queued is a node whose Job cannot be made yet. Jobs are named after the first DNS label of their
	// node, so nodes that share it take turns.
	Queued
	Working
	Failed
	Done
)

// Node is a node under a Plan. Job is nil if it has none.
type Node struct {
	*corev1.Node
	State State
	Job   *batchv1.Job
}

// Run is a Plan at one moment.
type Run struct {
	Plan  *foreign.SUCPlan
	Nodes []Node
}

// Read sorts the nodes by what the Plan has done on them. The Jobs of other Plans are ignored.
func Read(plan *foreign.SUCPlan, nodes []*corev1.Node, all []*batchv1.Job) Run {
	jobOf := map[string]*batchv1.Job{}
	for _, job := range all {
		if job.Labels[foreign.SUCJobPlanLabel] == plan.Name && job.Labels[foreign.SUCJobVersionLabel] == plan.Spec.Version {
			jobOf[job.Labels[foreign.SUCJobNodeLabel]] = job
		}
	}
	run, taken := Run{Plan: plan}, map[string]bool{}
	for _, object := range nodes {
		node := Node{Node: object, State: Working, Job: jobOf[object.Name]}
		switch {
		case plan.DoneOn(object):
			node.State = Done
		case node.Job == nil:
			node.State = NoJob
		// These Jobs are retried 99 times whatever their exit code, so a failure in the toolkit's report counts too.
		case jobs.StatusOf(node.Job) == jobs.Failed || contract.ReportOf(node.Job).Failure != "":
			node.State = Failed
		}
		if node.State == Working || node.State == Failed {
			taken[firstLabel(node.Name)] = true
		}
		run.Nodes = append(run.Nodes, node)
	}
	for i, node := range run.Nodes {
		if node.State == NoJob && taken[firstLabel(node.Name)] {
			run.Nodes[i].State = Queued
		}
	}
	return run
}

func firstLabel(name string) string {
	first, _, _ := strings.Cut(name, ".")
	return first
}

// In returns the nodes that are in one of the states.
func (r Run) In(states ...State) []Node {
	return slices.DeleteFunc(slices.Clone(r.Nodes), func(node Node) bool { return !slices.Contains(states, node.State) })
}

// Blockers says what the nodes that have neither finished nor failed are waiting for.
func (r Run) Blockers(podsOf func(*batchv1.Job) []*corev1.Pod) (blockers []v1beta1.Blocker) {
	for _, node := range r.In(Working) {
		if foreign.IsReady(node.Node) {
			blockers = append(blockers, jobs.Blockers(node.Job, podsOf(node.Job), node.Name)...)
			continue
		}
		blockers = append(blockers, v1beta1.Blocker{
			Reason: reasons.NodeNotReady, Object: kube.Nodes.Ref("", node.Name), Node: node.Name,
			Message: "the node is not Ready, so its Job cannot run",
			Remedy:  "look at the node's console, and bring it back; if it is dead for good, power it off, and the upgrade goes on without it after: kubectl delete node " + node.Name,
		})
	}
	unstarted := r.In(NoJob)
	if len(blockers) > 0 || len(unstarted) == 0 {
		return blockers
	}
	message := "system-upgrade-controller has no Job for " + someNames(unstarted)
	if r.Plan.Status != nil {
		if said := r.Plan.Status.Conditions.Get("Complete").Message; said != "" {
			message += "; it says: " + said
		}
	}
	return []v1beta1.Blocker{{
		Reason: reasons.HostJobNotStarted, Object: r.ref(), Message: message,
		Remedy: "see why: kubectl logs -n cattle-system deployment/system-upgrade-controller",
	}}
}

func (r Run) ref() v1beta1.ObjectReference {
	return foreign.SUCPlans.Ref(r.Plan.Namespace, r.Plan.Name)
}

func someNames(nodes []Node) string {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return textutil.List(names, 3)
}
