package upgrade

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/explain"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

// vmPace spaces the looks at the stopped VMs, which are too few to be worth a cache of all VMs.
var vmPace = timers.Pace{Growth: 0.25, Shortest: 200 * time.Millisecond, Longest: 15 * time.Second}

// restoreVMs strikes off the VMs that are no longer owed, and has Jobs start those whose node is at
// rest. It gives the VMs that should run by now, and what they wait for.
func restoreVMs(ctx context.Context, p *Pass) (due []vms.Stopped, blockers []v1beta1.Blocker, _ error) {
	if err := releaseVMs(ctx, p); err != nil {
		return nil, nil, err
	}
	listed, err := reviewVMs(ctx, p)
	if err != nil {
		return nil, nil, err
	}
	showStoppedVMs(p)

	var jobBlockers []v1beta1.Blocker
	jobStatus := map[string]jobs.Status{}
	for _, vm := range listed {
		if !mayStartVMs(p, vm.Node) {
			continue
		}
		if _, seen := jobStatus[vm.Stop.Job]; !seen && vm.Fate.AwaitsStart() {
			// Our own toolkit, as the ISO's may be one that starts whatever was ever listed.
			job, err := ensure(ctx, p, p.Cluster.Jobs, p.ownPods().RestoreJob(vm.Stop.Job, vm.Node))
			if err != nil {
				return nil, nil, err
			}
			if jobStatus[job.Name] = jobs.StatusOf(job); jobStatus[job.Name] == jobs.Active {
				jobBlockers = append(jobBlockers, p.explain().Job(job, vm.Node)...)
			}
		}
		due, blockers = append(due, vm), append(blockers, p.explain().VMNotRunning(vm, jobStatus[vm.Stop.Job]))
	}
	return due, append(explain.FirstFew(blockers), jobBlockers...), nil
}

func mayStartVMs(p *Pass, node string) bool {
	return decide.OwesVMs(p.Plan, p.Record) && vms.AtRest(p.Record.Nodes[node]) && BuiltInUpgrades(p.Cluster.Upgrades.List()) == nil
}

// reviewVMs brings the record's list up to date, and gives the VMs that are left on it.
func reviewVMs(ctx context.Context, p *Pass) (left []vms.Stopped, _ error) {
	var struck []vms.Stopped
	for _, vm := range lookAtVMs(ctx, p) {
		if _, known := p.Record.Stops[vm.ID]; !known {
			vm = inferStop(p, vm)
		}
		if decide.StrikeOff(vm, p.Record.Nodes[vm.Node]) {
			struck = append(struck, vm)
		} else {
			left = append(left, vm)
		}
	}
	assignRestoreJobs(p, left)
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
	p.StruckOff = append(p.StruckOff, struck...)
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
func lookAtVMs(ctx context.Context, p *Pass) []vms.Stopped {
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

	// A change gives another key, whose first look is at once.
	return timers.Poll(p.Timers, fmt.Sprint("the stopped VMs", listed, atRest), vmPace, func() ([]vms.Stopped, error) {
		vms.LookAt(ctx, p.Cluster.Client, listed, nil)
		return listed, nil
	})
}

// inferStop fills in a stop for which the record has only the VM's name.
func inferStop(p *Pass, vm vms.Stopped) vms.Stopped {
	progress := p.Record.Nodes[vm.Node]
	if job := nodeJob(p, contract.RestoreVM, vm.Node, progress.Round); jobs.StatusOf(job) == jobs.Active {
		vm.Stop.Job = job.Name
	}
	return decide.InferStop(vm, progress, p.Cluster.Nodes.Get("", vm.Node), p.Timers.Now())
}

// assignRestoreJobs names a new Job, for each node, for the VMs that need one. A node may need several in one plan.
func assignRestoreJobs(p *Pass, listed []vms.Stopped) {
	fresh := map[string]string{}
	for i, vm := range listed {
		if vm.Stop.Job != "" || !vm.Fate.AwaitsStart() || !mayStartVMs(p, vm.Node) {
			continue
		}
		for round := 0; fresh[vm.Node] == ""; round++ {
			if nodeJob(p, contract.RestoreVM, vm.Node, round) == nil {
				fresh[vm.Node] = contract.NodeJobName(p.Plan.Name, contract.RestoreVM, vm.Node, round)
			}
		}
		listed[i].Stop.Job = fresh[vm.Node]
	}
}

// releaseVMs obeys the operator's annotation once, so that it cannot release a VM that is stopped again later.
func releaseVMs(ctx context.Context, p *Pass) error {
	if _, asked := p.Plan.Annotations[contract.ReleaseVMsAnnotation]; !asked {
		return nil
	}
	listed := slices.Concat(slices.Collect(maps.Values(p.Record.StoppedVMs))...)
	named, stops := contract.ReleasedVMs(p.Plan), p.Record.Stops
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
			p.StruckOff = append(p.StruckOff, vms.Stopped{ID: id, Stop: stops[id]})
			p.tell("VMReleased", fmt.Sprintf("VM %s is not started again: the operator has released it", id))
		} else {
			p.Warn("InvalidAnnotation", fmt.Sprintf("Annotation %s names %q, which is not the namespace/name of a VM in status.stoppedVMs", contract.ReleaseVMsAnnotation, id))
		}
	}
	return p.EditPlan(ctx, func(plan *v1beta1.UpgradePlan) { delete(plan.Annotations, contract.ReleaseVMsAnnotation) })
}
