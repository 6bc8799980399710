package explain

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

// Job says what an unfinished Job is waiting for, or else what it is doing.
func (e Explainer) Job(job *batchv1.Job, node string) []v1beta1.Blocker {
	return jobs.Blockers(job, e.Cluster.PodsOf(job), node)
}

// JobFailure describes a failed Job, with the end of its log, which may not outlive the Job by long.
func (e Explainer) JobFailure(ctx context.Context, job *batchv1.Job, node string) v1beta1.Blocker {
	_, message := jobs.Failure(job)
	if step := contract.ReportOf(job).Step; step != "" && !strings.Contains(message, step) {
		message = "step " + step + ": " + message
	}
	if tail := e.logTail(ctx, job); tail != "" {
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

func (e Explainer) logTail(ctx context.Context, job *batchv1.Job) string {
	const lines, mostBytes, timeout = "10", 2000, 3 * time.Second
	pods := jobs.OldestFirst(e.Cluster.PodsOf(job))
	// A pod that has only just been started again has nothing to say yet.
	if failed := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodFailed }); len(failed) > 0 {
		pods = failed
	}
	if len(pods) == 0 {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	log, err := e.Cluster.Client.REST().Get().AbsPath("/api/v1").Namespace(job.Namespace).Resource(kube.Pods.Resource).
		Name(pods[len(pods)-1].Name).SubResource("log").Param("tailLines", lines).DoRaw(ctx)
	if err != nil {
		return "(not available: " + err.Error() + ")"
	}
	return strings.TrimSpace(strings.ToValidUTF8(string(log[max(0, len(log)-mostBytes):]), ""))
}

// Findings gives what a failed inspection found, or else why it did not get that far.
func (e Explainer) Findings(ctx context.Context, job *batchv1.Job, node string) []v1beta1.Blocker {
	if findings := contract.ReportOf(job).Findings; len(findings) > 0 {
		return findings
	}
	return []v1beta1.Blocker{e.JobFailure(ctx, job, node)}
}

// InspectionFailure returns a message with a line for each finding, because the status has room for only a few blockers.
func InspectionFailure(findings []v1beta1.Blocker) string {
	lines := []string{"the inspection found what would break the upgrade, which has not begun:"}
	for _, finding := range findings {
		var subject []string
		if finding.Node != "" {
			subject = append(subject, "Node "+finding.Node)
		}
		if object := finding.Object.String(); object != "" && object != "Node "+finding.Node {
			subject = append(subject, object)
		}
		headline, _, _ := strings.Cut(finding.Message, "\n")
		if subject != nil {
			headline = "[" + strings.Join(subject, ", ") + "] " + headline
		}
		lines = append(lines, headline+". Remedy: "+finding.Remedy)
	}
	return strings.Join(lines, "\n")
}
