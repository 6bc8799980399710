package upgrade

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

// Interrupt fails a plan that the operator has aborted or deleted, once its Jobs have stopped.
func (p *Pass) Interrupt(ctx context.Context) (Outcome, error) {
	if outcome, err := p.stopJobs(ctx, p.asHolder()); err != nil || !outcome.Done() {
		return outcome, err
	}
	if p.Plan.DeletionTimestamp != nil {
		return failed("the plan was deleted"), nil
	}
	return failed("the plan was aborted"), nil
}

func (p *Pass) asHolder() record.Holder { return record.Holder{Name: p.Plan.Name, UID: p.Plan.UID} }

// WindDown follows a failure (safety rule 8). It stops the work and starts the stopped VMs. Then it
// undoes everything, unless the cluster is between releases; its outcome then names what is held for the next plan.
func (p *Pass) WindDown(ctx context.Context) (Outcome, error) {
	holder := p.Record.HeldBy(p.Plan)
	if holder && p.reached(v1beta1.PhaseClusterUpgrading) {
		if err := p.finishStep(ctx, record.StepCommitted); err != nil {
			return Outcome{}, err
		}
	}
	if outcome, err := p.stopJobs(ctx, p.asHolder()); err != nil || !outcome.Done() {
		return outcome, err
	}
	if !holder {
		return done(), p.deleteHostPlans(ctx, func(plan metav1.Object) bool { return ownedBy(plan, p.Plan) })
	}
	// A Job may have listed one more VM on its way out.
	p.confirmed = false
	if err := p.confirm(ctx); err != nil {
		return Outcome{}, err
	}

	if outcome, err := p.interruptNodes(ctx); err != nil || !outcome.Done() {
		return outcome, err
	}
	due, blockers, err := p.restoreVMs(ctx)
	if err != nil {
		return Outcome{}, err
	}
	if p.Record.HalfUpgraded() {
		// The next plan takes over the VMs that do not come up, and some need it to finish their node.
		const restartLimit = 5 * time.Minute
		if slices.ContainsFunc(due, func(vm vms.Stopped) bool { return !vm.Unschedulable() }) && !p.lasted("the VMs' restart", p.atMost(restartLimit)) {
			return waiting(blockers...), nil
		}
		return p.hold(ctx)
	}
	if p.owesVMs() {
		outcome, err := p.putBack(ctx)
		return waiting(append(blockers, outcome.Blockers...)...), err
	}
	return p.undo(ctx)
}

// interruptNodes notes that nobody is at work on the nodes in mid-turn, which lets their VMs start.
func (p *Pass) interruptNodes(ctx context.Context) (Outcome, error) {
	// Elsewhere the cordon keeps VMs off a node that is about to reboot.
	if p.Record.SingleNode != "" && !vms.AtRest(p.Record.Nodes[p.Record.SingleNode]) {
		for _, n := range p.observeNodes() {
			if n.rebootArmed() && !p.rebootOverdue(n, 1) {
				return waiting(p.rebootBlocker(n)), nil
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

// hold leaves a half-upgraded cluster to the next plan.
func (p *Pass) hold(ctx context.Context) (Outcome, error) {
	// The plan may be deleted, and its word on stopping VMs must outlive it.
	if err := p.writeRecord(ctx, func(r *record.Record) { r.RestoreVM = p.Plan.Spec.RestoreVM }); err != nil {
		return Outcome{}, err
	}
	held := p.held()
	p.warnOfVMsLeftOff()
	if p.Plan.DeletionTimestamp != nil {
		// The status is about to go with the plan.
		p.Warn(reasons.HeldForResume, "The cluster is between releases. Remedy: "+held[0].Remedy)
	}
	return Outcome{Blockers: held}, p.deleteHostPlans(ctx, p.ofThisUpgrade)
}

func (p *Pass) held() []v1beta1.Blocker {
	target := cmp.Or(p.Record.Release, &v1beta1.ReleaseMetadata{Harvester: "the same release"}).Harvester
	var held []v1beta1.Blocker
	add := func(object v1beta1.ObjectReference, message string) {
		held = append(held, v1beta1.Blocker{
			Reason: reasons.HeldForResume, Object: object, Message: message,
			Remedy: "create a new plan to " + target + ", which finishes the upgrade",
		})
	}
	add(kube.ConfigMaps.Ref(contract.HarvesterNamespace, record.Name), "the record of the unfinished upgrade")
	add(foreign.Images.Ref(contract.HarvesterNamespace, p.Record.Image), "the ISO")
	add(kube.Deployments.Ref(contract.HarvesterNamespace, p.Record.Repo), "the repo")
	if p.Record.Steps[record.StepManifestsTouched] {
		add(v1beta1.ObjectReference{Kind: kube.Nodes.Kind}, "the file that keeps RKE2 from upgrading Multus, on the management nodes")
	}
	for _, name := range slices.Sorted(maps.Keys(p.Record.Saved)) {
		saved := p.Record.Saved[name]
		add(saved.Ref(), strings.Join(saved.Path, ".")+" has not been put back")
	}
	return held
}
