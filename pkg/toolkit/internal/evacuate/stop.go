package evacuate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/restorevm"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// builtInUpgradeLabel marks a VM that served Harvester's built-in upgrade.
const builtInUpgradeLabel = "harvesterhci.io/upgrade"

// evacuation is one process's work on a node's VMs. All that a rerun needs is in the cluster.
type evacuation struct {
	mediaPins bool
	// migrates is false where there is no other node.
	migrates bool
	// begun is set once the node's disruption is under way. A pause or the window no longer holds it then.
	begun bool
	// awaitsPods is set before a reboot, which the host calls off for a launcher pod that has yet to end.
	awaitsPods bool
	// waited is set once the node has been seen with a VM.
	waited  bool
	targets *vms.Targets
	tries   map[types.UID]*try
	// asked has the VMIs whose stop KubeVirt has accepted, and refusals its answer for the others.
	asked    sets.Set[types.UID]
	refusals map[types.UID]error
}

func newEvacuation(mediaPins, migrates bool) *evacuation {
	return &evacuation{
		mediaPins: mediaPins, migrates: migrates, targets: vms.NewTargets(), tries: map[types.UID]*try{},
		asked: sets.New[types.UID](), refusals: map[types.UID]error{},
	}
}

// view is the node's VMs, and the plan as it was after they were read.
type view struct {
	cluster vms.Cluster
	here    []vms.Verdict
	plan    *v1beta1.UpgradePlan
	record  *record.Record
	// consent is set if the operator allows stopping VMs.
	consent bool
	// blockers are the abort, pause or window that forbid touching any VM.
	blockers []v1beta1.Blocker
}

func (e *evacuation) look(ctx context.Context, job *step.Job) (view, error) {
	cluster, err := vms.ReadNode(ctx, job.Client, job.NodeName, e.mediaPins)
	if err != nil {
		return view{}, err
	}
	rec, err := job.Record(ctx)
	if err != nil {
		return view{}, err
	}
	plan, err := job.Plan(ctx)
	if err != nil {
		return view{}, err
	}
	// Holding a node whose VMs an earlier pod has stopped would keep them off.
	here := cluster.Placement().On(job.NodeName)
	e.begun = e.begun || slices.ContainsFunc(rec.StoppedVMs[job.NodeName], func(id string) bool {
		return !slices.ContainsFunc(here, func(vm vms.Verdict) bool { return vm.Name() == id && !e.stopping(vm) })
	})
	return view{
		cluster: cluster, here: here, plan: plan, record: rec,
		consent: ptr.Deref(plan.Spec.RestoreVM, false) || rec.HadOneVMHost(), blockers: e.operatorBlockers(plan, job.NodeName),
	}, nil
}

func (e *evacuation) operatorBlockers(plan *v1beta1.UpgradePlan, node string) []v1beta1.Blocker {
	blockers := step.CalledOff(plan)
	if blockers == nil && !e.begun {
		blockers, _ = upgradeplan.Holds(plan, node, time.Now())
	}
	return blockers
}

// stopping reports whether the VM is on its way down, at our request or at its owner's.
func (e *evacuation) stopping(vm vms.Verdict) bool {
	return e.asked.Has(vm.VMI.UID) || vm.VMI.DeletionTimestamp != nil || vm.VM != nil && vm.VM.Halted()
}

// cannotBeEmptied reports whether a VM can neither move nor be stopped. The others then keep running.
func (e *evacuation) cannotBeEmptied(v view) bool {
	return slices.ContainsFunc(v.here, func(vm vms.Verdict) bool {
		return vm.Lasting() && !vm.Stoppable() && !vm.WorthTrying() && !e.stopping(vm)
	})
}

// due lists the VMs to stop now. One that its owner is moving by hand may yet get away.
func (e *evacuation) due(v view) []vms.Verdict {
	if !v.consent || e.cannotBeEmptied(v) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(v.here), func(vm vms.Verdict) bool {
		return !vm.Stoppable() || e.stopping(vm) || vm.Migrating() && vm.Migration.Status.Phase == "Running"
	})
}

// stopPinned stops the VMs that can never move. A refused stop is left to waitUntilEmpty, so that
// it does not keep the other VMs from migrating.
func (e *evacuation) stopPinned(ctx context.Context, job *step.Job) error {
	v, err := e.look(ctx, job)
	if err != nil || v.blockers != nil {
		return err
	}
	return e.stop(ctx, job, v.plan, e.due(v))
}

func (e *evacuation) stop(ctx context.Context, job *step.Job, plan *v1beta1.UpgradePlan, due []vms.Verdict) error {
	first, err := recordStops(ctx, job, plan, due)
	if err != nil {
		return err
	}
	announce := func(reason, format string, args ...any) {
		job.Announce(ctx, contract.DetectorEventSource, kube.Event{Reason: reason, Message: fmt.Sprintf(format, args...)})
	}
	failed := 0
	for i, vm := range due {
		// Stopping hundreds of VMs takes long enough for an abort to come in between.
		plan, err := job.Plan(ctx)
		if err != nil {
			return err
		}
		if e.operatorBlockers(plan, job.NodeName) != nil {
			return job.UpdateRecord(ctx, func(r *record.Record) {
				for _, spared := range due[i:] {
					r.StrikeOff(spared.Name())
				}
			})
		}
		e.begun = true
		job.Log.Infof("Stopping VM %s: %s", vm.Name(), vm.Why())
		err = vms.Stop(ctx, job.Client, vm.VMI.Namespace, vm.VMI.Name)
		if err == nil {
			e.asked.Insert(vm.VMI.UID)
			continue
		}
		failed++
		if e.refusals[vm.VMI.UID] == nil {
			announce("VMShutdownFailed", "Shutdown failed for VM %s on node %s, error: %v", vm.Name(), job.NodeName, err)
		}
		e.refusals[vm.VMI.UID] = err
	}
	if first || len(due) > 0 {
		announce("VMShutdownCompleted", "Shutdown completed for %d VM(s) on node %s, success: %d, failed: %d",
			len(due), job.NodeName, len(due)-failed, failed)
	}
	return nil
}

// recordStops puts the VMs in the record and on the plan's list, and reports whether this is the
// node's first entry there. Those that must not be started again go in a note of the record only.
func recordStops(ctx context.Context, job *step.Job, plan *v1beta1.UpgradePlan, due []vms.Verdict) (first bool, err error) {
	now := metav1.Now()
	current, err := job.Records.Update(ctx, job.PlanUID, func(r *record.Record) {
		for _, vm := range due {
			if note := record.LeftOffNote + job.NodeName; vm.VMI.Labels[builtInUpgradeLabel] != "" {
				r.Note(note, strings.Join(sets.List(sets.New(strings.Fields(r.Notes[note])...).Insert(vm.Name())), " "))
			} else {
				r.AddStoppedVM(job.NodeName, vm.Name(), record.Stop{VM: vm.VM.UID, Instance: vm.VMI.UID, RunStrategy: vm.VM.Spec.RunStrategy, Since: now})
			}
		}
	})
	if err != nil {
		return false, err
	}
	first, err = restorevm.List(ctx, job, plan, current.StoppedVMs[job.NodeName])
	if err != nil && !errors.Is(err, context.Canceled) {
		job.Announce(ctx, contract.DetectorEventSource, kube.Event{Warning: true, Reason: "RestoreVMConfigMapFailed", Message: err.Error()})
	}
	return first, err
}
