package phases

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// ReasonJobRunning marks a Job that waits for nothing. Its message names the step.
const ReasonJobRunning = "JobRunning"

// jobBlockers says what an unfinished Job is waiting for, or else what it is doing.
func (p *Pass) jobBlockers(job *batchv1.Job, node string) []v1beta1.Blocker {
	blocker := v1beta1.Blocker{Object: kube.Jobs.Ref(job.Namespace, job.Name), Node: node}
	if pod := p.latestPod(job); pod != nil && podTrouble(pod) != "" {
		blocker.Reason, blocker.Message = "PodNotRunning", podTrouble(pod)
		blocker.Remedy = fmt.Sprintf("kubectl describe pod -n %s %s", pod.Namespace, pod.Name)
		return []v1beta1.Blocker{blocker}
	}
	report := contract.ReportOf(job)
	if len(report.Waiting) > 0 {
		for i := range report.Waiting {
			report.Waiting[i].Node = cmp.Or(report.Waiting[i].Node, node)
		}
		return report.Waiting
	}
	blocker.Reason, blocker.Message = ReasonJobRunning, "the Job is running"
	if report.Step != "" {
		blocker.Message = "the Job is at step " + report.Step
	}
	blocker.Remedy = fmt.Sprintf("kubectl logs -n %s job/%s", job.Namespace, job.Name)
	return []v1beta1.Blocker{blocker}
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
		Reason:  "JobFailed",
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
	return oldestFirst(pods)
}

func (p *Pass) podsOf(job *batchv1.Job) []*corev1.Pod {
	return oldestFirst(p.Cluster.PodsOf(job))
}

func (p *Pass) latestPod(job *batchv1.Job) *corev1.Pod {
	pods := p.podsOf(job)
	if len(pods) == 0 {
		return nil
	}
	return pods[len(pods)-1]
}

func oldestFirst(pods []*corev1.Pod) []*corev1.Pod {
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

// podTrouble says what keeps a pod from running, in the scheduler's or the kubelet's words.
func podTrouble(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return fmt.Sprintf("pod %s cannot be scheduled: %s", pod.Name, condition.Message)
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		if stuck := container.State.Waiting; stuck != nil && stuck.Reason != "ContainerCreating" && stuck.Reason != "PodInitializing" {
			return fmt.Sprintf("pod %s on node %s cannot run image %s: %s: %s", pod.Name, pod.Spec.NodeName, container.Image, stuck.Reason, stuck.Message)
		}
	}
	return ""
}
