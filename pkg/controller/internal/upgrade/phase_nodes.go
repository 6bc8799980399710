package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
)

// upgradeNodes takes every node through its Jobs and its reboot.
func upgradeNodes(ctx context.Context, p *Pass) (Outcome, error) {
	nodes, outcome, err := driveNodes(ctx, p)
	if err != nil || outcome.Failure != nil {
		return outcome, err
	}
	if len(nodes) > 0 && !slices.ContainsFunc(nodes, func(n *decide.Node) bool { return !nodestate.Upgraded(n.Progress) }) {
		return done(), nil
	}
	return outcome, nil
}

// awaitRancher keeps the hooks in place, and answers them, until Rancher has finished.
func awaitRancher(ctx context.Context, p *Pass) (Outcome, error) {
	if p.Record.Steps[record.StepRancherFinished] {
		return removeHooks(ctx, p)
	}
	nodes, outcome, err := driveNodes(ctx, p)
	if err != nil || outcome.Failure != nil {
		return outcome, err
	}
	if slices.ContainsFunc(nodes, func(n *decide.Node) bool { return !nodestate.Done(n.Progress) }) {
		return outcome, nil
	}
	if p.Record.SingleNode == "" {
		if !rancherFinished(p) {
			return outcome, nil
		}
		if err := confirmRancherFinished(ctx, p); err != nil {
			return Outcome{}, err
		}
	}
	if err := p.finishStep(ctx, record.StepRancherFinished); err != nil {
		return Outcome{}, err
	}
	return removeHooks(ctx, p)
}

// removeHooks does not wait for the rest of the undoing. Nobody answers the hooks from here on, and
// a node that Rancher had begun with when they went would be restarted undrained.
func removeHooks(ctx context.Context, p *Pass) (Outcome, error) {
	return restoreSaved(ctx, p, decide.SavedStrategy, decide.SavedPause)
}

// driveNodes moves each node on as far as it can. It never answers done: its callers judge that.
func driveNodes(ctx context.Context, p *Pass) ([]*decide.Node, Outcome, error) {
	forgetDeletedNodes(p)
	nodes := observeNodes(p)
	paused := showPauses(p, nodes)
	for _, n := range nodes {
		showProgress(p, n)
	}
	if p.Record.SingleNode == "" {
		if outcome, err := startRollout(ctx, p, nodes); err != nil || !outcome.Done() {
			return nodes, outcome.noting(paused), err
		}
	}

	mayFinish := !awaitsPause(p, decide.NewCourse(p.Plan, nodes))
	for _, n := range nodes {
		if outcome, err := advanceNode(ctx, p, n, mayFinish); err != nil || outcome.Failure != nil {
			return nodes, outcome, err
		}
	}
	gate := decide.NewHealthGate(p.Plan, nodes)
	outcome, err := startNodes(ctx, p, nodes, gate)
	if err != nil || outcome.Failure != nil {
		return nodes, outcome, err
	}
	course := decide.NewCourse(p.Plan, nodes)
	chosen, held, err := chooseNext(ctx, p, course, gate)
	if err != nil || held.Failure != nil {
		return nodes, held, err
	}
	showHoldCost(p, course, held.Blockers)
	if outcome.Blockers = append(outcome.Blockers, held.Blockers...); outcome.Blockers == nil {
		p.WatchingWorkloads.Store(false)
	}
	// Intent is stored before anything acts on it.
	if err := recordNodes(ctx, p, nodes); err != nil {
		return nodes, Outcome{}, err
	}
	for _, n := range nodes {
		showProgress(p, n)
		if n.Progress.Interrupted {
			continue
		}
		if err := ensureNodeJob(ctx, p, n); err != nil {
			return nodes, Outcome{}, err
		}
		staying := deleteDeadBudgets(ctx, p, n)
		outcome.Blockers = slices.Concat(outcome.Blockers, staying, p.explain().Node(ctx, n))
	}
	if err := steer(ctx, p, course, chosen); err != nil {
		return nodes, Outcome{}, err
	}
	// A request that is out of turn does not say what Rancher is busy with.
	explained := slices.ContainsFunc(outcome.Blockers, func(b v1beta1.Blocker) bool { return b.Reason != reasons.DrainRequestOutOfTurn })
	switch {
	case explained || p.Record.SingleNode != "":
	case rancherFinished(p):
		outcome.Blockers = append(outcome.Blockers, p.explain().Skipped(nodes)...)
	default:
		outcome.Blockers = append(outcome.Blockers, p.explain().Idle(ctx, nodes)...)
	}
	return nodes, outcome.noting(paused), nil
}

// observeNodes lists the nodes that the upgrade has to see through.
func observeNodes(p *Pass) []*decide.Node {
	var nodes []*decide.Node
	for _, object := range p.nodes {
		n, known := decide.NodeOf(p.Record, object, p.Cluster.MachinePlanOf(object))
		if !known {
			upgrade, event := n.Joined()
			p.Events = append(p.Events, event)
			if !upgrade {
				continue
			}
		}
		if jobType, needed := nodestate.JobFor(n.Progress); needed {
			n.SetJob(nodeJob(p, jobType, n.Name, n.Progress.Round))
			p.relayWarnings(n.Job)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// nodeJob gives this plan's Job of a type for a node's round, or nil.
func nodeJob(p *Pass, jobType contract.JobType, node string, round int) *batchv1.Job {
	for _, name := range []string{contract.NodeJobName(p.Plan.Name, jobType, node, round), contract.ShortDigestJobName(p.Plan.Name, jobType, node, round)} {
		job := p.Cluster.Jobs.Get(contract.HarvesterNamespace, name)
		if job != nil && decide.OwnedBy(job, p.Plan.UID) && job.Annotations[contract.NodeAnnotation] == node && job.Labels[contract.JobTypeLabel] == string(jobType) {
			return job
		}
	}
	return nil
}

// advanceNode applies the state machine, and gives the plan's failure if the node has failed.
func advanceNode(ctx context.Context, p *Pass, n *decide.Node, mayFinish bool) (Outcome, error) {
	n.RebootCalledOff = decide.RebootCalledOff(n, p.Record, p.Timers, p.atMost(decide.RebootLimit), func() bool {
		return slices.ContainsFunc(p.Cluster.VMs.List(), func(launcher *foreign.PodLoad) bool { return launcher.Node == n.Name })
	})
	decision := nodestate.Advance(n.Observation)
	if decision.BootFailed {
		// The cached Node may be older than the Job's result.
		live, err := kube.Nodes.In(p.Cluster.Client, "").Get(ctx, n.Name)
		if err != nil {
			return Outcome{}, err
		}
		n.SetObject(live, p.Record.Release)
		decision = nodestate.Advance(n.Observation)
	}
	if decision.Failed == "" {
		if decision.Progress != n.Progress && (mayFinish || !nodestate.Done(decision.Progress)) {
			n.Progress = decision.Progress
			n.SetJob(nil)
		}
		return done(), nil
	}

	status := v1beta1.NodeUpgradeStatus{State: decision.Failed}
	var cause v1beta1.Blocker
	if decision.BootFailed {
		cause = p.explain().BootFailure(n)
		status.Reason, status.Message = cause.Reason, cause.Message
	} else {
		cause = p.explain().JobFailure(ctx, n.Job, n.Name)
		status.Reason, status.Message = jobs.Failure(n.Job)
	}
	p.showNode(n.Name, status)
	return failedOn(fmt.Sprintf("node %s upgrade failed: %s", n.Name, status.Message), cause), nil
}

func recordNodes(ctx context.Context, p *Pass, nodes []*decide.Node) error {
	changed := len(nodes) != len(p.Record.Nodes) || slices.ContainsFunc(nodes, func(n *decide.Node) bool { return p.Record.Nodes[n.Name] != n.Progress })
	if !changed {
		return nil
	}
	return p.writeRecord(ctx, func(r *record.Record) {
		// A deleted node gives up its slot here.
		r.Nodes = nil
		for _, n := range nodes {
			r.SetNode(n.Name, n.Progress)
			if nodestate.InFlight(n.Progress) {
				r.DrainOptions = cmp.Or(n.DrainOptions(), r.DrainOptions)
			}
		}
	})
}

func showProgress(p *Pass, n *decide.Node) {
	p.showState(n.Name, v1beta1.NodeImagePreloaded)
	switch {
	case n.Progress.Round > 0:
		p.showState(n.Name, v1beta1.NodePostDrained)
	case n.Progress.State != "" && !n.Progress.Interrupted:
		p.showState(n.Name, n.Progress.State)
	}
}

// ensureNodeJob creates the Job that the node's state calls for.
func ensureNodeJob(ctx context.Context, p *Pass, n *decide.Node) (err error) {
	jobType, needed := nodestate.JobFor(n.Progress)
	switch {
	case !needed:
		return nil
	case n.Job != nil:
		return unsuspend(ctx, p, n.Job)
	}
	n.Job, err = ensure(ctx, p, p.Cluster.Jobs, p.targetPods().NodeJob(jobType, n.Object, n.Progress.Round, p.Record.Release.OS))
	return err
}
