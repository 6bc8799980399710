package decide

import (
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
)

func TestWhatAnAbortStops(t *testing.T) {
	type job = batchv1.Job
	condition := func(conditionType batchv1.JobConditionType) []batchv1.JobCondition {
		return []batchv1.JobCondition{{Type: conditionType, Status: corev1.ConditionTrue}}
	}
	suspended := func(j *job) {
		j.Spec.Suspend, j.Status = ptr.To(true), batchv1.JobStatus{Conditions: condition(batchv1.JobSuspended)}
	}
	for name, c := range map[string]struct {
		change  func(*job)
		suspend bool
		wait    string
	}{
		"a running Job":                {change: func(*job) {}, suspend: true, wait: "being stopped"},
		"one of the whole cluster":     {change: func(j *job) { j.Annotations = nil }, suspend: true, wait: "being stopped"},
		"one on a dead node":           {change: func(j *job) { j.Annotations[contract.NodeAnnotation] = "dead" }, suspend: true},
		"one that is not yet obeying":  {change: func(j *job) { j.Spec.Suspend = ptr.To(true) }, wait: "being stopped"},
		"one whose pod is terminating": {change: func(j *job) { suspended(j); j.Status.Terminating = ptr.To[int32](1) }, wait: "being stopped"},
		"one that has stopped":         {change: suspended},
		"one that has finished":        {change: func(j *job) { j.Status.Conditions = condition(batchv1.JobComplete) }},
		"one that starts VMs":          {change: func(j *job) { j.Labels[contract.JobTypeLabel] = string(contract.RestoreVM) }},
		"a namesake plan's":            {change: func(j *job) { j.OwnerReferences[0].UID = "other" }},
		"one that writes the OS": {
			change:  func(j *job) { j.Annotations[contract.ReportAnnotation] = `{"step":"` + contract.WriteOSStep + `"}` },
			suspend: true, wait: "writing the node's OS",
		},
	} {
		t.Run(name, func(t *testing.T) {
			running := &job{Status: batchv1.JobStatus{Active: 1}, ObjectMeta: metav1.ObjectMeta{
				Labels:          map[string]string{contract.JobTypeLabel: string(contract.PostDrain)},
				Annotations:     map[string]string{contract.NodeAnnotation: "alive"},
				OwnerReferences: []metav1.OwnerReference{{UID: "plan"}},
			}}
			c.change(running)
			suspend, blockers := StopJobs([]*job{running}, "plan", func(node string) bool { return node == "alive" })
			assert.Equal(t, c.suspend, suspend != nil)
			if c.wait == "" {
				assert.Empty(t, blockers)
			} else if assert.Len(t, blockers, 1) {
				assert.Contains(t, blockers[0].Message, c.wait)
			}
		})
	}
}
