package evacuate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/vms"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// migrationPodLabel carries a migration's UID on its target pod.
const migrationPodLabel = "kubevirt.io/migrationJobUID"

// waitUntilEmpty has no limit, and never stops a VM to get on. Each pass puts the taint back,
// because other controllers remove it, and looks for consent, which may have come since.
func (e *evacuation) waitUntilEmpty(ctx context.Context, job *step.Job) error {
	return job.Wait(ctx, step.Wait{
		On: []step.Source{
			step.Objects(foreign.VMIs, "", vms.OnNode(job.NodeName)),
			step.Objects(foreign.Migrations, ""),
			step.Object(kube.Nodes, "", job.NodeName),
			step.Object(kube.UpgradePlans, "", job.PlanName),
		},
		Every: 5 * time.Second,
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			v, err := e.look(ctx, job)
			if err != nil {
				return nil, err
			}
			if due := e.due(v); len(due) > 0 {
				if err := e.stop(ctx, job, v.plan, due); err != nil {
					return nil, err
				}
			}
			if err := e.keepTainted(ctx, job); err != nil {
				return nil, err
			}
			blockers := arrivals(v.cluster.Migrations, job.NodeName)
			for _, vm := range v.here {
				blocker, err := e.explain(ctx, job, v, vm)
				if err != nil {
					return nil, err
				}
				blockers = append(blockers, blocker)
			}
			return blockers, nil
		},
	})
}

// explain says why a VM is still on the node.
func (e *evacuation) explain(ctx context.Context, job *step.Job, v view, vm vms.Verdict) (v1beta1.Blocker, error) {
	blocker := vm.Blocker()
	switch {
	case e.stopping(vm) || vm.VMI.DeletionTimestamp != nil:
		blocker.Reason, blocker.Message = "VMStopping", "the VM is shutting down"
		blocker.Remedy = "if its guest does not shut down, force it to stop"
		return blocker, nil
	case e.refusals[vm.VMI.UID] != nil && vm.Stoppable() && v.consent():
		blocker.Reason, blocker.Message = "VMStopFailed", fmt.Sprintf("KubeVirt refuses to stop the VM: %v", e.refusals[vm.VMI.UID])
		blocker.Remedy = "remove the cause, such as a backup in progress, or stop the VM yourself"
		return blocker, nil
	case len(vm.Causes) == 0:
		blocker.Reason, blocker.Message = "VMMigrating", "KubeVirt has not begun to migrate the VM"
		blocker.Remedy = "KubeVirt moves a few VMs at a time; if this one does not move, migrate or stop it yourself"
	}
	if vm.Migration == nil {
		return blocker, nil
	}
	if !vm.Migration.Finished() {
		progress := fmt.Sprintf("migration %s is %s", vm.Migration.Name, cmp.Or(vm.Migration.Status.Phase, "Pending"))
		if blocker.Message += "; " + progress; len(vm.Causes) == 0 {
			blocker.Message = progress
		}
	}
	if vm.Migration.Finished() && vm.Migration.Status.State.FailureReason == "" {
		warning, err := lastWarning(ctx, job, vm.Migration)
		if err != nil {
			return blocker, err
		}
		if warning != "" {
			blocker.Message += " (" + warning + ")"
		}
	}
	refusal, err := schedulerMessage(ctx, job, vm.Migration)
	if refusal != "" {
		blocker.Message += "; the scheduler says of its target pod: " + refusal
		if len(vm.Causes) == 0 {
			blocker.Reason, blocker.Remedy = "VMCannotMove", "make room for the VM on another node, or stop it yourself"
		}
	}
	return blocker, err
}

// lastWarning reads why a migration failed from its events, which is often the only place that says.
func lastWarning(ctx context.Context, job *step.Job, migration *foreign.Migration) (string, error) {
	events, err := kube.Events.In(job.Client, migration.Namespace).List(ctx,
		metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + migration.Name})
	if len(events) == 0 {
		return "", err
	}
	return slices.MaxFunc(events, func(a, b *corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message, nil
}

func schedulerMessage(ctx context.Context, job *step.Job, migration *foreign.Migration) (string, error) {
	pods, err := kube.Pods.In(job.Client, migration.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: migrationPodLabel + "=" + string(migration.UID)})
	for _, pod := range pods {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
				return condition.Message, nil
			}
		}
	}
	return "", err
}

// arrivals are migrations to the node that began before its cordon. Their VMs have yet to leave again.
func arrivals(migrations []*foreign.Migration, node string) []v1beta1.Blocker {
	var blockers []v1beta1.Blocker
	for _, migration := range migrations {
		if !migration.Finished() && migration.Status.State.TargetNode == node {
			blockers = append(blockers, v1beta1.Blocker{
				Reason:  "VMArriving",
				Object:  foreign.Migrations.Ref(migration.Namespace, migration.Name),
				Message: fmt.Sprintf("VM %s is migrating to this node", migration.VMIName()),
				Remedy:  "let the migration finish, or delete it",
			})
		}
	}
	return blockers
}

func (e *evacuation) keepTainted(ctx context.Context, job *step.Job) error {
	if !e.migrates {
		return nil
	}
	added, err := setTaint(ctx, job, true)
	if err != nil {
		return err
	}
	if added && e.tainted {
		job.Warn("DrainTaintRestored", "Put taint %s back on node %s: something removed it during the evacuation", foreign.DrainTaint, job.NodeName)
	}
	e.tainted = true
	return nil
}

// setTaint adds or removes the taint that makes KubeVirt evacuate the node, and the label that goes
// with it. A witness needs neither.
func setTaint(ctx context.Context, job *step.Job, tainted bool) (added bool, err error) {
	drain := corev1.Taint{Key: foreign.DrainTaint, Value: "draining", Effect: corev1.TaintEffectNoSchedule}
	_, err = kube.Nodes.In(job.Client, "").Edit(ctx, job.NodeName, func(node *corev1.Node) error {
		isDrain := func(taint corev1.Taint) bool { return drain.MatchTaint(&taint) }
		switch {
		case !tainted:
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isDrain)
			delete(node.Labels, contract.DrainingLabel)
		case !foreign.IsWitness(node):
			if added = !slices.ContainsFunc(node.Spec.Taints, isDrain); added {
				node.Spec.Taints = append(node.Spec.Taints, drain)
			}
			metav1.SetMetaDataLabel(&node.ObjectMeta, contract.DrainingLabel, "true")
		}
		return nil
	})
	if err != nil {
		return false, fmt.Errorf("change taint %s of Node %s: %w", drain.Key, job.NodeName, err)
	}
	return added, nil
}
