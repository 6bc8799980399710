package evacuate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// startLimit is how long a VM that is starting on the node holds it. One that has not come up by
// then may never, and has no guest that the drain could harm.
const startLimit = 5 * time.Minute

// explain says why the node is not empty.
func (e *evacuation) explain(ctx context.Context, job *step.Job, v view) ([]v1beta1.Blocker, error) {
	blockers, err := arrivals(ctx, job, v)
	if err != nil {
		return nil, err
	}
	stuck := v.consent && e.cannotBeEmptied(v)
	for _, vm := range v.here {
		if stuck && vm.Stoppable() && !e.stopping(vm) {
			continue
		}
		blocker, err := e.explainVM(ctx, job, v, vm)
		if err != nil {
			return nil, err
		}
		blockers = append(blockers, blocker)
	}
	if i := slices.IndexFunc(v.cluster.Pods, func(pod *foreign.PodLoad) bool { return !pod.Ended }); i >= 0 && blockers == nil && e.awaitsPods {
		pod := v.cluster.Pods[i]
		blockers = append(blockers, v1beta1.Blocker{
			Reason: reasons.VMStopping, Object: kube.Pods.Ref(pod.Namespace, pod.Name), Message: "the pod of VM " + pod.VM + " has yet to end",
			Remedy: "if the VM is stuck in its start, stop it; or else delete the pod",
		})
	}
	return blockers, nil
}

func (e *evacuation) explainVM(ctx context.Context, job *step.Job, v view, vm vms.Verdict) (v1beta1.Blocker, error) {
	blocker, t := vm.Blocker(), e.tryOf(vm)
	say := func(reason, message, remedy string) {
		blocker.Reason, blocker.Message, blocker.Remedy = reason, message, remedy
	}
	switch refusal := e.refusals[vm.VMI.UID]; {
	case e.stopping(vm):
		say(reasons.VMStopping, "the VM is shutting down", "if its guest does not shut down, force it to stop")
	case refusal != nil && vm.Stoppable() && v.consent:
		say(reasons.VMStopFailed, fmt.Sprintf("KubeVirt refuses to stop the VM: %v", refusal), "remove the cause, such as a backup in progress, or stop the VM yourself")
	case vm.Migrating():
		return e.explainMigration(ctx, job, v, vm)
	case vm.Lasting():
	case t.shortage != nil:
		say(reasons.VMCannotMove, t.shortage.message, t.shortage.remedy)
	case t.refusal != nil:
		say(reasons.VMCannotMove, fmt.Sprintf("its migration is refused: %v", t.refusal), "remove the cause, and the migration is tried again; or stop the VM yourself")
	case vm.VMI.Status.Phase != "Running":
		say(reasons.VMCannotMove, "the VM is "+vm.VMI.Status.Phase+", and only one that runs can migrate", "if it does not come up, stop the VM yourself")
	case vm.Migration != nil && t.unschedulable != "":
		blocker.Message += "; the scheduler said of its target pod: " + t.unschedulable
		blocker.Remedy = cmp.Or(ownRemedy(vm), makeRoom)
	case vm.Migration != nil && vm.Migration.Status.State.FailureReason == "":
		warning, err := lastWarning(ctx, job, vm.VMI.Namespace, vm.Migration.UID, "")
		if warning != nil {
			blocker.Message += " (" + warning.Message + ")"
		}
		return blocker, err
	case len(vm.Causes) == 0:
		say(reasons.VMMigrating, "the VM waits for its turn to migrate", "see what the migrations before it are waiting for")
	}
	return blocker, nil
}

const makeRoom = "make room for the VM on another node; or stop the VM yourself"

// ownRemedy is that of the VM's causes, if they say more than that a migration has failed.
func ownRemedy(vm vms.Verdict) string {
	if len(vm.Causes) == 0 || vm.Causes[0].Reason == vms.MigrationFailed {
		return ""
	}
	return vm.Blocker().Remedy
}

// explainMigration returns KubeVirt's own reason for an unfinished migration that does not get on.
func (e *evacuation) explainMigration(ctx context.Context, job *step.Job, v view, vm vms.Verdict) (v1beta1.Blocker, error) {
	blocker, migration := vm.Blocker(), vm.Migration
	progress := fmt.Sprintf("migration %s is %s", migration.Name, cmp.Or(migration.Status.Phase, "Pending"))
	var obstacle, remedy string
	var err error
	switch {
	case migration.OverQuota():
		obstacle, remedy, err = quotaRefusal(ctx, job, v, vm)
	case migration.Placing():
		t := e.tryOf(vm)
		if t.unschedulable, err = schedulerMessage(ctx, job, migration); t.unschedulable != "" {
			obstacle, remedy = "the scheduler says of its target pod: "+t.unschedulable, cmp.Or(ownRemedy(vm), makeRoom)
		} else if err == nil && migration.Waiting() {
			obstacle, err = podRefusal(ctx, job, vm)
			remedy = "remove what keeps KubeVirt from making the pod; or stop the VM yourself"
		}
	}
	if len(vm.Causes) > 0 {
		blocker.Message += "; " + progress
	} else {
		blocker.Message = progress
	}
	if obstacle != "" {
		blocker.Message, blocker.Remedy = blocker.Message+"; "+obstacle, remedy
	} else if len(vm.Causes) == 0 {
		blocker.Reason, blocker.Remedy = reasons.VMMigrating, "let the migration finish; if it does not, stop the VM yourself"
	}
	return blocker, err
}

// quotaRefusal names the quota, which KubeVirt's condition does not.
func quotaRefusal(ctx context.Context, job *step.Job, v view, vm vms.Verdict) (message, remedy string, err error) {
	short, err := findShortage(ctx, job, v, vm)
	switch {
	case err != nil:
		return "", "", err
	case short == nil:
		message, err = podRefusal(ctx, job, vm)
		return cmp.Or(message, "a ResourceQuota of namespace "+vm.VMI.Namespace+" refuses its target pod"), "raise that quota; or stop the VM yourself", err
	case short.ranchers:
		return short.message, fmt.Sprintf("end the migration, which keeps the quota from being changed: kubectl delete vmim -n %s %s; then %s",
			vm.VMI.Namespace, vm.Migration.Name, short.remedy), nil
	}
	return short.message, short.remedy, nil
}

// podRefusal reads why KubeVirt could not make the target pod, which it tells only in an event of the VMI.
func podRefusal(ctx context.Context, job *step.Job, vm vms.Verdict) (string, error) {
	event, err := lastWarning(ctx, job, vm.VMI.Namespace, vm.VMI.UID, ",reason=FailedCreate")
	if event == nil || event.LastTimestamp.Before(&vm.Migration.CreationTimestamp) {
		return "", err
	}
	return "KubeVirt says: " + event.Message, nil
}

// lastWarning returns an object's newest Warning that also has the given fields, or nil.
func lastWarning(ctx context.Context, job *step.Job, namespace string, object types.UID, fields string) (*corev1.Event, error) {
	events, err := kube.Events.In(job.Client, namespace).List(ctx,
		metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.uid=" + string(object) + fields})
	if len(events) == 0 {
		return nil, err
	}
	return slices.MaxFunc(events, func(a, b *corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }), nil
}

func schedulerMessage(ctx context.Context, job *step.Job, migration *foreign.Migration) (string, error) {
	pods, err := kube.Pods.In(job.Client, migration.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: foreign.MigrationLabel + "=" + string(migration.UID)})
	for _, pod := range pods {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
				return condition.Message, nil
			}
		}
	}
	return "", err
}

// arrivals are the VMs that were sent to the node before its cordon, and have yet to leave again.
// Only their pods show them. The pod that a VM has left behind is no arrival, and the drain may have it.
func arrivals(ctx context.Context, job *step.Job, v view) (blockers []v1beta1.Blocker, _ error) {
	for _, pod := range v.cluster.Pods {
		id := pod.Namespace + "/" + pod.VM
		if pod.Ended || pod.VM == "" || slices.ContainsFunc(v.here, func(vm vms.Verdict) bool { return vm.Name() == id }) {
			continue
		}
		if i := slices.IndexFunc(v.cluster.Migrations, func(m *foreign.Migration) bool { return m.UID == pod.Migration && !m.Finished() }); i >= 0 {
			blockers = append(blockers, v1beta1.Blocker{
				Reason:  reasons.VMArriving,
				Object:  foreign.Migrations.Ref(pod.Namespace, v.cluster.Migrations[i].Name),
				Message: fmt.Sprintf("VM %s is migrating to this node", pod.VM),
				Remedy:  "let the migration finish, or delete it",
			})
			continue
		}
		vmi, err := foreign.VMIs.In(job.Client, pod.Namespace).Find(ctx, pod.VM)
		if err != nil {
			return nil, err
		}
		if vmi != nil && !vmi.Finished() && (vmi.Node() == job.NodeName || vmi.Node() == "" && time.Since(pod.CreationTimestamp.Time) < startLimit) {
			blockers = append(blockers, v1beta1.Blocker{
				Reason:  reasons.VMArriving,
				Object:  foreign.VMIs.Ref(pod.Namespace, pod.VM),
				Message: fmt.Sprintf("VM %s is starting on this node", pod.VM),
				Remedy:  "let the VM start, or stop it",
			})
		}
	}
	return blockers, nil
}
