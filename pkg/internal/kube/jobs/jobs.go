// Package jobs reads the outcome of Jobs.
package jobs

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
)

// Status is how a Job stands.
type Status int

// The ways that a Job can stand.
const (
	Absent Status = iota
	Active
	Succeeded
	Failed
)

// StatusOf says how a Job stands. A nil one is absent.
func StatusOf(job *batchv1.Job) Status {
	switch {
	case job == nil:
		return Absent
	case Condition(job, batchv1.JobComplete) != nil:
		return Succeeded
	case Condition(job, batchv1.JobFailed) != nil:
		return Failed
	}
	return Active
}

// Condition returns a Job's condition if it is true.
func Condition(job *batchv1.Job, conditionType batchv1.JobConditionType) *batchv1.JobCondition {
	for i, condition := range job.Status.Conditions {
		if condition.Type == conditionType && condition.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

// Failure says why a Job failed: in the toolkit's words if it left any, else in Kubernetes'.
func Failure(job *batchv1.Job) (reason, message string) {
	reason = "StepFailed"
	if condition := Condition(job, batchv1.JobFailed); condition != nil {
		reason, message = condition.Reason, condition.Message
	}
	if failure := contract.ReportOf(job).Failure; failure != "" {
		message = failure
	}
	return reason, message
}

// BootToLeave returns the boot that a succeeded node Job has arranged to end, or nothing if the Job
// reported that no reboot is needed. A missing report is not taken as that.
func BootToLeave(job *batchv1.Job) string {
	report := contract.ReportOf(job)
	switch {
	case report.Reboot == contract.RebootNotNeeded:
		return ""
	case report.BootID != "":
		// The host may have rebooted by accident since the Job was made.
		return report.BootID
	}
	return job.Annotations[contract.BootIDAnnotation]
}
