package decide

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
)

// StopJobs returns which of a plan's Jobs to suspend when the plan ends, and a blocker for each whose
// pod must end first. A Job that has begun to write the OS finishes that before its pod ends.
// restore-vm runs on. nodeReady is false for a node that is gone.
func StopJobs(all []*batchv1.Job, plan types.UID, nodeReady func(name string) bool) (suspend []*batchv1.Job, blockers []v1beta1.Blocker) {
	for _, job := range all {
		restoresVMs := contract.JobType(job.Labels[contract.JobTypeLabel]) == contract.RestoreVM
		if jobs.StatusOf(job) != jobs.Active || restoresVMs || !OwnedBy(job, plan) {
			continue
		}
		if !ptr.Deref(job.Spec.Suspend, false) {
			suspend = append(suspend, job)
		}

		node := job.Annotations[contract.NodeAnnotation]
		// The pod of a dead node never ends.
		onDeadNode := node != "" && !nodeReady(node)
		if stopped(job) || onDeadNode {
			continue
		}
		blocker := v1beta1.Blocker{
			Reason: reasons.JobStopping, Object: kube.Jobs.Ref(job.Namespace, job.Name), Node: node, Message: "the Job is being stopped",
			Remedy: "wait for its pod to end; to see what it is doing: kubectl logs -n " + job.Namespace + " job/" + job.Name,
		}
		if contract.ReportOf(job).Step == contract.WriteOSStep {
			blocker.Message = "the Job is writing the node's OS, and stops when that is done"
		}
		blockers = append(blockers, blocker)
	}
	return suspend, blockers
}

func stopped(job *batchv1.Job) bool {
	return jobs.Condition(job, batchv1.JobSuspended) != nil && job.Status.Active == 0 && ptr.Deref(job.Status.Terminating, 0) == 0
}

// OwnedBy reports whether one of the object's owners has the UID.
func OwnedBy(object metav1.Object, owner types.UID) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner })
}
