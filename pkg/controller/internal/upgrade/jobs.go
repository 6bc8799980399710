package upgrade

import (
	"context"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
)

// jobBlockers says what an unfinished Job is waiting for, or else what it is doing.
func (p *Pass) jobBlockers(job *batchv1.Job, node string) []v1beta1.Blocker {
	return jobs.Blockers(job, p.Cluster.PodsOf(job), node)
}

// relayWarnings raises the warnings of a Job, which may be nil, as events on the plan.
func (p *Pass) relayWarnings(job *batchv1.Job) {
	if job == nil {
		return
	}
	for _, warning := range contract.ReportOf(job).Warnings {
		p.Warn(warning.Reason, warning.Message)
	}
}

// jobFailure describes a failed Job, with the end of its log, which may not outlive the Job by long.
func (p *Pass) jobFailure(ctx context.Context, job *batchv1.Job, node string) v1beta1.Blocker {
	_, message := jobs.Failure(job)
	if step := contract.ReportOf(job).Step; step != "" && !strings.Contains(message, step) {
		message = "step " + step + ": " + message
	}
	if tail := p.logTail(ctx, job); tail != "" {
		message += "\nlast log lines:\n" + tail
	}
	return v1beta1.Blocker{
		Reason:  reasons.JobFailed,
		Object:  kube.Jobs.Ref(job.Namespace, job.Name),
		Node:    node,
		Message: message,
		Remedy:  "fix the cause and create a new plan to the same release: kubectl upgradeplan retry",
	}
}

func (p *Pass) logTail(ctx context.Context, job *batchv1.Job) string {
	const lines, mostBytes, timeout = "10", 2000, 3 * time.Second
	pods := p.podsOf(job)
	// A pod that has only just been started again has nothing to say yet.
	if failed := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodFailed }); len(failed) > 0 {
		pods = failed
	}
	if len(pods) == 0 {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	log, err := p.Cluster.Client.REST().Get().AbsPath("/api/v1").Namespace(job.Namespace).Resource(kube.Pods.Resource).
		Name(pods[len(pods)-1].Name).SubResource("log").Param("tailLines", lines).DoRaw(ctx)
	if err != nil {
		return "(not available: " + err.Error() + ")"
	}
	return strings.TrimSpace(strings.ToValidUTF8(string(log[max(0, len(log)-mostBytes):]), ""))
}

// pods lists the upgrade's pods that have a label, oldest first.
func (p *Pass) pods(label, value string) []*corev1.Pod {
	pods := slices.DeleteFunc(p.Cluster.Pods.List(), func(pod *corev1.Pod) bool { return pod.Labels[label] != value })
	return jobs.OldestFirst(pods)
}

func (p *Pass) podsOf(job *batchv1.Job) []*corev1.Pod {
	return jobs.OldestFirst(p.Cluster.PodsOf(job))
}
