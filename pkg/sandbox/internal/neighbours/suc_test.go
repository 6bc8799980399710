package neighbours

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

const plans = "/apis/upgrade.cattle.io/v1/namespaces/cattle-system/plans/"

// plan creates a Plan, with a name of its own because labels stay on the nodes.
func (c *cluster) plan(spec string) string {
	name := "plan-" + rand.String(5)
	c.applyPlan(name, spec)
	c.t.Cleanup(func() { c.remove(plans + name) })
	return name
}

func (c *cluster) applyPlan(name, spec string) {
	c.apply(`
apiVersion: upgrade.cattle.io/v1
kind: Plan
metadata: {namespace: cattle-system, name: %s, labels: {team: storage, x.cattle.io/private: "true"}}
spec: {version: v1+a, serviceAccountName: system-upgrade-controller, %s}`, name, spec)
}

func (c *cluster) jobsOf(plan string) []batchv1.Job {
	jobs, err := c.client.BatchV1().Jobs("cattle-system").List(c.t.Context(), metav1.ListOptions{LabelSelector: "upgrade.cattle.io/plan=" + plan})
	require.NoError(c.t, err)
	return jobs.Items
}

func (c *cluster) applying(plan string) []string {
	var names []string
	_ = json.Unmarshal([]byte(c.get(plans+plan).at("status", "applying")), &names) // there may be none
	return names
}

// endPod ends the pod of the Plan on a node, once it runs.
func (c *cluster) endPod(plan, node string, phase corev1.PodPhase) {
	const pods = "/api/v1/namespaces/cattle-system/pods"
	query := pods + "?fieldSelector=status.phase=Running&labelSelector=upgrade.cattle.io/plan=" + plan + ",upgrade.cattle.io/node=" + node
	c.until("the pod runs", func() bool { return len(c.list(query)) == 1 })
	c.patch(pods+"/"+c.list(query)[0].GetName()+"/status", `{"status":{"phase":%q}}`, phase)
}

func TestAPlanThatSelectsNothingIsComplete(t *testing.T) {
	for name, spec := range map[string]string{"no concurrency": "nodeSelector: {}", "no selector": "concurrency: 1"} {
		t.Run(name, func(t *testing.T) {
			c := open(t, "")
			plan := c.plan(spec + ", upgrade: {image: tool}")
			c.settle("suc")
			assert.Equal(t, metav1.ConditionTrue, c.get(plans+plan).condition("Complete").Status)
			assert.Empty(t, c.jobsOf(plan))
		})
	}
}

func TestAPlanGoesThroughItsNodes(t *testing.T) {
	c := open(t, "")
	const spec = `concurrency: 1, nodeSelector: {matchLabels: {node-role.harvesterhci.io/worker: "true"}}, jobActiveDeadlineSecs: 0,
  upgrade: {image: tool, envs: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]}`
	plan := c.plan(spec)
	changes, err := c.client.BatchV1().Jobs("cattle-system").Watch(t.Context(), metav1.ListOptions{LabelSelector: "upgrade.cattle.io/plan=" + plan, ResourceVersion: "0"})
	require.NoError(t, err)
	defer changes.Stop()
	c.settle("suc")

	job := (<-changes.ResultChan()).Object.(*batchv1.Job)
	hash := c.get(plans+plan).at("status", "latestHash")
	assert.Len(t, hash, 56)
	assert.Zero(t, *job.Spec.Parallelism)
	assert.Len(t, job.Name, 63)
	assert.Nil(t, job.Spec.ActiveDeadlineSeconds)
	assert.EqualValues(t, 99, *job.Spec.BackoffLimit)
	assert.Equal(t, "storage", job.Spec.Template.Labels["team"])
	assert.NotContains(t, job.Labels, "x.cattle.io/private")
	container := job.Spec.Template.Spec.Containers[0]
	assert.Equal(t, "tool:v1-a", container.Image)
	assert.Equal(t, "status.podIP", container.Env[len(container.Env)-1].ValueFrom.FieldRef.FieldPath)
	assert.Len(t, c.jobsOf(plan), 1)

	c.run(nil, "suc")
	for range 2 {
		applying := c.applying(plan)
		require.Len(t, applying, 1)
		assert.Equal(t, "SyncJob", c.get(plans+plan).condition("Complete").Reason)
		c.endPod(plan, applying[0], corev1.PodSucceeded)
		c.until("the slot is free", func() bool { return strings.Join(c.applying(plan), ",") != applying[0] })
		assert.Equal(t, hash, c.get(nodes + applying[0]).GetLabels()["plan.upgrade.cattle.io/"+plan])
	}
	assert.Equal(t, metav1.ConditionTrue, c.get(plans+plan).condition("Complete").Status)

	t.Log("The labels outlive the Plan, so its namesake is complete at once, whatever it would run")
	c.remove(plans + plan)
	c.until("the Jobs are gone", func() bool { return len(c.jobsOf(plan)) == 0 })
	c.applyPlan(plan, strings.Replace(spec, "image: tool", "image: other", 1))
	c.until("the Plan is complete", func() bool { return c.get(plans+plan).condition("Complete").Status == metav1.ConditionTrue })
	assert.Empty(t, c.jobsOf(plan))
}

func TestAFailedJobKeepsItsSlotAndReturnsOnlyWhenThePlanChanges(t *testing.T) {
	c := open(t, "suc: {backoffLimit: 0}")
	c.run(nil, "suc")
	plan := c.plan("concurrency: 1, nodeSelector: {}, tolerations: [{operator: Exists}], upgrade: {image: tool}")
	c.until("a node is applying", func() bool { return len(c.applying(plan)) == 1 })
	node := c.applying(plan)[0]

	c.endPod(plan, node, corev1.PodFailed)
	c.until("the Plan reports the failure", func() bool { return c.get(plans+plan).condition("Complete").Reason == "JobFailed" })
	assert.Equal(t, []string{node}, c.applying(plan))

	// Once another Plan's Job, deleted later, is back, the first deletion has been seen too.
	other := c.plan("concurrency: 1, nodeSelector: {}, tolerations: [{operator: Exists}], upgrade: {image: tool}")
	c.until("the other Plan is applying", func() bool { return len(c.applying(other)) == 1 })
	for _, name := range []string{plan, other} {
		c.remove("/apis/batch/v1/namespaces/cattle-system/jobs/" + c.jobsOf(name)[0].Name)
	}
	touch := func(plan string) {
		c.until("the Job is back", func() bool {
			c.patch(plans+plan, `{"metadata":{"annotations":{"touched":%q}}}`, rand.String(5))
			return len(c.jobsOf(plan)) == 1
		})
	}
	touch(other)
	assert.Empty(t, c.jobsOf(plan))
	touch(plan)
}

func TestAnAnnotationThatPodsInheritReplacesTheJob(t *testing.T) {
	c := open(t, "")
	plan := c.plan("concurrency: 1, nodeSelector: {}, tolerations: [{operator: Exists}], upgrade: {image: tool}")
	c.settle("suc")
	first := c.jobsOf(plan)[0].UID
	for _, step := range []struct {
		key  string
		kept bool
	}{{"x.cattle.io/touched", true}, {"example.com/touched", false}} {
		c.patch(plans+plan, `{"metadata":{"annotations":{%q:"1"}}}`, step.key)
		c.settle("suc")
		assert.Equal(t, step.kept, c.jobsOf(plan)[0].UID == first, step.key)
	}
}
