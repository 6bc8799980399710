// Package restorevm keeps the list of the VMs that were stopped for a node's turn, and starts them again.
package restorevm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/vms"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const retryEvery = 2 * time.Second

// Steps start those of the node's listed VMs that their owners have not touched since. They have no
// limit, and end when KubeVirt has made each a VMI. The manager sees whether they run.
func Steps() []step.Step {
	return []step.Step{
		{Name: "wait-for-kubevirt-api", Run: waitForKubeVirt},
		{Name: "start-vms", Run: startListed},
	}
}

func waitForKubeVirt(ctx context.Context, job *step.Job) error {
	return job.Wait(ctx, step.Wait{
		Every: retryEvery,
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			if err := vms.Healthy(ctx, job.Client); err != nil {
				return []v1beta1.Blocker{{
					Reason:  "KubeVirtUnavailable",
					Object:  kube.Deployments.Ref(contract.HarvesterNamespace, "virt-api"),
					Message: "KubeVirt's API does not answer: " + err.Error(),
					Remedy:  "look at the pods of virt-api",
				}}, nil
			}
			return nil, nil
		},
	})
}

// restoration is one process's work on a node's VMs.
type restoration struct {
	job *step.Job

	mutex sync.Mutex
	// started says of each VM that has been listed whether it got a start.
	started map[string]bool
	// settled has the stops that need no more work.
	settled map[string]types.UID
	// refused has the VMs whose refusal has been announced.
	refused sets.Set[string]
}

func startListed(ctx context.Context, job *step.Job) error {
	r := &restoration{job: job, started: map[string]bool{}, settled: map[string]types.UID{}, refused: sets.New[string]()}
	err := job.Wait(ctx, step.Wait{
		On:    []step.Source{step.Object(kube.ConfigMaps, contract.HarvesterNamespace, record.Name)},
		Every: retryEvery,
		Check: r.startAll,
	})
	if err != nil {
		return err
	}
	started := 0
	for _, ok := range r.started {
		if ok {
			started++
		}
	}
	job.Announce(ctx, contract.RestoreEventSource, kube.Event{
		Reason: "RestoreVMCompleted",
		Message: fmt.Sprintf("Restored %d VMs for node %s during upgrade %s, success: %d, failed: %d",
			len(r.started), job.NodeName, job.PlanName, started, len(r.started)-started),
	})
	return nil
}

func (r *restoration) startAll(ctx context.Context) (blockers []v1beta1.Blocker, _ error) {
	listed, allowed, err := r.read(ctx)
	if err != nil {
		return nil, err
	}
	noted := map[string]string{}
	for _, vm := range listed {
		noted[vm.ID] = vm.Stop.Off
	}
	vms.LookAt(ctx, r.job.Client, listed, func(vm *vms.Stopped) {
		waitsFor := "it is " + cmp.Or(vm.Says, "not running")
		var refusal error
		switch {
		case vm.Fate == vms.Unknown:
			waitsFor = vm.Says
		case vm.Fate == vms.Off && !allowed:
			waitsFor = "its node's turn is not over, or the plan leaves it off"
		case vm.Fate == vms.Off && r.job.RecordOnly && vm.Stop.Off != noted[vm.ID]:
			// Without that note, a stop by its owner after our start would look like ours.
			waitsFor = "the manager has yet to note that it is off"
		case vm.Fate == vms.Off:
			if refusal = vms.Start(ctx, r.job.Client, vm.Ref().Namespace, vm.Ref().Name); refusal == nil {
				vm.Fate = vms.Requested
			} else {
				waitsFor = refusal.Error()
			}
		}

		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.started[vm.ID] = vm.Fate == vms.Requested || vm.Fate == vms.Starting || vm.Fate == vms.Running
		if apierrors.IsBadRequest(refusal) || apierrors.IsInvalid(refusal) {
			r.announceRefusal(ctx, vm.ID, refusal)
		}
		if vm.Fate != vms.Unknown && !vm.Fate.AwaitsStart() {
			r.settled[vm.ID] = vm.Stop.Instance
			return
		}
		blockers = append(blockers, v1beta1.Blocker{Reason: "VMNotStarted", Object: vm.Ref(), Message: waitsFor, Remedy: "remove the cause, or start the VM yourself"})
	})
	return blockers, nil
}

func (r *restoration) announceRefusal(ctx context.Context, vm string, refusal error) {
	if r.refused.Has(vm) {
		return
	}
	r.refused.Insert(vm)
	r.job.Announce(ctx, contract.RestoreEventSource, kube.Event{
		Warning: true,
		Reason:  "RestoreVMFailed",
		Message: fmt.Sprintf("Failed to restore VM %s for node %s during upgrade %s: %v", vm, r.job.NodeName, r.job.PlanName, refusal),
	})
}

// read gives the node's VMs that may need work, and whether they may be started now.
func (r *restoration) read(ctx context.Context) (listed []vms.Stopped, allowed bool, _ error) {
	job := r.job
	add := func(id string, stop record.Stop) {
		if instance, settled := r.settled[id]; !settled || instance != stop.Instance {
			listed = append(listed, vms.Stopped{ID: id, Node: job.NodeName, Stop: stop})
		}
	}

	current, err := job.Record(ctx)
	if errors.Is(err, record.ErrNotHeld) {
		if job.RecordOnly {
			return nil, false, nil
		}
		// A manager that does not wait for the VMs may have ended the upgrade already.
		list, err := kube.ConfigMaps.In(job.Client, contract.HarvesterNamespace).Find(ctx, contract.RestoreListName(job.PlanName))
		if list != nil {
			for _, id := range entries(list.Data[job.NodeName], nil) {
				add(id, record.Stop{})
			}
		}
		return listed, true, err
	}
	if err != nil {
		return nil, false, err
	}
	plan, err := job.Plan(ctx)
	if err != nil {
		return nil, false, err
	}
	for _, id := range current.StoppedVMs[job.NodeName] {
		add(id, current.Stops[id])
	}
	return listed, vms.AtRest(current.Nodes[job.NodeName]) && !vms.LeftOff(current, plan), nil
}
