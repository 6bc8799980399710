package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// Blockers says what an unfinished Job with these pods is waiting for, or else what it is doing.
func Blockers(job *batchv1.Job, pods []*corev1.Pod, node string) []v1beta1.Blocker {
	blocker := v1beta1.Blocker{Object: kube.Jobs.Ref(job.Namespace, job.Name), Node: node}
	if blocker.Message, blocker.Remedy = notRunning(job, OldestFirst(pods)); blocker.Message != "" {
		blocker.Reason = reasons.PodNotRunning
		return []v1beta1.Blocker{blocker}
	}
	report := contract.ReportOf(job)
	if len(report.Waiting) > 0 {
		for i := range report.Waiting {
			report.Waiting[i].Node = cmp.Or(report.Waiting[i].Node, node)
		}
		return report.Waiting
	}
	blocker.Reason, blocker.Message = reasons.JobRunning, "the Job is running"
	if report.Step != "" {
		blocker.Message = "the Job is at step " + report.Step
	}
	blocker.Remedy = fmt.Sprintf("kubectl logs -n %s job/%s", job.Namespace, job.Name)
	return []v1beta1.Blocker{blocker}
}

// notRunning is empty if the Job's newest pod runs, or has succeeded.
func notRunning(job *batchv1.Job, pods []*corev1.Pod) (why, remedy string) {
	if len(pods) == 0 {
		return "the Job has no pod", fmt.Sprintf("see in its events what refuses the pod: kubectl describe job -n %s %s", job.Namespace, job.Name)
	}
	pod := pods[len(pods)-1]
	describe := fmt.Sprintf("kubectl describe pod -n %s %s", pod.Namespace, pod.Name)
	switch pod.Status.Phase {
	case corev1.PodPending:
		if slices.ContainsFunc(pod.Status.ContainerStatuses, lacksImage) {
			describe = "let the node reach a registry that has the image, or free space on the node and import the image again; for the kubelet's reason: " + describe
		}
		return cmp.Or(PodTrouble(pod), "pod "+pod.Name+" has not started"), describe
	case corev1.PodFailed:
		return "pod " + pod.Name + " has failed, and the Job has yet to start another", fmt.Sprintf("kubectl logs -n %s %s", pod.Namespace, pod.Name)
	}
	return PodTrouble(pod), describe
}

func lacksImage(container corev1.ContainerStatus) bool {
	waiting := container.State.Waiting
	return waiting != nil && (waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff")
}

// OldestFirst sorts the pods in place.
func OldestFirst(pods []*corev1.Pod) []*corev1.Pod {
	slices.SortFunc(pods, kube.ByAge)
	return pods
}

// PodTrouble says what keeps a pod from running, in the scheduler's or the kubelet's words.
func PodTrouble(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			trouble := fmt.Sprintf("pod %s cannot be scheduled: %s", pod.Name, condition.Message)
			// In this wording, which Kubernetes v1.34.3 has, the scheduler names none.
			if strings.Contains(trouble, "untolerated taint(s)") {
				trouble += " To see the taints: kubectl get nodes -o custom-columns=NODE:.metadata.name,TAINTS:.spec.taints"
			}
			return trouble
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		if stuck := container.State.Waiting; stuck != nil && stuck.Reason != "ContainerCreating" && stuck.Reason != "PodInitializing" {
			return fmt.Sprintf("pod %s on node %s cannot run image %s: %s: %s", pod.Name, pod.Spec.NodeName, container.Image, stuck.Reason, stuck.Message)
		}
	}
	return ""
}
