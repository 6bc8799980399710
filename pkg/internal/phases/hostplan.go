package phases

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// hostStates are the node states that show a Plan's progress. Work that has none leaves them empty.
type hostStates struct {
	working, done, failed v1beta1.NodeState
}

// runOnHosts has system-upgrade-controller run a Plan, and is done when every node bears its mark.
func (p *Pass) runOnHosts(ctx context.Context, wanted *foreign.Plan, states hostStates) (Outcome, error) {
	p.forgetDeletedNodes()
	if deadline := p.DurationOption(contract.HostJobDeadlineAnnotation, 0); deadline > 0 {
		wanted.Spec.JobActiveDeadlineSecs = ptr.To(int64(math.Ceil(deadline.Seconds())))
	}
	plan, err := ensure(ctx, p, p.Cluster.HostPlans, wanted)
	if err != nil {
		return Outcome{}, err
	}
	show := func(node string, status v1beta1.NodeUpgradeStatus) {
		if status.State != "" {
			p.showNode(node, status)
		}
	}
	failure := wanted.Labels[contract.ComponentLabel] + " plan job(s) failed"
	jobsByNode := p.jobsOfPlan(plan)
	var failedJob *batchv1.Job
	var failedNode string
	var blockers []v1beta1.Blocker
	var unstarted []*corev1.Node
	for _, node := range p.nodes {
		job := cmp.Or(jobsByNode[node.Name], jobsByNode[node.Labels[corev1.LabelHostname]])
		p.relayWarnings(job)
		switch {
		case plan.DoneOn(node):
			show(node.Name, v1beta1.NodeUpgradeStatus{State: states.done})
		case job == nil:
			unstarted = append(unstarted, node)
		// These Jobs are retried 99 times whatever their exit code, so the toolkit's word counts too.
		case jobs.StatusOf(job) == jobs.Failed || contract.ReportOf(job).Failure != "":
			reason, message := jobs.Failure(job)
			show(node.Name, v1beta1.NodeUpgradeStatus{State: states.failed, Reason: reason, Message: message})
			failedJob, failedNode = job, node.Name
		default:
			show(node.Name, v1beta1.NodeUpgradeStatus{State: states.working})
			blockers = append(blockers, p.jobBlockers(job, node.Name)...)
		}
	}

	complete := cmp.Or(plan.Status, &foreign.PlanStatus{}).Conditions.Get("Complete")
	if failedJob != nil {
		outcome := failedOn(failure, p.jobFailure(ctx, failedJob, failedNode))
		outcome.Failure.Cause = "node " + failedNode + ": " + outcome.Failure.Cause
		return outcome, nil
	}
	lost, err := p.retriggerLostJobs(ctx, plan, unstarted)
	blockers = append(blockers, lost...)
	switch {
	case err != nil:
		return Outcome{}, err
	case len(blockers) == 0 && len(unstarted) == 0:
		return done(), nil
	case len(blockers) == 0:
		return waiting(notStarted(plan, unstarted, complete)), nil
	}
	return waiting(blockers...), nil
}

func (p *Pass) jobsOfPlan(plan *foreign.Plan) map[string]*batchv1.Job {
	byNode := map[string]*batchv1.Job{}
	for _, job := range p.Cluster.Jobs.List() {
		if job.Labels[foreign.PlanJobPlanLabel] == plan.Name && job.Labels[foreign.PlanJobVersionLabel] == plan.Spec.Version {
			byNode[job.Labels[foreign.PlanJobNodeLabel]] = job
		}
	}
	return byNode
}

func notStarted(plan *foreign.Plan, nodes []*corev1.Node, complete foreign.Condition) v1beta1.Blocker {
	message := fmt.Sprintf("system-upgrade-controller has no Job for %s", someNodes(nodes))
	if complete.Message != "" {
		message += "; it says: " + complete.Message
	}
	return v1beta1.Blocker{
		Reason:  "HostJobNotStarted",
		Object:  foreign.Plans.Ref(plan.Namespace, plan.Name),
		Message: message,
		Remedy:  "check the log of " + kube.Deployments.Ref(contract.RancherNamespace, "system-upgrade-controller").String(),
	}
}

func someNodes(nodes []*corev1.Node) string {
	const most = 3
	var names []string
	for _, node := range nodes[:min(most, len(nodes))] {
		names = append(names, node.Name)
	}
	if len(nodes) > most {
		names = append(names, fmt.Sprintf("and %d more", len(nodes)-most))
	}
	return strings.Join(names, ", ")
}

// forgetDeletedNodes drops from the status the nodes that no longer exist.
func (p *Pass) forgetDeletedNodes() {
	for name := range p.Plan.Status.NodeUpgradeStatuses {
		if p.Cluster.Nodes.Get("", name) == nil {
			delete(p.Plan.Status.NodeUpgradeStatuses, name)
			p.tell("NodeRemoved", fmt.Sprintf("Node %s was deleted and has left the upgrade", name))
		}
	}
}
