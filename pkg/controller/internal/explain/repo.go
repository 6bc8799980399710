package explain

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
)

// Repo says why the repo has too few pods.
func (e Explainer) Repo() v1beta1.Blocker {
	blocker := v1beta1.Blocker{
		Reason:  reasons.RepoNotReady,
		Object:  kube.Deployments.Ref(contract.HarvesterNamespace, e.Record.Repo),
		Message: "the repo's pods are starting, or verifying the ISO",
		Remedy: "describe the Deployment's pods: they need the ISO's volume and the toolkit image; remove any taint that keeps them off; " +
			"delete a pod whose log says that the volume cannot be read; " +
			"if only one pod can ever have the volume, kubectl scale deployment " + e.Record.Repo + " -n " + contract.HarvesterNamespace + " --replicas=1",
	}
	pods := slices.DeleteFunc(e.Cluster.Pods.List(), func(pod *corev1.Pod) bool { return pod.Labels[contract.ComponentLabel] != contract.ComponentRepo })
	for _, pod := range jobs.OldestFirst(pods) {
		if trouble := jobs.PodTrouble(pod); trouble != "" {
			blocker.Message = trouble
			break
		}
		if pod.Status.Phase == corev1.PodPending {
			blocker.Message = "pod " + pod.Name + " has not started" + e.latestWarning(pod)
			break
		}
	}
	return blocker
}

// latestWarning gives the newest Warning event of a pod, as the end of a sentence.
func (e Explainer) latestWarning(pod *corev1.Pod) string {
	events := slices.DeleteFunc(e.Cluster.PodWarnings.List(), func(event *corev1.Event) bool { return event.InvolvedObject.Name != pod.Name })
	if len(events) == 0 {
		return ""
	}
	latest := slices.MaxFunc(events, func(a, b *corev1.Event) int {
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return ": " + latest.Reason + ": " + latest.Message
}
