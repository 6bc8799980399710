package upgrade

import (
	"context"
	"fmt"
	"math"

	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/sucplan"
)

// hostStates are the node states that show a Plan's progress. Work that has none leaves them empty.
type hostStates struct {
	working, done, failed v1beta1.NodeState
}

// runOnHosts has system-upgrade-controller run a Plan, and is done when every node bears its mark.
func runOnHosts(ctx context.Context, p *Pass, wanted *foreign.SUCPlan, states hostStates) (Outcome, error) {
	run, err := ensureSUCPlan(ctx, p, wanted)
	if err != nil {
		return Outcome{}, err
	}
	showHosts(p, run, states)
	if failed := run.In(sucplan.Failed); len(failed) > 0 {
		node := failed[0]
		outcome := failedOn(wanted.Labels[contract.ComponentLabel]+" plan job(s) failed", p.explain().JobFailure(ctx, node.Job, node.Name))
		outcome.Failure.Cause = "node " + node.Name + ": " + outcome.Failure.Cause
		return outcome, nil
	}
	return awaitHosts(ctx, p, run)
}

func ensureSUCPlan(ctx context.Context, p *Pass, wanted *foreign.SUCPlan) (sucplan.Run, error) {
	forgetDeletedNodes(p)
	if deadline := p.DurationOption(contract.HostJobDeadlineAnnotation, 0); deadline > 0 {
		wanted.Spec.JobActiveDeadlineSecs = ptr.To(int64(math.Ceil(deadline.Seconds())))
	}
	plan, err := ensure(ctx, p, p.Cluster.SUCPlans, wanted)
	if err != nil {
		return sucplan.Run{}, err
	}
	run := sucplan.Read(plan, p.nodes, p.Cluster.Jobs.List())
	for _, node := range run.Nodes {
		p.relayWarnings(node.Job)
	}
	return run, nil
}

func showHosts(p *Pass, run sucplan.Run, states hostStates) {
	if states == (hostStates{}) {
		return
	}
	for _, node := range run.Nodes {
		switch node.State {
		case sucplan.Working:
			p.showState(node.Name, states.working)
		case sucplan.Done:
			p.showState(node.Name, states.done)
		case sucplan.Failed:
			reason, message := jobs.Failure(node.Job)
			p.showNode(node.Name, v1beta1.NodeUpgradeStatus{State: states.failed, Reason: reason, Message: message})
		}
	}
}

// awaitHosts is done when the Plan can do no more: each node has finished, failed, or is queued behind one that has failed.
func awaitHosts(ctx context.Context, p *Pass, run sucplan.Run) (Outcome, error) {
	blockers := run.Blockers(p.Cluster.PodsOf)
	if len(blockers) == 0 {
		return done(), nil
	}
	lost := run.Lost(func(key string) bool { return p.Timers.Lasted(key, sucplan.JobGrace) })
	if lost == nil {
		return waiting(blockers...), nil
	}
	if givenUp := lost.Blockers(); givenUp != nil {
		return waiting(append(blockers, givenUp...)...), nil
	}
	if err := p.confirm(ctx); err != nil {
		return Outcome{}, err
	}
	written, event, err := lost.Retrigger(ctx, p.Cluster.Client)
	if err != nil {
		return Outcome{}, err
	}
	p.Cluster.SUCPlans.Remember(written)
	p.Events = append(p.Events, event)
	return waiting(blockers...), nil
}

// forgetDeletedNodes drops from the status the nodes that no longer exist.
func forgetDeletedNodes(p *Pass) {
	for name := range p.Plan.Status.NodeUpgradeStatuses {
		if p.Cluster.Nodes.Get("", name) == nil {
			delete(p.Plan.Status.NodeUpgradeStatuses, name)
			p.tell("NodeRemoved", fmt.Sprintf("Node %s was deleted and has left the upgrade", name))
		}
	}
}
