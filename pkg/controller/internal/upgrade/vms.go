package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

// vmLook is the last look at the stopped VMs, which are too few to be worth a cache of all VMs.
type vmLook struct {
	// of describes the list that was looked at, which has been the same since began.
	of            string
	began, looked time.Time
	seen          []vms.Stopped
}

// owesVMs reports whether a VM that the upgrade stopped has yet to run again (safety rule 10).
func (p *Pass) owesVMs() bool { return len(p.Record.StoppedVMs) > 0 && !vms.LeftOff(p.Record, p.Plan) }

// restoreVMs strikes off the VMs that are no longer owed, and has Jobs start those whose node is at
// rest. It gives the VMs that should run by now, and what they wait for.
func (p *Pass) restoreVMs(ctx context.Context) (due []vms.Stopped, blockers []v1beta1.Blocker, _ error) {
	if err := p.releaseVMs(ctx); err != nil {
		return nil, nil, err
	}
	listed, err := p.reviewVMs(ctx)
	if err != nil {
		return nil, nil, err
	}
	p.showStoppedVMs()

	var jobBlockers []v1beta1.Blocker
	jobStatus := map[string]jobs.Status{}
	for _, vm := range listed {
		if !p.mayStart(vm.Node) {
			continue
		}
		if _, seen := jobStatus[vm.Stop.Job]; !seen && vm.Fate.AwaitsStart() {
			// Our own toolkit, as the ISO's may be one that starts whatever was ever listed.
			job, err := ensure(ctx, p, p.Cluster.Jobs, p.ownPods().RestoreJob(vm.Stop.Job, vm.Node))
			if err != nil {
				return nil, nil, err
			}
			if jobStatus[job.Name] = jobs.StatusOf(job); jobStatus[job.Name] == jobs.Active {
				jobBlockers = append(jobBlockers, p.jobBlockers(job, vm.Node)...)
			}
		}
		due, blockers = append(due, vm), append(blockers, p.notRunning(vm, jobStatus[vm.Stop.Job]))
	}
	return due, append(firstFew(blockers), jobBlockers...), nil
}

func (p *Pass) mayStart(node string) bool {
	return p.owesVMs() && vms.AtRest(p.Record.Nodes[node]) && BuiltInUpgrades(p.Cluster.Upgrades.List()) == nil
}

// reviewVMs brings the record's list up to date, and gives the VMs that are left on it.
func (p *Pass) reviewVMs(ctx context.Context) (left []vms.Stopped, _ error) {
	var struck []vms.Stopped
	for _, vm := range p.lookAtVMs(ctx) {
		if _, known := p.Record.Stops[vm.ID]; !known {
			p.completeStop(&vm)
		}
		// A VM that is still up on a node in mid-turn is about to be stopped.
		if vm.Fate == vms.Running || vm.Fate == vms.TakenOver || vm.Fate == vms.Gone || vm.Fate == vms.StillUp && vms.AtRest(p.Record.Nodes[vm.Node]) {
			struck = append(struck, vm)
		} else {
			left = append(left, vm)
		}
	}
	p.assignRestoreJobs(left)
	if struck == nil && !slices.ContainsFunc(left, func(vm vms.Stopped) bool { return vm.Stop != p.Record.Stops[vm.ID] }) {
		return left, nil
	}

	err := p.writeRecord(ctx, func(r *record.Record) {
		for _, vm := range left {
			r.SetStop(vm.ID, vm.Stop)
		}
		for _, vm := range struck {
			r.StrikeOff(vm.ID)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, vm := range struck {
		switch vm.Fate {
		case vms.TakenOver:
			p.tell("VMLeftToOwner", fmt.Sprintf("VM %s is not started again: it has been stopped since the upgrade stopped it", vm.ID))
		case vms.Gone:
			p.tell("VMLeftToOwner", fmt.Sprintf("VM %s is not started again: the one that the upgrade stopped has been deleted", vm.ID))
		}
	}
	return left, nil
}

// lookAtVMs reads the listed VMs whenever the list or their nodes have changed, and else less and less often.
func (p *Pass) lookAtVMs(ctx context.Context) []vms.Stopped {
	const soonest, latest = 200 * time.Millisecond, 15 * time.Second
	var listed []vms.Stopped
	var atRest []bool
	for _, node := range slices.Sorted(maps.Keys(p.Record.StoppedVMs)) {
		atRest = append(atRest, vms.AtRest(p.Record.Nodes[node]))
		for _, id := range p.Record.StoppedVMs[node] {
			listed = append(listed, vms.Stopped{ID: id, Node: node, Stop: p.Record.Stops[id]})
		}
	}
	if listed == nil {
		return nil
	}

	last := &p.Scratch.stoppedVMs
	if of := fmt.Sprint(listed, atRest); of != last.of {
		*last = vmLook{of: of, began: time.Now()}
	}
	rest := func() time.Duration {
		return min(max(soonest, last.looked.Sub(last.began)/4), latest) - time.Since(last.looked)
	}
	if rest() <= 0 {
		vms.LookAt(ctx, p.Cluster.Client, listed, nil)
		last.seen, last.looked = listed, time.Now()
	}
	p.recheckIn(rest())
	return last.seen
}

// completeStop works out what it can of a stop that the record has only a name for. Whoever wrote
// that struck nothing off, so the VM may have run again since its node came back.
func (p *Pass) completeStop(vm *vms.Stopped) {
	vm.Stop.Since = metav1.Now().Rfc3339Copy()
	off, err := time.Parse(time.RFC3339, vm.Stop.Off)
	if err == nil {
		vm.Stop.Since = metav1.NewTime(off)
	}
	progress, node := p.Record.Nodes[vm.Node], p.Cluster.Nodes.Get("", vm.Node)
	if job := p.nodeJob(contract.RestoreVM, vm.Node, progress.Round); jobs.StatusOf(job) == jobs.Active {
		vm.Stop.Job = job.Name
	}
	switch {
	// A later round has no reboot to date the stop by, and the VM then counts as owed.
	case node == nil || !nodestate.Done(progress) || progress.Round > 0:
	case vm.Fate == vms.Starting:
		vm.Stop.Off = record.RanSince
	case vm.Fate == vms.Off && !off.Before(foreign.ReadyCondition(node).LastTransitionTime.Time):
		vm.Fate = vms.TakenOver
	}
}

// assignRestoreJobs names a new Job, for each node, for the VMs that need one. A node may need several in one plan.
func (p *Pass) assignRestoreJobs(listed []vms.Stopped) {
	fresh := map[string]string{}
	for i, vm := range listed {
		if vm.Stop.Job != "" || !vm.Fate.AwaitsStart() || !p.mayStart(vm.Node) {
			continue
		}
		for round := 0; fresh[vm.Node] == ""; round++ {
			if p.nodeJob(contract.RestoreVM, vm.Node, round) == nil {
				fresh[vm.Node] = contract.NodeJobName(p.Plan.Name, contract.RestoreVM, vm.Node, round)
			}
		}
		listed[i].Stop.Job = fresh[vm.Node]
	}
}

// notRunning says why a VM that should run by now does not.
func (p *Pass) notRunning(vm vms.Stopped, job jobs.Status) v1beta1.Blocker {
	ref := vm.Ref()
	blocker := v1beta1.Blocker{
		Reason: reasons.VMNotRunning, Object: ref, Node: vm.Node,
		Message: "the upgrade stopped the VM, and it is " + cmp.Or(vm.Says, "not running"),
		Remedy:  fmt.Sprintf("remove what keeps it from running: kubectl describe vm,vmi -n %s %s", ref.Namespace, ref.Name),
	}
	switch {
	case vm.Fate == vms.Unknown:
		blocker.Message = "the upgrade stopped the VM, and cannot read it: " + vm.Says
	case vm.Fate == vms.OverQuota:
		blocker.Message, blocker.Remedy = "the upgrade stopped the VM, and Harvester has halted it: "+vm.Says, "make room in the quota, and start the VM"
	case vm.Fate == vms.Off && job == jobs.Active:
		blocker.Remedy = "see what Job " + vm.Stop.Job + " waits for, or start the VM yourself"
	case vm.Fate == vms.Off:
		blocker.Remedy = fmt.Sprintf("start the VM yourself, or have its Job run again: kubectl delete job -n %s %s", contract.HarvesterNamespace, vm.Stop.Job)
	}
	blocker.Remedy += fmt.Sprintf("; or go on without it: kubectl annotate upgradeplans %s --overwrite %s=%s", p.Plan.Name, contract.ReleaseVMsAnnotation, vm.ID)
	return blocker
}

// releaseVMs obeys the operator's annotation once, so that it cannot release a VM that is stopped again later.
func (p *Pass) releaseVMs(ctx context.Context) error {
	if _, asked := p.Plan.Annotations[contract.ReleaseVMsAnnotation]; !asked {
		return nil
	}
	listed := slices.Concat(slices.Collect(maps.Values(p.Record.StoppedVMs))...)
	named := contract.ReleasedVMs(p.Plan)
	err := p.writeRecord(ctx, func(r *record.Record) {
		for id := range named {
			r.StrikeOff(id)
		}
	})
	if err != nil {
		return err
	}
	for id := range named {
		if slices.Contains(listed, id) {
			p.tell("VMReleased", fmt.Sprintf("VM %s is not started again: the operator has released it", id))
		} else {
			p.Warn("InvalidAnnotation", fmt.Sprintf("Annotation %s names %q, which is not the namespace/name of a VM in status.stoppedVMs", contract.ReleaseVMsAnnotation, id))
		}
	}
	return p.EditPlan(ctx, func(plan *v1beta1.UpgradePlan) { delete(plan.Annotations, contract.ReleaseVMsAnnotation) })
}
