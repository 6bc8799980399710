package upgrade

import (
	"context"
	"encoding/json"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// stopJobs suspends a plan's unfinished Jobs, and is done when their pods have ended.
func stopJobs(ctx context.Context, p *Pass, plan record.Holder) (Outcome, error) {
	// Listed live, because a Job made a moment ago would otherwise be missed.
	live := kube.Jobs.In(p.Cluster.Client, contract.HarvesterNamespace)
	all, err := live.List(ctx, metav1.ListOptions{LabelSelector: contract.PlanLabel + "=" + contract.LabelValue(plan.Name)})
	if err != nil {
		return Outcome{}, err
	}

	for _, job := range all {
		p.Cluster.Jobs.Remember(job)
	}
	suspend, blockers := decide.StopJobs(all, plan.UID, func(name string) bool {
		node := p.Cluster.Nodes.Get("", name)
		return node != nil && foreign.IsReady(node)
	})
	for _, job := range suspend {
		if _, err := live.MergePatch(ctx, job.Name, suspension); kube.IgnoreNotFound(err) != nil {
			return Outcome{}, fmt.Errorf("suspend %s: %w", kube.Jobs.Ref(job.Namespace, job.Name), err)
		}
	}
	if blockers != nil {
		return waiting(blockers...), nil
	}
	return done(), nil
}

// suspension is the patch that suspends a Job, and a backup schedule too.
var suspension = json.RawMessage(`{"spec":{"suspend":true}}`)

// unsuspend lets a Job go on whose abort the operator has taken back.
func unsuspend(ctx context.Context, p *Pass, job *batchv1.Job) error {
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
