package upgrade

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/explain"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

// Abort fails a plan that the operator has aborted or deleted, once its Jobs have stopped.
func (p *Pass) Abort(ctx context.Context) (Outcome, error) {
	if outcome, err := stopJobs(ctx, p, p.asHolder()); err != nil || !outcome.Done() {
		return outcome, err
	}
	if p.Plan.DeletionTimestamp != nil {
		return failed("the plan was deleted"), nil
	}
	return failed("the plan was aborted"), nil
}

func (p *Pass) asHolder() record.Holder { return record.Holder{Name: p.Plan.Name, UID: p.Plan.UID} }

// WindDown follows a failure (safety rule 8). It stops the work and starts the stopped VMs. Then it
// undoes everything, unless the cluster is between releases; its outcome then names what is kept for the next plan.
func (p *Pass) WindDown(ctx context.Context) (Outcome, error) {
	holder := p.Record.HeldBy(p.Plan)
	if holder && p.reached(v1beta1.PhaseClusterUpgrading) {
		if err := p.finishStep(ctx, record.StepCommitted); err != nil {
			return Outcome{}, err
		}
	}
	if outcome, err := stopJobs(ctx, p, p.asHolder()); err != nil || !outcome.Done() {
		return outcome, err
	}
	if !holder {
		if p.Record == nil && p.reached(v1beta1.PhaseNodeUpgrading) && rancher.PausedByUpgrade(p.Cluster.ControlPlane()) {
			p.Warn("UndoFailed", explain.PauseCost+". Once the drain hooks are removed, end that: "+explain.RestoreCommand(savedPause))
		}
		return done(), deleteSUCPlans(ctx, p, func(plan metav1.Object) bool { return decide.OwnedBy(plan, p.Plan.UID) })
	}
	// A Job may have listed one more VM on its way out.
	p.confirmed = false
	if err := p.confirm(ctx); err != nil {
		return Outcome{}, err
	}

	if outcome, err := interruptNodes(ctx, p); err != nil || !outcome.Done() {
		return outcome, err
	}
	due, blockers, err := restoreVMs(ctx, p)
	if err != nil {
		return Outcome{}, err
	}
	switch decide.AfterFailure(p.Plan, p.Record, due, p.Timers, p.atMost(decide.RestartLimit)) {
	case decide.AwaitVMs:
		return waiting(blockers...), nil
	case decide.KeepForResume:
		return keepForResume(ctx, p)
	case decide.PutBack:
		outcome, err := putBack(ctx, p)
		return waiting(append(blockers, outcome.Blockers...)...), err
	}
	return undo(ctx, p)
}

// interruptNodes notes that nobody is at work on the nodes in mid-turn, which lets their VMs start.
func interruptNodes(ctx context.Context, p *Pass) (Outcome, error) {
	// Elsewhere the cordon keeps VMs off a node that is about to reboot.
	if p.Record.SingleNode != "" && !vms.AtRest(p.Record.Nodes[p.Record.SingleNode]) {
		for _, n := range observeNodes(p) {
			if n.RebootArmed() && !n.RebootOverdue(p.Timers, p.atMost(decide.RebootLimit)) {
				return waiting(p.explain().Reboot(n)), nil
			}
		}
	}
	return done(), p.writeRecord(ctx, func(r *record.Record) {
		for name, progress := range r.Nodes {
			progress.Interrupted = nodestate.InFlight(progress)
			r.SetNode(name, progress)
		}
	})
}

// keepForResume leaves a half-upgraded cluster to the next plan.
func keepForResume(ctx context.Context, p *Pass) (Outcome, error) {
	// The plan may be deleted, and its word on stopping VMs must outlive it.
	if err := p.writeRecord(ctx, func(r *record.Record) { r.RestoreVM = p.Plan.Spec.RestoreVM }); err != nil {
		return Outcome{}, err
	}
	// The status is final, so it must not rest on a cache.
	plane, err := controlPlanes(p).Find(ctx, foreign.LocalCluster)
	if err != nil {
		return Outcome{}, err
	}
	paused := rancher.PausedByUpgrade(plane)
	kept := p.explain().KeptForResume(paused)
	warnOfVMsLeftOff(p)
	if p.Plan.DeletionTimestamp != nil {
		// The status is about to go with the plan.
		p.Warn(reasons.HeldForResume, "The cluster is between releases. Remedy: "+kept[0].Remedy)
		if paused {
			p.Warn(reasons.HeldForResume, explain.PauseCost)
		}
	}
	return Outcome{Blockers: kept}, deleteSUCPlans(ctx, p, p.ofThisUpgrade)
}
