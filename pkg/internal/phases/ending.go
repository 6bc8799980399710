package phases

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/options"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// Finished reports whether a plan has ended and cleaned up. Such a plan changes nothing.
func Finished(plan *v1beta1.UpgradePlan) bool {
	return plan.Status.CurrentPhase.Terminal() && meta.IsStatusConditionFalse(plan.Status.Conditions, v1beta1.ConditionAvailable)
}

// Running reports whether a plan may still start new work.
func Running(plan *v1beta1.UpgradePlan) bool {
	return !plan.Status.CurrentPhase.Terminal() && plan.DeletionTimestamp == nil && !options.Abort.On(plan)
}

// Interrupt fails a plan that the operator has aborted or deleted, once no Job is writing to a host.
func (p *Pass) Interrupt(ctx context.Context) (Outcome, error) {
	if p.Record.HeldBy(p.Plan) {
		if outcome, err := p.stopJobs(ctx); err != nil || !outcome.Done() {
			return outcome, err
		}
	}
	if p.Plan.DeletionTimestamp != nil {
		return failed("the plan was deleted"), nil
	}
	return failed("the plan was aborted"), nil
}

// WindDown follows a failure (safety rule 8). It undoes everything, unless the cluster is between
// releases; then it only stops the work, and its outcome names what is held for the next plan.
func (p *Pass) WindDown(ctx context.Context) (Outcome, error) {
	if !p.Record.HeldBy(p.Plan) {
		return done(), nil
	}
	if p.reached(v1beta1.PhaseClusterUpgrading) {
		if err := p.finishStep(ctx, record.StepCommitted); err != nil {
			return Outcome{}, err
		}
	}
	if outcome, err := p.stopJobs(ctx); err != nil || !outcome.Done() {
		return outcome, err
	}
	if !p.Record.HalfUpgraded() {
		return p.undo(ctx)
	}
	// The plan may be deleted, and VMs that were stopped on its word must still be started again.
	if err := p.writeRecord(ctx, func(r *record.Record) { r.RestoreVM = p.Plan.Spec.RestoreVM }); err != nil {
		return Outcome{}, err
	}
	if err := p.confirm(ctx); err != nil {
		return Outcome{}, err
	}
	held := p.held()
	if p.Plan.DeletionTimestamp != nil {
		// The status is about to go with the plan.
		p.Warn(reasonHeld, "The cluster is between releases. Remedy: "+held[0].Remedy)
	}
	return Outcome{Blockers: held}, p.deleteHostPlans(ctx)
}

// reasonHeld marks what stays in place for the plan that will finish the upgrade.
const reasonHeld = "HeldForResume"

func (p *Pass) held() []v1beta1.Blocker {
	var held []v1beta1.Blocker
	add := func(object v1beta1.ObjectReference, message string) {
		held = append(held, v1beta1.Blocker{
			Reason: reasonHeld, Object: object, Message: message,
			Remedy: "create a new plan to " + p.Record.Release.Harvester + ", which finishes the upgrade",
		})
	}
	add(kube.ConfigMaps.Ref(contract.HarvesterNamespace, record.Name), "the record of the unfinished upgrade")
	add(foreign.Images.Ref(contract.HarvesterNamespace, p.Record.Image), "the ISO")
	add(kube.Deployments.Ref(contract.HarvesterNamespace, p.Record.Repo), "the repo")
	if p.Record.Steps[record.StepManifestsTouched] {
		add(v1beta1.ObjectReference{Kind: kube.Nodes.Kind}, "the file that keeps RKE2 from upgrading Multus, on the management nodes")
	}
	for _, name := range slices.Sorted(maps.Keys(p.Record.Saved)) {
		saved := p.Record.Saved[name]
		add(saved.Ref(), strings.Join(saved.Path, ".")+" has not been put back")
	}
	return held
}

// stopJobs suspends the unfinished Jobs of the plan that holds the record, but lets one that is
// writing to a host finish. restore-vm runs on: its VMs belong to a node that is done.
func (p *Pass) stopJobs(ctx context.Context) (Outcome, error) {
	// Listed live, because a Job made a moment ago would otherwise be missed.
	live := kube.Jobs.In(p.Cluster.Client, contract.HarvesterNamespace)
	all, err := live.List(ctx, metav1.ListOptions{LabelSelector: contract.PlanLabel + "=" + contract.LabelValue(p.Record.Plan.Name)})
	if err != nil {
		return Outcome{}, err
	}
	var blockers []v1beta1.Blocker
	for _, job := range all {
		jobType := contract.JobType(job.Labels[contract.JobTypeLabel])
		if jobs.StatusOf(job) != jobs.Active || jobType == contract.RestoreVM || !ownedBy(job, &metav1.ObjectMeta{UID: p.Record.Plan.UID}) {
			continue
		}
		nodeName := job.Annotations[contract.NodeAnnotation]
		node := p.Cluster.Nodes.Get("", nodeName)
		unreachable := nodeName != "" && (node == nil || !foreign.IsReady(node))
		blocker := v1beta1.Blocker{Reason: "JobStopping", Object: kube.Jobs.Ref(job.Namespace, job.Name), Node: nodeName,
			Message: "the Job is being stopped", Remedy: "wait for its pod to end; to see what it is doing: kubectl logs -n " + job.Namespace + " job/" + job.Name}
		if !unreachable && p.writesHost(job, jobType) {
			blocker.Message = "the Job is writing the node's OS, and is left to finish"
			blockers = append(blockers, blocker)
			continue
		}
		if !ptr.Deref(job.Spec.Suspend, false) {
			if _, err := live.MergePatch(ctx, job.Name, suspension); kube.IgnoreNotFound(err) != nil {
				return Outcome{}, fmt.Errorf("suspend %s: %w", blocker.Object, err)
			}
		}
		// The pod of a dead node never ends.
		if !unreachable && !stopped(job) {
			blockers = append(blockers, blocker)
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

// writesHost reports whether a Job is at work on a node's OS, as opposed to waiting for something.
func (p *Pass) writesHost(job *batchv1.Job, jobType contract.JobType) bool {
	if jobType != contract.PostDrain && jobType != contract.SingleNodeUpgrade || ptr.Deref(job.Spec.Suspend, false) {
		return false
	}
	pod := p.latestPod(job)
	atWork := pod != nil && (pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodSucceeded)
	return atWork && len(contract.ReportOf(job).Waiting) == 0
}

func stopped(job *batchv1.Job) bool {
	return jobs.Condition(job, batchv1.JobSuspended) != nil && job.Status.Active == 0 && ptr.Deref(job.Status.Terminating, 0) == 0
}
