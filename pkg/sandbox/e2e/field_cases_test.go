package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fieldCases is keyed by the names of the built-in scenarios' incidents.
var fieldCases = joined(planCases, harvesterCases, hostCases, chartCases, rancherCases, storageCases, vmCases)

func joined(parts ...map[string]fieldCase) map[string]fieldCase {
	all := map[string]fieldCase{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
}

var planCases = map[string]fieldCase{
	"drifted-chart": {says: []string{"harvester-longhorn modified", "waiting will not help"}},
	"abandoned-upgrade": {shown: func(r *fieldRun, t *testing.T) {
		assert.Equal(t, strings.Join(pausableCharts, " "), r.temporaryFields(t)[pausedCharts])
		for _, chart := range pausableCharts {
			r.assertBlocker(t, "HeldForResume", "", "ManagedChart fleet-local/"+chart, "create a new plan to v1.8.0")
		}
	}},
	"broken-component/before":  {says: []string{"cattle-system/harvester-cluster-repo", "scaled to zero"}},
	"broken-component/awaited": {says: []string{"kubectl scale"}},
	"broken-component/failed": {shown: func(r *fieldRun, t *testing.T) {
		const broken = "Deployment cattle-system/harvester-cluster-repo"
		plan := r.plan(t, r.current)
		assert.EqualValues(t, "Succeeded", plan.Status.CurrentPhase)
		assert.Contains(t, plan.conditions(), "Degraded=True ComponentFailed: the upgrade is done, but these are unhealthy: "+broken)
		r.assertBlocker(t, "ComponentFailed", "", broken, "kubectl scale", "scaled to zero")
		assert.Len(t, r.told(t, "ComponentFailed"), 1)
		assert.Contains(t, fmt.Sprint(r.told(t, "PreflightWarning")), "Deployment kube-system/legacy")
	}},
	"deleted-plan": {shown: func(r *fieldRun, t *testing.T) {
		assert.Len(t, r.helperObjects(t), 4, "the record, the ISO and the repo's two objects")
		r.assertNodePhaseChanges(t)
		assert.Zero(t, r.starts("pre-drain", "node-2"))
	}},
	"http-proxy": {shown: func(r *fieldRun, t *testing.T) {
		for _, namespace := range []string{harvesterSystem, hostPlans.namespace} {
			pods, err := r.client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: ours + "upgrade-plan"})
			require.NoError(t, err)
			require.NotEmpty(t, pods.Items)
			assert.NotContains(t, fmt.Sprint(pods.Items), "proxy.invalid")
		}
	}},
	"lost-preload-job": {says: []string{"node-2", "1 of 3"}, shown: func(r *fieldRun, t *testing.T) {
		name := r.current + "-image-preload"
		assert.Equal(t, "21600", r.field(t, hostPlans, name, "spec.jobActiveDeadlineSecs"))
	}, ended: func(r *fieldRun, t *testing.T) {
		assert.Equal(t, 1, r.starts("preload", "node-3"), "the prod has ended the preload that was running")
	}},
	"lost-status-write": {shown: func(r *fieldRun, t *testing.T) {
		assert.Contains(t, []string{"PreDraining", "PreDrained"}, r.plan(t, r.current).state("node-2"))
	}},
	"lost-status-write/adopted": {ended: func(r *fieldRun, t *testing.T) {
		assert.Len(t, r.names(t, jobs, ours+"node=node-2,"+ours+"job-type=post-drain"), 1)
		assert.Equal(t, 1, r.starts("post-drain", "node-2"))
	}},
	"missing-image-list": {says: []string{"Warning"}, ended: func(r *fieldRun, t *testing.T) { assert.Zero(t, r.starts("cleanup", "")) }},
	"replaced-plan": {shown: func(r *fieldRun, t *testing.T) {
		r.assertNoWrites(t)
		assert.Equal(t, allPhases, r.plan(t, r.current).phases())
	}},
	"repo-down": {shown: func(r *fieldRun, t *testing.T) {
		r.assertBlocker(t, "RepoNotReady", "", "Deployment harvester-system/", "ISO's volume", "-repo-", "FailedMount: MountVolume")
		assert.Zero(t, r.starts("pre-drain", "node-3"))
	}},
	"shared-job-name": {ended: func(r *fieldRun, t *testing.T) {
		assert.Empty(t, r.told(t, "HostJobRetriggered"))
		assert.Equal(t, 1, r.starts("preload", "host.east"))
	}},
	"tainted-nodes": {
		shown: func(r *fieldRun, t *testing.T) {
			const listing = "get nodes -o custom-columns=NODE:.metadata.name,TAINTS:.spec.taints"
			r.assertBlocker(t, "RepoNotReady", "", "Deployment harvester-system/", "describe", "0/3 nodes are available", "kubectl "+listing)
			assert.Regexp(t, `node-1 .*example.com/reserved`, r.kubectl(t, "", strings.Fields(listing)...))
		},
		ended: func(r *fieldRun, t *testing.T) { assert.Equal(t, 1, r.starts("preload", "node-3")) },
	},
	"wrong-checksum": {shown: func(r *fieldRun, t *testing.T) {
		actual, err := r.ISOChecksum()
		require.NoError(t, err)
		cause := r.plan(t, r.current).condition("Degraded").Message
		assert.Contains(t, cause, actual)
		assert.Contains(t, cause, r.field(t, versions, "v1.8.0", "spec.isoChecksum"))
		assert.Zero(t, r.starts("preload", ""))
	}},
}

// assertNoWrites wants the manager to fall silent, and to stay so for longer than it takes to look into a wait twice.
func (r *fieldRun) assertNoWrites(t *testing.T) {
	t.Helper()
	const silence = 6 * time.Second
	writes, since := r.ManagerWrites(), time.Now()
	// Other blockers may follow the wait into the status, one by one, and the history records it.
	// A manager that never falls silent passes any bound.
	allowed := writes + 15
	r.await(t, "the manager's silence", func() error {
		if now := r.ManagerWrites(); now != writes {
			writes, since = now, time.Now()
		}
		require.LessOrEqual(t, writes, allowed, "the manager keeps writing")
		if time.Since(since) < silence {
			return fmt.Errorf("it has made %d writes", writes)
		}
		return nil
	})
}
