package clusterupgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step/steptest"
)

const (
	longhornNodeManifest = "{apiVersion: longhorn.io/v1beta2, kind: Node, metadata: {name: %s, namespace: longhorn-system}}"
	readyNodeManifest    = `{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {%s}, status: {conditions: [{type: Ready, status: "True"}]}}`
	v2ManagerManifest    = `{apiVersion: longhorn.io/v1beta2, kind: InstanceManager, status: {currentState: %s}, metadata: {name: new-v2, namespace: longhorn-system,
  labels: {longhorn.io/node: node-1, longhorn.io/instance-manager-type: aio, longhorn.io/data-engine: v2, longhorn.io/instance-manager-image: imi-304e5903}}}`
)

func (w *world) startAlone(run stepFunc) *steptest.Pod {
	return w.Start(steptest.PodSpec{}, step.Step{Name: "alone", Run: run})
}

func TestNoInstanceManagerIsAwaitedThatLonghornWillNotMake(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	for _, node := range []string{"gone", "witness", "node-2"} {
		w.Put(longhornNodeManifest, node)
	}
	w.Put(`{apiVersion: harvesterhci.io/v1beta1, kind: Setting, metadata: {name: longhorn-v2-data-engine-enabled}, value: "true"}`)
	w.Put(`{apiVersion: v1, kind: Node, metadata: {name: node-1, labels: {node.longhorn.io/disable-v2-data-engine: "true"}}}`)
	pod := w.startAlone(waitForInstanceManagers)
	pod.Blocker("InstanceManagerNotRunning")
	require.Len(t, w.Report().Waiting, 1)
	assert.Equal(t, "node-2", w.Report().Waiting[0].Node)
	w.Put(readyNodeManifest, "node-2", "unschedulable: true")
	pod.Succeeds()
}

func TestLonghornsWaitsNameWhatHoldsThem(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	const daemonSet = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: longhorn-manager, namespace: longhorn-system}, status: {desiredNumberScheduled: %d, numberReady: %[1]d}}"
	w.Put(readyNodeManifest, "node-1", "")
	w.Put(readyNodeManifest, "node-2", "taints: [{key: team, value: a, effect: NoSchedule}]")
	w.Put(daemonSet, 1)
	w.Put(v2ManagerManifest, "error")
	w.Put(`{apiVersion: longhorn.io/v1beta2, kind: Volume, metadata: {name: fast, namespace: longhorn-system}, spec: {dataEngine: v2}, status: {state: attached}}`)

	require.Error(t, w.Start(steptest.PodSpec{}, Inspection(w.upgrade, w)...).Result())
	var found []string
	for _, finding := range w.Report().Findings {
		found = append(found, finding.Object.String())
	}
	assert.Subset(t, found, []string{"Node node-2", "Volume longhorn-system/fast"}, "the inspection finds both beforehand")

	pod := w.start("wait-for-harvester")
	assert.Equal(t, "waiting will not help: kubectl taint node node-2 team=a:NoSchedule-", pod.Blocker("LonghornNotUpgraded").Remedy)
	assert.Equal(t, "waiting will not help: stop what uses volume fast", pod.Blocker("InstanceManagerNotRunning").Remedy)
	w.Put(daemonSet, 2)
	w.Put(v2ManagerManifest, "running")
	pod.Succeeds()
}

func TestLonghornsWaitsFailOnWhatCannotPass(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	fails := func(text string) {
		t.Helper()
		err := w.startAlone(waitForLonghornManager).Result()
		assert.True(t, step.IsPermanent(err))
		assert.ErrorContains(t, err, text)
	}
	const secret = "sh.helm.release.v1.harvester.v1"
	steptest.Delete(w.Cluster, kube.DaemonSets, contract.LonghornNamespace, "longhorn-manager")
	fails("there is no DaemonSet")
	w.Put("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: harvester-system}, stringData: {release: garbled}}", secret)
	fails("does not hold a Helm release")
	steptest.Delete(w.Cluster, kube.Secrets, contract.HarvesterNamespace, secret)
	fails("there is no Helm release")
	_, err := longhornImage(&helmrelease.Content{}, "manager")
	assert.True(t, step.IsPermanent(err))
}

func TestLonghornsRegistryIsChosenAsItsChartDoes(t *testing.T) {
	release := &helmrelease.Content{}
	release.Chart.Values = parsed(t, "longhorn: {global: {imageRegistry: docker.io}, image: {longhorn: {manager: {repository: manager, tag: v1}}}}")
	for users, want := range map[string]string{
		"global: {imageRegistry: parent}":                                              "parent",
		"longhorn: {privateRegistry: {registryUrl: own}}":                              "docker.io",
		`longhorn: {global: {imageRegistry: ""}, privateRegistry: {registryUrl: own}}`: "own",
	} {
		release.Config = parsed(t, users)
		image, err := longhornImage(release, "manager")
		require.NoError(t, err)
		assert.Equal(t, want+"/manager:v1", image, users)
	}
}

func TestAnImageFromARegistryWithAPortGetsLonghornsLabel(t *testing.T) {
	assert.Equal(t, "imi-dd4bfef7", imageLabel("registry.example:5000/longhornio/manager:v1"))
}
