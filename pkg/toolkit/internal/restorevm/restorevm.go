// Package restorevm keeps the list of the VMs that were stopped for a node's turn, and starts them again.
package restorevm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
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
					Reason:  reasons.KubeVirtUnavailable,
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
	vms map[string]*attempt
}

// attempt is what has been done about one stop of a VM.
type attempt struct {
	stop record.Stop
	// settled is set once the VM needs no more work, and started if it has been started.
	settled, started bool
	// asked is when KubeVirt was last asked to start it.
	asked   time.Time
	refused bool
	// waitsFor is empty if nothing is left to wait for just now.
	waitsFor string
}

// permission is what the record and the plan allow.
type permission struct {
	start bool
	// awaitsNote is set while a manager notes when each VM went off. Without that note, a stop by its
	// owner after our start would look like ours.
	awaitsNote bool
}

func startListed(ctx context.Context, job *step.Job) error {
	r := &restoration{job: job, vms: map[string]*attempt{}}
	err := job.Wait(ctx, step.Wait{
		On:    []kube.Source{kube.WatchOne(kube.ConfigMaps, contract.HarvesterNamespace, record.Name)},
		Every: retryEvery,
		Check: r.startAll,
	})
	if err != nil {
		return err
	}
	started := 0
	for _, a := range r.vms {
		if a.started {
			started++
		}
	}
	job.Announce(ctx, contract.RestoreEventSource, kube.Event{
		Reason: "RestoreVMCompleted",
		Message: fmt.Sprintf("Restored %d VMs for node %s during upgrade %s, success: %d, failed: %d",
			len(r.vms), job.NodeName, job.PlanName, started, len(r.vms)-started),
	})
	return nil
}

func (r *restoration) startAll(ctx context.Context) (blockers []v1beta1.Blocker, _ error) {
	stops, allowed, err := r.read(ctx)
	if err != nil {
		return nil, err
	}
	var open []vms.Stopped
	for _, id := range slices.Sorted(maps.Keys(stops)) {
		if a := r.vms[id]; a == nil || a.stop.Instance != stops[id].Instance {
			r.vms[id] = &attempt{}
		}
		r.vms[id].stop = stops[id]
		if !r.vms[id].settled {
			open = append(open, vms.Stopped{ID: id, Node: r.job.NodeName, Stop: stops[id]})
		}
	}

	// Each VM is started right after its own look, which leaves its owner the least time to come between.
	vms.LookAt(ctx, r.job.Client, open, func(vm *vms.Stopped) { r.start(ctx, vm, allowed) })
	for _, vm := range open {
		if why := r.vms[vm.ID].waitsFor; why != "" {
			blockers = append(blockers, v1beta1.Blocker{Reason: reasons.VMNotStarted, Object: vm.Ref(), Message: why, Remedy: "remove the cause, or start the VM yourself"})
		}
	}
	return blockers, nil
}

func (r *restoration) start(ctx context.Context, vm *vms.Stopped, allowed permission) {
	// Harvester halts a VM again each time that its quota has no room.
	const quotaRetryDelay = 30 * time.Second
	a := r.vms[vm.ID]
	a.waitsFor = cmp.Or(vm.Says, "it is not running")
	a.started = vm.Fate == vms.Requested || vm.Fate == vms.Starting || vm.Fate == vms.Running

	switch {
	case vm.Fate == vms.Unknown, vm.Fate == vms.Stopping, vm.Fate == vms.Requested:
	case !vm.Fate.AwaitsStart():
		// One that is still up may yet be stopped.
		a.waitsFor, a.settled = "", vm.Fate != vms.StillUp
	case !allowed.start:
		a.waitsFor = "its node's turn is not over, or the plan leaves it off"
	case allowed.awaitsNote && vm.Stop.Off != a.stop.Off:
		a.waitsFor = "the manager has yet to note that it is off"
	case vm.Fate == vms.OverQuota && time.Since(a.asked) < quotaRetryDelay:
	default:
		a.asked = time.Now()
		err := vms.Start(ctx, r.job.Client, vm.Ref().Namespace, vm.Ref().Name)
		a.started = err == nil
		if err != nil {
			a.waitsFor = err.Error()
		}
		if !a.refused && (apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)) {
			a.refused = true
			r.job.Announce(ctx, contract.RestoreEventSource, kube.Event{
				Warning: true,
				Reason:  "RestoreVMFailed",
				Message: fmt.Sprintf("Failed to restore VM %s for node %s during upgrade %s: %v", vm.ID, r.job.NodeName, r.job.PlanName, err),
			})
		}
	}
}

// read returns the node's listed VMs.
func (r *restoration) read(ctx context.Context) (map[string]record.Stop, permission, error) {
	job, stops := r.job, map[string]record.Stop{}
	current, err := job.Record(ctx)
	if errors.Is(err, record.ErrNotHeld) {
		// The record is kept until every stopped VM runs, so nothing is left for this Job.
		return nil, permission{}, nil
	}
	if err != nil {
		return nil, permission{}, err
	}
	plan, err := job.Plan(ctx)
	if err != nil {
		return nil, permission{}, err
	}
	for _, id := range current.StoppedVMs[job.NodeName] {
		stops[id] = current.Stops[id]
	}
	return stops, permission{
		start:      vms.AtRest(current.Nodes[job.NodeName]) && !vms.LeftOff(current, plan),
		awaitsNote: !meta.IsStatusConditionFalse(plan.Status.Conditions, v1beta1.ConditionAvailable),
	}, nil
}
