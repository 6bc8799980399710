package upgrade

import (
	"context"
	"encoding/json"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// stopJobs suspends a plan's unfinished Jobs, and is done when their pods have ended. One that has
// begun to write the OS finishes that first. restore-vm runs on.
func (p *Pass) stopJobs(ctx context.Context, plan record.Holder) (Outcome, error) {
	// Listed live, because a Job made a moment ago would otherwise be missed.
	live := kube.Jobs.In(p.Cluster.Client, contract.HarvesterNamespace)
	all, err := live.List(ctx, metav1.ListOptions{LabelSelector: contract.PlanLabel + "=" + contract.LabelValue(plan.Name)})
	if err != nil {
		return Outcome{}, err
	}

	var blockers []v1beta1.Blocker
	for _, job := range all {
		p.Cluster.Jobs.Remember(job)
		jobType := contract.JobType(job.Labels[contract.JobTypeLabel])
		if jobs.StatusOf(job) != jobs.Active || jobType == contract.RestoreVM || !ownedBy(job, &metav1.ObjectMeta{UID: plan.UID}) {
			continue
		}
		if !ptr.Deref(job.Spec.Suspend, false) {
			if _, err := live.MergePatch(ctx, job.Name, suspension); kube.IgnoreNotFound(err) != nil {
				return Outcome{}, fmt.Errorf("suspend %s: %w", kube.Jobs.Ref(job.Namespace, job.Name), err)
			}
		}

		// The pod of a dead node never ends.
		nodeName := job.Annotations[contract.NodeAnnotation]
		if node := p.Cluster.Nodes.Get("", nodeName); stopped(job) || nodeName != "" && (node == nil || !foreign.IsReady(node)) {
			continue
		}
		blocker := v1beta1.Blocker{
			Reason: reasons.JobStopping, Object: kube.Jobs.Ref(job.Namespace, job.Name), Node: nodeName, Message: "the Job is being stopped",
			Remedy: "wait for its pod to end; to see what it is doing: kubectl logs -n " + job.Namespace + " job/" + job.Name,
		}
		if contract.ReportOf(job).Step == contract.WriteOSStep {
			blocker.Message = "the Job is writing the node's OS, and stops when that is done"
		}
		blockers = append(blockers, blocker)
	}
	if blockers != nil {
		return waiting(blockers...), nil
	}
	return done(), nil
}

// suspension is the patch that suspends a Job, and a backup schedule too.
var suspension = json.RawMessage(`{"spec":{"suspend":true}}`)

// unsuspend lets a Job go on whose abort the operator has taken back.
func (p *Pass) unsuspend(ctx context.Context, job *batchv1.Job) error {
	if !ptr.Deref(job.Spec.Suspend, false) {
		return nil
	}
	if err := p.confirmPlan(ctx); err != nil {
		return err
	}
	_, err := kube.Jobs.In(p.Cluster.Client, job.Namespace).EditSeen(ctx, job, func(job *batchv1.Job) error {
		job.Spec.Suspend = ptr.To(false)
		return nil
	})
	return err
}

func stopped(job *batchv1.Job) bool {
	return jobs.Condition(job, batchv1.JobSuspended) != nil && job.Status.Active == 0 && ptr.Deref(job.Status.Terminating, 0) == 0
}
