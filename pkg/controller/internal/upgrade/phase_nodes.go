package upgrade

import (
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
)

// node is an observation of a node, with the objects that it came from.
type node struct {
	nodestate.Observation
	object *corev1.Node
	secret *caches.MachinePlan
	// job is the one that the node's state needs, if it exists.
	job *batchv1.Job
}

// upgradeNodes takes every node through its Jobs and its reboot.
func (p *Pass) upgradeNodes(ctx context.Context) (Outcome, error) {
	nodes, outcome, err := p.driveNodes(ctx)
	if err != nil || outcome.Failure != nil {
		return outcome, err
	}
	if len(nodes) > 0 && !slices.ContainsFunc(nodes, func(n *node) bool { return !nodestate.Upgraded(n.Progress) }) {
		return done(), nil
	}
	return outcome, nil
}

// awaitRancher keeps the hooks in place, and answers them, until Rancher has finished.
func (p *Pass) awaitRancher(ctx context.Context) (Outcome, error) {
	if p.Record.Steps[record.StepRancherFinished] {
		return p.removeHooks(ctx)
	}
	nodes, outcome, err := p.driveNodes(ctx)
	if err != nil || outcome.Failure != nil {
		return outcome, err
	}
	if slices.ContainsFunc(nodes, func(n *node) bool { return !nodestate.Done(n.Progress) }) {
		return outcome, nil
	}
	if p.Record.SingleNode == "" {
		if !p.rancherFinished() {
			return outcome, nil
		}
		if err := p.confirmRancherFinished(ctx); err != nil {
			return Outcome{}, err
		}
	}
	if err := p.finishStep(ctx, record.StepRancherFinished); err != nil {
		return Outcome{}, err
	}
	return p.removeHooks(ctx)
}

// removeHooks does not wait for the rest of the undoing. Nobody answers the hooks from here on, and
// a node that Rancher had begun with when they went would be restarted undrained.
func (p *Pass) removeHooks(ctx context.Context) (Outcome, error) {
	return p.restoreSaved(ctx, savedStrategy)
}

// driveNodes moves each node on as far as it can. It never answers done: its callers judge that.
func (p *Pass) driveNodes(ctx context.Context) ([]*node, Outcome, error) {
	p.forgetDeletedNodes()
	nodes := p.observeNodes()
	paused := p.showPauses(nodes)
	for _, n := range nodes {
		p.showProgress(n)
	}
	if p.Record.SingleNode == "" {
		if outcome, err := p.startRollout(ctx); err != nil || !outcome.Done() {
			return nodes, outcome.noting(paused), err
		}
	}

	for _, n := range nodes {
		if outcome, err := p.advanceNode(ctx, n); err != nil || outcome.Failure != nil {
			return nodes, outcome, err
		}
	}
	outcome, err := p.startNodes(ctx, nodes)
	if err != nil || outcome.Failure != nil {
		return nodes, outcome, err
	}
	// Intent is stored before anything acts on it.
	if err := p.recordNodes(ctx, nodes); err != nil {
		return nodes, Outcome{}, err
	}
	for _, n := range nodes {
		p.showProgress(n)
		if n.Progress.Interrupted {
			continue
		}
		if err := p.ensureNodeJob(ctx, n); err != nil {
			return nodes, Outcome{}, err
		}
		outcome.Blockers = append(outcome.Blockers, p.nodeBlockers(ctx, n)...)
	}
	if p.Record.SingleNode == "" && !slices.ContainsFunc(outcome.Blockers, func(b v1beta1.Blocker) bool { return b.Reason != reasons.DrainRequestOutOfTurn }) {
		outcome.Blockers = append(outcome.Blockers, p.idleBlockers(ctx, nodes)...)
	}
	return nodes, outcome.noting(paused), nil
}

// observeNodes lists the nodes that the upgrade has to see through.
func (p *Pass) observeNodes() []*node {
	var nodes []*node
	for _, object := range p.nodes {
		progress, known := p.Record.ProgressOf(object)
		n := &node{object: object, secret: p.Cluster.MachinePlanOf(object)}
		n.Observation = nodestate.Observation{
			Name:          object.Name,
			Progress:      progress,
			Single:        p.Record.SingleNode != "",
			Etcd:          !isWorker(object),
			Tier:          rancher.TierOf(n.secret),
			PreRequested:  caches.PreHook.Pending(n.secret),
			PostRequested: caches.PostHook.Pending(n.secret),
		}
		p.observeHost(n, object)
		if !known && !p.takeOnLateNode(n) {
			continue
		}
		if jobType, needed := nodestate.JobFor(progress); needed {
			p.observeJob(n, p.nodeJob(jobType, n.Name, progress.Round))
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func isWorker(node *corev1.Node) bool {
	return node.Labels[foreign.EtcdLabel] != "true" && node.Labels[foreign.ControlPlaneLabel] != "true" && !foreign.IsWitness(node)
}

func (p *Pass) observeHost(n *node, object *corev1.Node) {
	n.object, n.BootID, n.Ready = object, object.Status.NodeInfo.BootID, foreign.IsReady(object)
	n.OnTargetOS = object.Status.NodeInfo.OSImage == p.Record.Release.OS
	n.OnTargetKubelet = foreign.RunsKubelet(object, p.Record.Release.Kubernetes)
}

func (p *Pass) observeJob(n *node, job *batchv1.Job) {
	n.job, n.Job = job, jobs.StatusOf(job)
	if job != nil {
		n.BootToLeave = jobs.BootToLeave(job)
		p.relayWarnings(job)
	}
}

// nodeJob gives this plan's Job of a type for a node's round, or nil.
func (p *Pass) nodeJob(jobType contract.JobType, node string, round int) *batchv1.Job {
	for _, name := range []string{contract.NodeJobName(p.Plan.Name, jobType, node, round), contract.ShortDigestJobName(p.Plan.Name, jobType, node, round)} {
		job := p.Cluster.Jobs.Get(contract.HarvesterNamespace, name)
		if job != nil && ownedBy(job, p.Plan) && job.Annotations[contract.NodeAnnotation] == node && job.Labels[contract.JobTypeLabel] == string(jobType) {
			return job
		}
	}
	return nil
}

// takeOnLateNode decides whether a node that joined in mid-upgrade needs upgrading too.
func (p *Pass) takeOnLateNode(n *node) bool {
	switch {
	case n.Single:
		p.Warn("NodeJoined", fmt.Sprintf("Node %s joined during a single-node upgrade and is not upgraded", n.Name))
		return false
	case n.OnTargetOS && n.OnTargetKubelet && !n.WantsSlot():
		p.tell("NodeJoined", fmt.Sprintf("Node %s joined during the upgrade and already runs the new release", n.Name))
		return false
	}
	p.tell("NodeJoined", fmt.Sprintf("Node %s joined during the upgrade and will be upgraded too", n.Name))
	return true
}

// advanceNode applies the state machine, and gives the plan's failure if the node has failed.
func (p *Pass) advanceNode(ctx context.Context, n *node) (Outcome, error) {
	n.RebootCalledOff = p.rebootCalledOff(n)
	decision := nodestate.Advance(n.Observation)
	if decision.BootFailed {
		// The cached Node may be older than the Job's result.
		live, err := kube.Nodes.In(p.Cluster.Client, "").Get(ctx, n.Name)
		if err != nil {
			return Outcome{}, err
		}
		p.observeHost(n, live)
		decision = nodestate.Advance(n.Observation)
	}
	if decision.Failed == "" {
		if decision.Progress != n.Progress {
			n.Progress = decision.Progress
			p.observeJob(n, nil)
		}
		return done(), nil
	}

	status := v1beta1.NodeUpgradeStatus{State: decision.Failed}
	var cause v1beta1.Blocker
	if decision.BootFailed {
		cause = p.bootFailure(n)
		status.Reason, status.Message = cause.Reason, cause.Message
	} else {
		cause = p.jobFailure(ctx, n.job, n.Name)
		status.Reason, status.Message = jobs.Failure(n.job)
	}
	p.showNode(n.Name, status)
	return failedOn(fmt.Sprintf("node %s upgrade failed: %s", n.Name, status.Message), cause), nil
}

func (p *Pass) recordNodes(ctx context.Context, nodes []*node) error {
	changed := len(nodes) != len(p.Record.Nodes) || slices.ContainsFunc(nodes, func(n *node) bool { return p.Record.Nodes[n.Name] != n.Progress })
	if !changed {
		return nil
	}
	return p.writeRecord(ctx, func(r *record.Record) {
		// A deleted node gives up its slot here.
		r.Nodes = nil
		for _, n := range nodes {
			r.SetNode(n.Name, n.Progress)
		}
	})
}

func (p *Pass) showProgress(n *node) {
	p.showState(n.Name, v1beta1.NodeImagePreloaded)
	switch {
	case n.Progress.Round > 0:
		p.showState(n.Name, v1beta1.NodePostDrained)
	case n.Progress.State != "" && !n.Progress.Interrupted:
		p.showState(n.Name, n.Progress.State)
	}
}

// ensureNodeJob creates the Job that the node's state calls for.
func (p *Pass) ensureNodeJob(ctx context.Context, n *node) (err error) {
	jobType, needed := nodestate.JobFor(n.Progress)
	switch {
	case !needed:
		return nil
	case n.job != nil:
		return p.unsuspend(ctx, n.job)
	}
	n.job, err = ensure(ctx, p, p.Cluster.Jobs, p.targetPods().NodeJob(jobType, n.object, n.Progress.Round, p.Record.Release.OS))
	return err
}
