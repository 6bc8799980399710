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

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step/steptest"
)

const chartStatus = "{apiVersion: management.cattle.io/v3, kind: ManagedChart, metadata: {name: harvester-crd, namespace: fleet-local}, status: {%s}}"

func TestChartWaitOutlastsAKillAndAnAPIServerRestart(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.silent = "managedcharts"
	pod := w.start("upgrade-harvester-crd")
	pod.Logs("Rancher has not taken up version 1.8.0")
	pod.Kill()

	pod = w.start("upgrade-harvester-crd")
	pod.Logs("Rancher has not taken up version 1.8.0")
	require.NoError(t, w.RestartAPIServer(t.Context()))
	require.NoError(t, w.putBundle(crdChart, "1.8.0", 600, false, `summary: {ready: 0, nonReadyResources: [{modifiedStatus: [{kind: StorageClass, name: own}]}]}`))
	pod.Logs("Waiting for ManagedChart fleet-local/harvester-crd: version 1.8.0 is not ready: StorageClass own is modified")
	require.NoError(t, w.putBundle(crdChart, "1.8.0", 600, false, "summary: {ready: 1}"))
	pod.Succeeds()
}

// refreshes counts the times that a repository's spec has changed.
func (w *world) refreshes(repo string) int64 {
	return steptest.Get(w.Cluster, foreign.ClusterRepos, "", repo).Generation - 1
}

func TestAChartThatRancherCannotFindIsNotReadyAndIsLookedForAgain(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.silent = "managedcharts"
	pod := w.start("upgrade-harvester-crd")
	pod.Logs("has not taken up version 1.8.0")
	// The status is that of the old Bundle, whose pause Fleet has only now seen.
	w.Put(chartStatus, `observedGeneration: 2, conditions: [{type: Defined, status: "False", message: no chart version found}]`)
	pod.Logs("no chart version found")
	pod.Until("another refresh", func() bool { return w.refreshes(harvesterCharts) > 0 })
	require.NoError(t, w.putBundle(crdChart, "1.8.0", 600, false, "summary: {ready: 1}"))
	pod.Succeeds()
}

func TestAFailedRefreshIsForcedAgain(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.silent = "clusterrepos"
	const status = `{apiVersion: catalog.cattle.io/v1, kind: ClusterRepo, metadata: {name: harvester-charts},
  status: {observedGeneration: %d, conditions: [{type: Downloaded, status: %q, message: refused}]}}`
	pod := w.start("refresh-harvester-charts")
	pod.Until("a refresh", func() bool { return w.refreshes(harvesterCharts) == 1 })
	w.Put(status, 2, "False")
	pod.Until("another refresh", func() bool { return w.refreshes(harvesterCharts) == 2 })
	w.Put(status, 3, "True")
	pod.Succeeds()
}

func TestRanchersChartsAreRefreshedUntilItDeploysThemOrNewerOnes(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.release.RancherDependencies["fleet"] = release.Dependency{Chart: "109.0.1+up0.15.1", App: "0.15.1"}
	pod := w.start("wait-for-rancher-dependencies")
	pod.Until("a refresh", func() bool { return w.refreshes(rancherCharts) > 0 })
	pod.Kill()

	w.release.RancherDependencies["fleet"] = release.Dependency{Chart: "108.0.9+up0.14.9", App: "v0.14.9"}
	w.start("wait-for-rancher-dependencies").Succeeds()
}

func TestAMissingFleetAgentIsDeployedAgain(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	steptest.Delete(w.Cluster, kube.Deployments, fleetAgentNamespace, fleetAgent)
	w.start("note-fleet-agent", "redeploy-fleet-agent").Succeeds()
	assert.Equal(t, 1, w.redeploys)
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

func (w *world) putAddonStatus(namespace, name, status string) {
	w.Put("{apiVersion: harvesterhci.io/v1beta1, kind: Addon, metadata: {name: %s, namespace: %s}, status: {%s}}", name, namespace, status)
}

const addonIsBusy = `status: AddonDeploySuccessful, conditions: [{type: InProgress, status: "True"}]`

func TestEachEnabledAddonIsAwaitedAndAFailureIsAWarning(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.silent = "addons"
	pod := w.start("upgrade-addons")
	pod.Logs("rancher-monitoring: Harvester has not taken up version 109.0.1")
	pod.Logs("nvidia-driver-toolkit: Harvester has not taken up version new")
	pod.Kill()

	pod = w.start("upgrade-addons")
	pod.Logs("Harvester has not taken up version 109.0.1")
	w.putAddonStatus("cattle-monitoring-system", "rancher-monitoring", addonIsBusy)
	pod.Logs("an operation is in progress, and its status is AddonDeploySuccessful")
	w.putAddonStatus("cattle-monitoring-system", "rancher-monitoring", addonIsDeployed)
	w.putAddonStatus(contract.HarvesterNamespace, "nvidia-driver-toolkit", `status: AddonUpdating, conditions: [{type: OperationFailed, status: "True", message: job failed}]`)
	pod.Succeeds()
	require.Len(t, w.Report().Warnings, 1)
	assert.Contains(t, w.Report().Warnings[0].Message, "Addon harvester-system/nvidia-driver-toolkit has failed at version new: job failed")
}

func TestAnAddonIsNotChangedDuringAnOperation(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.putAddonStatus("cattle-monitoring-system", "rancher-monitoring", addonIsBusy)
	version := func() string {
		return field(w, foreign.Addons, "cattle-monitoring-system", "rancher-monitoring", "spec", "version")
	}
	pod := w.start("upgrade-addons")
	pod.Logs("an operation is in progress")
	assert.Equal(t, "old", version())
	w.putAddonStatus("cattle-monitoring-system", "rancher-monitoring", "conditions: []")
	pod.Succeeds()
	assert.Equal(t, "109.0.1", version())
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
	pod.Logs("has spec.paused")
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

func TestCAPIIsAlsoPausedByItsAnnotation(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.Put(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: local, namespace: fleet-local, annotations: {cluster.x-k8s.io/paused: ""}}}`)
	pod := w.Start(steptest.PodSpec{}, step.Step{Name: "capi", Run: waitForCAPI})
	pod.Logs("has the annotation cluster.x-k8s.io/paused")
	pod.Kill()
}
