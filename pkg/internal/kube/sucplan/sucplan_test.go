package sucplan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// runOf has picked every node. A node's value is "done", "" for no Job, or the report of its Job.
func runOf(nodes map[string]string) Run {
	plan := &foreign.SUCPlan{
		ObjectMeta: metav1.ObjectMeta{Name: "work"},
		Spec:       foreign.SUCPlanSpec{Version: "v"},
		Status:     &foreign.SUCPlanStatus{LatestVersion: "v", LatestHash: "hash"},
	}
	var objects []*corev1.Node
	var jobs []*batchv1.Job
	for name, state := range nodes {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		objects, plan.Status.Applying = append(objects, node), append(plan.Status.Applying, name)
		if state == "done" {
			node.Labels["plan.upgrade.cattle.io/work"] = "hash"
		} else if state != "" {
			jobs = append(jobs, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{
				Labels:      map[string]string{foreign.SUCJobPlanLabel: "work", foreign.SUCJobVersionLabel: "v", foreign.SUCJobNodeLabel: name},
				Annotations: map[string]string{contract.ReportAnnotation: state},
			}})
		}
	}
	return Read(plan, objects, jobs)
}

func always(string) bool { return true }

func TestWhatAPlanWaitsFor(t *testing.T) {
	const working, failed = `{}`, `{"failure": "no"}`
	for name, c := range map[string]struct {
		nodes map[string]string
		pod   corev1.PodPhase
		want  string
		lost  bool
	}{
		"all done":                   {nodes: map[string]string{"a": "done"}},
		"a running pod":              {nodes: map[string]string{"a": working}, pod: corev1.PodRunning, want: "JobRunning"},
		"no pod":                     {nodes: map[string]string{"a": working}, want: "PodNotRunning"},
		"a pod that has not started": {nodes: map[string]string{"a": working}, pod: corev1.PodPending, want: "PodNotRunning"},
		"between two pods":           {nodes: map[string]string{"a": working}, pod: corev1.PodFailed, want: "PodNotRunning"},
		"no Job":                     {nodes: map[string]string{"a": "", "b": "done"}, want: "HostJobNotStarted", lost: true},
		"behind its namesake":        {nodes: map[string]string{"a.east": "", "a.west": working}, pod: corev1.PodRunning, want: "JobRunning"},
		"behind a failed namesake":   {nodes: map[string]string{"a.east": "", "a.west": failed}},
		"after its namesake":         {nodes: map[string]string{"a.east": "", "a.west": "done"}, want: "HostJobNotStarted", lost: true},
	} {
		run := runOf(c.nodes)
		var got string
		for _, blocker := range run.Blockers(func(*batchv1.Job) []*corev1.Pod {
			if c.pod == "" {
				return nil
			}
			return []*corev1.Pod{{Status: corev1.PodStatus{Phase: c.pod}}}
		}) {
			got += blocker.Reason
		}
		assert.Equal(t, c.want, got, name)
		assert.Equal(t, c.lost, run.Lost(always) != nil, name)
	}
}

func TestALostJobIsGivenUpAfterThreeProds(t *testing.T) {
	run := runOf(map[string]string{"a": ""})
	assert.Empty(t, run.Lost(always).Blockers())
	run.Plan.Annotations = map[string]string{contract.RetriggerAnnotation: "3"}
	blockers := run.Lost(always).Blockers()
	require.Len(t, blockers, 1)
	assert.Equal(t, "HostJobLost", blockers[0].Reason)
}
