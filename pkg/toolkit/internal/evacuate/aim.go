package evacuate

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// send migrates a VM to an upgraded node if it can, and else to any. No trouble with the first keeps it from the second.
func (e *evacuation) send(ctx context.Context, job *step.Job, v view, vm vms.Verdict) error {
	aim, err := e.targets.Choose(ctx, job.Client, v.cluster, vm, func(node *corev1.Node) bool {
		progress, _ := v.record.ProgressOf(node)
		return nodestate.Done(progress)
	})
	if aim != "" {
		job.Log.Infof("Migrating VM %s to %s, which is upgraded", vm.Name(), aim)
		// After any other error, the migration may exist.
		if err = vms.Migrate(ctx, job.Client, vm.VMI, job.UpgradeID, aim); !kube.IsRefusal(err) {
			return err
		}
	}
	if err != nil {
		job.Log.WithError(err).Infof("Could not send VM %s to an upgraded node", vm.Name())
	}
	job.Log.Infof("Migrating VM %s", vm.Name())
	return vms.Migrate(ctx, job.Client, vm.VMI, job.UpgradeID, "")
}

// withdrawMisaimed deletes the migrations whose chosen node the scheduler refuses. KubeVirt's own timeout
// would not do: for a VM with hot-plugged volumes, it only makes the same pod again.
func (e *evacuation) withdrawMisaimed(ctx context.Context, job *step.Job, v view) error {
	for _, vm := range v.here {
		if !vm.Aimed() {
			continue
		}
		refusal, err := schedulerMessage(ctx, job, vm.Migration)
		if err != nil {
			return err
		}
		if refusal == "" {
			continue
		}
		job.Log.Infof("VM %s cannot go to %s after all: %s", vm.Name(), vm.Migration.Aim(), refusal)
		if err := foreign.Migrations.In(job.Client, vm.Migration.Namespace).Delete(ctx, vm.Migration.Name, vm.Migration.UID); err != nil {
			return err
		}
		e.targets.Refused(vm.Migration.Aim())
		// It was no failure, so the next try need not wait.
		*e.tryOf(vm) = try{}
	}
	return nil
}
