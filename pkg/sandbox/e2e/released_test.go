package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"
)

// The names in testdata/released.
const (
	releasedPlan  = "quarterly-upgrade-to-v1-8-1"
	doneNode      = "harvester-rack-12-node-1"
	nodeInFlight  = "harvester-rack-12-node-2"
	untouchedNode = "harvester-rack-12-node-3"
)

// Today's programs bring the neighbours to the moment at which testdata/released was taken. Then the
// manager is stopped, and what they have stored makes way for what the release stored.
func TestAPlanOfTheLastReleaseIsFinished(t *testing.T) {
	c := start(t, `
from: v1.8.0
release: {harvester: v1.8.1, rancher: v2.14.0}
nodes: [{name: `+doneNode+`}, {name: `+nodeInFlight+`}, {name: `+untouchedNode+`}]
vms: [{name: retired, node: `+doneNode+`, pinned: true}, {name: owed, node: `+nodeInFlight+`, pinned: true}]
plan: {restoreVM: true}`)
	firstBoots := map[string]string{}
	for _, node := range c.nodeNames() {
		firstBoots[node] = c.field(t, nodes, node, "status.nodeInfo.bootID")
	}
	write := c.Host(nodeInFlight).Hold("elemental upgrade")
	defer write.Release()
	c.createPlan(t, releasedPlan)
	c.awaitSignal(t, releasedPlan, "the second node's write", write.Reached())
	c.awaitVMs(t, "retired")
	c.awaitPlan(t, releasedPlan, "the end of the first node's restore", func(p *upgradePlan) bool {
		restores := c.names(t, jobs, ours+"job-type=restore-vm")
		return len(restores) == 1 && c.field(t, jobs, restores[0], "status.succeeded") == "1"
	})

	c.runManagers(t, 0)
	require.NoError(t, c.client.CoreV1().RESTClient().Put().
		AbsPath("/apis/subresources.kubevirt.io/v1/namespaces/default/virtualmachines/retired/stop").Do(t.Context()).Error())
	c.awaitVMs(t)
	c.removeTodaysJobs(t)
	c.remove(t, configMaps, historyName)
	c.patch(t, controlPlanes, "local", `metadata: {annotations: {cluster.x-k8s.io/paused: null}}`)
	earlierRuns := len(c.PodRuns())
	released := c.bindReleasedState(t, firstBoots)
	released.putFiles(t)
	released.putObjects(t)
	released.putMarks(t)
	storedJobs := released.putJobs(t)
	c.runManagers(t, 1)

	// The release did not have this field, so the manager has now looked at the node in flight.
	plan := c.awaitPlan(t, releasedPlan, "a list of stopped VMs", func(p *upgradePlan) bool { return len(p.Status.StoppedVMs) > 0 })
	require.Len(t, plan.Status.StoppedVMs, 1)
	assert.Equal(t, "owed "+nodeInFlight, plan.Status.StoppedVMs[0].Name+" "+plan.Status.StoppedVMs[0].Node)
	require.ElementsMatch(t, storedJobs, c.jobsByStep(t), "the release's Jobs are recognised")
	write.Release()

	plan = c.assertCleanEnd(t, releasedPlan)
	c.assertHostsUpgradedOnce(t)
	c.assertImagesReplaced(t)
	assert.Empty(t, plan.Status.StoppedVMs)
	report := c.report(t)
	assert.Subset(t, report.timedNodes(), []string{nodeInFlight, untouchedNode})
	assert.Contains(t, report.vms(), "default/owed "+nodeInFlight+" Restarted")
	assert.Contains(t, strings.Join(report.Gaps, "\n"), "did not list all migrations off "+doneNode+", "+nodeInFlight+".")
	assert.Equal(t, []string{"owed"}, slices.Collect(maps.Keys(c.vmIDs(t))), "the VMs that run")
	assert.Nil(t, c.find(t, instances, "retired"), "the VM that its owner stopped")
	for _, node := range c.nodeNames() {
		assert.NoDirExists(t, c.hostPath(node, "/usr/local/upgrade_tmp/upgrade-"+string(plan.UID)))
	}

	var newJobs, drains []string
	for _, job := range c.jobsByStep(t) {
		if !slices.Contains(storedJobs, job) {
			newJobs = append(newJobs, job.step)
		}
	}
	assert.ElementsMatch(t, []string{"restore-vm " + nodeInFlight, "pre-drain " + untouchedNode, "post-drain " + untouchedNode}, newJobs)
	for _, run := range c.PodRuns()[earlierRuns:] {
		if subcommand := run.Command[len(run.Command)-1]; strings.HasSuffix(subcommand, "-drain") {
			drains = append(drains, subcommand+" "+run.Node)
		}
	}
	assert.Equal(t, []string{"post-drain " + nodeInFlight, "pre-drain " + untouchedNode, "post-drain " + untouchedNode}, drains)
}

// stepJob is a Job, with its type and node.
type stepJob struct{ step, name string }

func stepJobOf(job *unstructured.Unstructured) stepJob {
	return stepJob{job.GetLabels()[ours+"job-type"] + " " + job.GetAnnotations()[ours+"node"], job.GetName()}
}

func (c *cluster) jobsByStep(t *testing.T) (found []stepJob) {
	t.Helper()
	list, err := c.resource(jobs).List(t.Context(), metav1.ListOptions{LabelSelector: ours + "upgrade-plan"})
	require.NoError(t, err)
	for _, job := range list.Items {
		found = append(found, stepJobOf(&job))
	}
	return found
}

// runManagers scales the manager, and waits until it has that many pods.
func (c *cluster) runManagers(t *testing.T, count int) {
	t.Helper()
	const name = "harvester-upgrade-manager-controller-manager"
	c.patch(t, deployments, name, `spec: {replicas: %d}`, count)
	c.await(t, fmt.Sprintf("%d managers", count), func() error {
		pods := slices.DeleteFunc(c.names(t, kind{"v1", "Pod", harvesterSystem}, ""), func(pod string) bool { return !strings.HasPrefix(pod, name) })
		if len(pods) != count {
			return fmt.Errorf("there are %v", pods)
		}
		return nil
	})
}

func (c *cluster) removeTodaysJobs(t *testing.T) {
	t.Helper()
	background := metav1.DeletePropagationBackground
	for _, job := range c.jobsByStep(t) {
		require.NoError(t, c.resource(jobs).Delete(t.Context(), job.name, metav1.DeleteOptions{PropagationPolicy: &background}))
	}
	c.await(t, "the end of the Jobs' pods", func() error {
		pods := c.names(t, kind{"v1", "Pod", harvesterSystem}, ours+"job-type")
		for _, pod := range pods {
			// Asked to stop, the one in flight would wait for elemental. The others have no process to kill.
			_ = c.KillPod(harvesterSystem, pod)
		}
		if len(pods) > 0 {
			return fmt.Errorf("these are left: %v", pods)
		}
		return nil
	})
}

// releasedState is testdata/released, with its placeholders bound to one sandbox.
type releasedState struct {
	*cluster
	bindings *strings.Replacer
}

func (c *cluster) bindReleasedState(t *testing.T, firstBoots map[string]string) releasedState {
	t.Helper()
	plan := c.plan(t, releasedPlan)
	var stagedOS struct{ ETag string }
	require.NoError(t, json.Unmarshal([]byte(c.hostFile(t, nodeInFlight, "/usr/local/upgrade_tmp/upgrade-"+string(plan.UID)+"/rootfs.v1.json")), &stagedOS))
	activeImage, err := os.Stat(c.hostPath(nodeInFlight, "/run/initramfs/cos-state/cOS/active.img"))
	require.NoError(t, err)
	pairs := []string{
		"<now>", time.Now().UTC().Format(time.RFC3339),
		"<plan UID>", string(plan.UID),
		"<record UID>", c.field(t, configMaps, recordName, "metadata.uid"),
		"<ISO URL>", c.ISOURL(),
		"<ISO checksum>", plan.Status.Version.ISOChecksum,
		"<ISO size>", c.field(t, images, plan.Status.ISOImageID, "status.size"),
		"<ISO ETag>", strings.Trim(stagedOS.ETag, `"`),
		"<inode of the active image>", strconv.FormatUint(activeImage.Sys().(*syscall.Stat_t).Ino, 10),
	}
	for node, boot := range firstBoots {
		pairs = append(pairs, "<first boot of "+node+">", boot, "<UID of "+node+">", c.field(t, nodes, node, "metadata.uid"))
	}
	for _, transition := range plan.Status.PhaseTransitionTimestamps {
		pairs = append(pairs, "<time of "+string(transition.Phase)+">", transition.PhaseTransitionTimestamp.UTC().Format(time.RFC3339))
	}
	return releasedState{c, strings.NewReplacer(pairs...)}
}

func (s releasedState) read(t *testing.T, file string, into any) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", "released", file))
	require.NoError(t, err)
	bound := s.bindings.Replace(string(content))
	require.NotRegexp(t, `<[\w -]+>`, bound, "a placeholder is not bound")
	require.NoError(t, yaml.Unmarshal([]byte(bound), into))
}

func (s releasedState) objects(t *testing.T, file string) (objects []*unstructured.Unstructured) {
	t.Helper()
	s.read(t, file, &objects)
	return objects
}

func kindOfObject(object *unstructured.Unstructured) kind {
	return kind{object.GetAPIVersion(), object.GetKind(), object.GetNamespace()}
}

func (s releasedState) putFiles(t *testing.T) {
	t.Helper()
	for _, node := range s.nodeNames() {
		// Of the toolkit's own folder, only the copies from the ISO stay.
		require.NoError(t, filepath.WalkDir(s.hostPath(node, "/usr/local/upgrade_tmp"), func(path string, entry os.DirEntry, err error) error {
			if err != nil || entry.IsDir() || entry.Name() == "rootfs.squashfs" || entry.Name() == "elemental" {
				return err
			}
			return os.Remove(path)
		}))
	}
	var files []struct {
		Path, Content string
		Nodes         []string
	}
	s.read(t, "hosts.yaml", &files)
	for _, file := range files {
		for _, node := range file.Nodes {
			path := s.hostPath(node, file.Path)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.WriteFile(path, []byte(file.Content), 0o644))
		}
	}
}

// putObjects replaces objects whole, so that no field of today's is left in them.
func (s releasedState) putObjects(t *testing.T) {
	t.Helper()
	for _, stored := range s.objects(t, "objects.yaml") {
		k := kindOfObject(stored)
		require.NoError(t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			stored.SetResourceVersion(s.field(t, k, stored.GetName(), "metadata.resourceVersion"))
			updated, err := s.resource(k).Update(t.Context(), stored, metav1.UpdateOptions{})
			if err == nil && stored.Object["status"] != nil {
				updated.Object["status"] = stored.Object["status"]
				_, err = s.resource(k).UpdateStatus(t.Context(), updated, metav1.UpdateOptions{})
			}
			return err
		}), "%s %s", k.name, stored.GetName())
	}
}

// putMarks patches the neighbours' objects, and takes off each mark of ours that the release did not make.
func (s releasedState) putMarks(t *testing.T) {
	t.Helper()
	for _, stored := range s.objects(t, "marks.yaml") {
		live := s.find(t, kindOfObject(stored), stored.GetName())
		require.NotNil(t, live, stored.GetName())
		for field, marks := range map[string]map[string]string{"labels": live.GetLabels(), "annotations": live.GetAnnotations()} {
			for key := range marks {
				if _, kept, _ := unstructured.NestedString(stored.Object, "metadata", field, key); !kept && strings.HasPrefix(key, ours) {
					require.NoError(t, unstructured.SetNestedField(stored.Object, nil, "metadata", field, key))
				}
			}
		}
		s.merge(t, stored, stored.Object)
	}
}

func (s releasedState) putJobs(t *testing.T) (put []stepJob) {
	t.Helper()
	for _, stored := range s.objects(t, "jobs.yaml") {
		put = append(put, stepJobOf(stored))
		job := stored.DeepCopy()
		_, finished, _ := unstructured.NestedString(stored.Object, "status", "completionTime")
		if finished {
			// Its work is done, and the judge has seen it done. Until it has its status it must
			// neither run, nor look like the start of another turn.
			job.SetLabels(map[string]string{ours + "upgrade-plan": releasedPlan})
			require.NoError(t, unstructured.SetNestedField(job.Object, true, "spec", "suspend"))
		}
		_, err := s.resource(jobs).Create(t.Context(), job, metav1.CreateOptions{})
		require.NoError(t, err)
		if finished {
			s.merge(t, job, map[string]any{"status": stored.Object["status"]}, "status")
			s.merge(t, job, map[string]any{"metadata": stored.Object["metadata"], "spec": map[string]any{"suspend": false}})
		}
	}
	return put
}

func (s releasedState) merge(t *testing.T, object *unstructured.Unstructured, content map[string]any, subresource ...string) {
	t.Helper()
	patch, err := json.Marshal(content)
	require.NoError(t, err)
	_, err = s.resource(kindOfObject(object)).Patch(t.Context(), object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, subresource...)
	require.NoError(t, err)
}
