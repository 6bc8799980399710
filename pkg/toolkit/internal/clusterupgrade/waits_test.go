package clusterupgrade

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step/steptest"
)

const chartStatus = "{apiVersion: management.cattle.io/v3, kind: ManagedChart, metadata: {name: harvester-crd, namespace: fleet-local}, status: {%s}}"

func TestChartWaitOutlastsAKillAndAnAPIServerRestart(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.silent = "managedcharts"
	pod := w.start("upgrade-harvester-crd")
	pod.Logs("Fleet has not taken up version 1.8.0")
	pod.Kill()

	pod = w.start("upgrade-harvester-crd")
	pod.Logs("Fleet has not taken up version 1.8.0")
	require.NoError(t, w.RestartAPIServer(t.Context()))
	w.Put(chartStatus, `observedGeneration: 2, summary: {ready: 0, nonReadyResources: [{modifiedStatus: [{kind: StorageClass, name: own}]}]}`)
	pod.Logs("Waiting for ManagedChart fleet-local/harvester-crd: version 1.8.0 is not ready: StorageClass own is modified")
	w.Put(chartStatus, "summary: {ready: 1}")
	pod.Succeeds()
}

func TestHarvesterWaitsRunTogetherAndNameTheirObjects(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	set := func(kubeVirt string, updated int, manager string) {
		w.Put(`{apiVersion: kubevirt.io/v1, kind: KubeVirt, metadata: {name: kubevirt, namespace: harvester-system}, status: {observedKubeVirtVersion: %s}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: longhorn-manager, namespace: longhorn-system}, status: {updatedNumberScheduled: %d}}
---
{apiVersion: longhorn.io/v1beta2, kind: InstanceManager, metadata: {name: new, namespace: longhorn-system}, status: {currentState: %s}}`,
			kubeVirt, updated, manager)
	}
	set("1.6.3", 1, "starting")
	pod := w.start("wait-for-harvester")
	pod.Until("three blockers", func() bool { return len(w.Report().Waiting) == 3 })
	var objects []string
	for _, blocker := range w.Report().Waiting {
		objects = append(objects, blocker.Object.String())
		assert.NotEmpty(t, blocker.Remedy)
	}
	assert.Equal(t, []string{"Node longhorn-system/node-1", "KubeVirt harvester-system/kubevirt", "DaemonSet longhorn-system/longhorn-manager"}, objects)
	set("1.7.0", 2, "running")
	pod.Succeeds()
}

func TestAddonWaitIgnoresTheOldStatus(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.silent = "addons"
	const status = "{apiVersion: harvesterhci.io/v1beta1, kind: Addon, metadata: {name: rancher-monitoring, namespace: cattle-monitoring-system}, status: {status: %s}}"
	pod := w.start("upgrade-addons")
	pod.Logs("Harvester has not taken up version 109.0.1")
	w.Put(status, "AddonUpdating")
	pod.Logs("its status is AddonUpdating")
	w.Put(status, addonDeployed)
	pod.Succeeds()
}

func TestCAPIWaitFollowsItsAPIVersionAndNamesAPause(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	const cluster = "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: local, namespace: fleet-local}, spec: {paused: %t}, status: {observedGeneration: %d}}"
	w.Put(cluster, true, 2)
	// Until Rancher's upgrade, the new API version does not exist; after it, the old one may not.
	var served atomic.Value
	served.Store("v1beta1")
	oneVersion := func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		rest, isCAPI := strings.CutPrefix(request.URL.Path, "/apis/cluster.x-k8s.io")
		version, reply := served.Load().(string), httptest.NewRecorder()
		switch {
		case !isCAPI || strings.HasPrefix(rest, "/"+version+"/"):
			return next.RoundTrip(request)
		case rest == "":
			fmt.Fprintf(reply, `{"preferredVersion": {"version": %q}}`, version)
		default:
			reply.WriteHeader(http.StatusNotFound)
		}
		return reply.Result(), nil
	}

	const window = 300 * time.Millisecond
	pod := w.Start(steptest.PodSpec{CAPIWindow: window, Intercept: oneVersion}, step.Step{Name: "capi", Run: waitForCAPI})
	pod.Logs("its spec.paused is true")
	served.Store("v1beta2")
	unpaused := time.Now()
	w.Put(cluster, false, 3)
	pod.Succeeds()
	assert.GreaterOrEqual(t, time.Since(unpaused), window)
}

func TestFleetsAgentAndCAPIAreAwaitedTogether(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	const cluster = "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: local, namespace: fleet-local}, spec: {paused: true}}"
	w.Put(cluster)
	require.NoError(t, kube.Deployments.In(w.Client, fleetAgentNamespace).Delete(t.Context(), fleetAgent, ""))
	pod := w.start("wait-for-fleet-agent-and-capi")
	pod.Until("two blockers", func() bool { return len(w.Report().Waiting) == 2 })
	waiting := w.Report().Waiting
	assert.ElementsMatch(t, []string{"RolloutPending", "ClusterAPIPaused"}, []string{waiting[0].Reason, waiting[1].Reason})
	pod.Kill()
}

func TestAnUnreadyBundleIsAWarning(t *testing.T) {
	cluster := steptest.New(t)
	cluster.Put(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: own, namespace: default},
  status: {conditions: [{type: Ready, status: "False", message: ErrApplied}]}}`)
	cluster.Start(steptest.PodSpec{}, WaitForBundles(time.Millisecond)).Succeeds()
	require.Len(t, cluster.Report().Warnings, 1)
	assert.Contains(t, cluster.Report().Warnings[0].Message, "Bundle default/own: Fleet has not finished with it: ErrApplied")
}
