package clusterupgrade

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step/steptest"
)

func field[T any](w *world, of kube.Kind[T], namespace, name string, path ...string) string {
	w.t.Helper()
	return textValue(*steptest.Get(w.Cluster, untyped(of), namespace, name), path...)
}

func asJSON(t *testing.T, value any) string {
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

// assertUpgraded checks the one end state of an upgrade to v1.8.0, however many runs it took.
func (w *world) assertUpgraded() {
	t := w.t
	assert.JSONEq(t, `{
		"bootstrapPassword": "`+password+`", "replicas": -2,
		"image": {"repository": "rancher/rancher", "tag": "v2.14.0", "pullPolicy": "IfNotPresent"},
		"features": "multi-cluster-management=false,multi-cluster-management-agent=false,managed-system-upgrade-controller=false,own=true"
	}`, w.runHelm("get", "values", "rancher", "-n", contract.RancherNamespace, "-o", "json"))
	assert.Len(t, w.helmCalls(), 1)
	assert.False(t, steptest.Exists(w.Cluster, foreign.ClusterRepos, "", "rancher-partner-charts"))
	assert.False(t, steptest.Exists(w.Cluster, foreign.RancherSettings, "", "chart-default-branch"))
	assert.True(t, steptest.Exists(w.Cluster, kube.Secrets, contract.RancherNamespace, "stv-aggregation"))
	for _, repo := range []string{rancherCharts, harvesterCharts} {
		assert.NotEmpty(t, field(w, foreign.ClusterRepos, "", repo, "spec", "forceUpdate"))
	}
	assert.Equal(t, 1, w.redeploys)
	assert.Equal(t, "apiServerCA: Q0E=\napiServerURL: https://10.53.0.1\n",
		field(w, kube.ConfigMaps, fleetNamespace, fleetController, "data", "config"), "only Harvester and Fleet write it")

	hold := w.PlanName + "-skip-restart-rancher-system-agent"
	assert.NotEmpty(t, field(w, kube.Nodes, "", "witness", "metadata", "labels", "plan.upgrade.cattle.io/"+hold))
	assert.False(t, steptest.Exists(w.Cluster, foreign.SUCPlans, contract.RancherNamespace, hold))
	assert.Equal(t, "abort", field(w, foreign.HelmChartConfigs, "kube-system", "rke2-multus", "spec", "failurePolicy"))
	assert.Equal(t, "local", field(w, foreign.ProvisioningClusters, "fleet-local", "local", "metadata", "labels", "provisioning.cattle.io/management-cluster-name"))
	assert.Equal(t, "fleet-local", field(w, foreign.ProvisioningClusters, "fleet-local", "local", "status", "fleetWorkspaceName"))
	assert.Equal(t, "v1.8.0", field(w, foreign.Settings, "", "containerd-registry", "metadata", "annotations", "harvesterhci.io/upgrade-patched"))
	assert.Equal(t, "own", field(w, kube.Ingresses, contract.RancherNamespace, "rancher-expose", "spec", "ingressClassName"))
	assert.Equal(t, t.Name(), field(w, kube.CRDs, "", "cdis.cdi.kubevirt.io", "metadata", "annotations", "test"))
	assert.Equal(t, "rancher/harvester-cluster-repo:v1.8.0",
		steptest.Get(w.Cluster, kube.Deployments, contract.RancherNamespace, "harvester-cluster-repo").Spec.Template.Spec.Containers[0].Image)

	for chart, want := range map[string]string{
		harvesterChart: "1.8.0 601", crdChart: "1.8.0 600", monitoringCRDChart: "109.0.1 600", loggingCRDChart: "109.0.2 600", "kubeovn-operator-crd": "new 600",
	} {
		spec := steptest.Get(w.Cluster, foreign.ManagedCharts, contract.FleetNamespace, chart).Spec
		assert.Equal(t, want, fmt.Sprint(spec.Version, " ", spec.TimeoutSeconds), chart)
		assert.False(t, spec.Paused, chart)
	}
	assert.JSONEq(t, `{
		"own": "kept", "storageClass": {"defaultStorageClass": false},
		"kubevirt": {"spec": {"workloadUpdateStrategy": {"workloadUpdateMethods": []}}},
		"longhorn": {"defaultSettings": {"concurrentAutomaticEngineUpgradePerNodeLimit": "3",
			"nodeDrainPolicy": "allow-if-replica-is-stopped", "detachManuallyAttachedVolumesWhenCordoned": true}}
	}`, asJSON(t, steptest.Get(w.Cluster, foreign.ManagedCharts, contract.FleetNamespace, harvesterChart).Spec.Values))
	saved := map[string]string{}
	for _, field := range w.Record().Saved {
		saved[field.Name+" "+field.Path[len(field.Path)-1]] = field.Value
	}
	assert.Equal(t, map[string]string{
		"harvester workloadUpdateMethods": `["LiveMigrate"]`,
		"harvester paused":                "", "harvester-crd paused": "", "rancher-logging-crd paused": "", "rancher-monitoring-crd paused": "true",
	}, saved)

	addon := func(namespace, name string) string {
		spec := steptest.Get(w.Cluster, foreign.Addons, namespace, name).Spec
		return fmt.Sprintf("%s %t %s", spec.Version, spec.Enabled, spec.ValuesContent)
	}
	assert.Equal(t, "new true image:\n  tag: new\ndriverLocation: http://files/driver.run # ours\n", addon("harvester-system", "nvidia-driver-toolkit"))
	assert.Equal(t, "new false image:\n  tag: new\ndriverLocation: none\n", addon("kube-system", "descheduler"))
	assert.Equal(t, "new false own: kept", addon("kube-system", "kubeovn-operator"))
	assert.Equal(t, "109.0.1 true rancherMonitoring: {enabled: true}\nkube-state-metrics:\n  metricLabelsAllowlist:\n    - nodes=[*]\n",
		addon("cattle-monitoring-system", "rancher-monitoring"))
	assert.False(t, steptest.Exists(w.Cluster, foreign.Addons, "cattle-logging-system", "rancher-logging"))
	assert.Zero(t, w.Report())
}

func TestUpgrade(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.installRancher(oldRancher)
	pod := w.start()
	pod.Succeeds()
	w.assertUpgraded()

	assert.NotContains(t, fmt.Sprint(pod.Log(), w.helmCalls(), asJSON(t, w.Record())), password)
	left, err := filepath.Glob(filepath.Join(os.TempDir(), subcommand+"*"))
	require.NoError(t, err)
	assert.Empty(t, left)
}

// Each run is killed one write later than the last, counting from the last finished step, so every
// gap between two writes is met. Once Helm has run, another plan takes over.
func TestKilledAfterAnyWriteItEndsTheSame(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.installRancher(oldRancher)
	progress := func() string { return asJSON(t, w.Record()) }
	runs := 0
	for writes, before := 1, progress(); ; runs++ {
		err := w.Start(steptest.PodSpec{Intercept: w.intercept, KillAfter: writes}, w.remaining()...).Result()
		if err == nil {
			break
		}
		require.False(t, step.IsPermanent(err), "%v", err)
		require.Less(t, writes, 20, "the runs get nowhere")
		if writes++; progress() != before {
			writes, before = 1, progress()
		}
		if w.Record().Steps[subcommand+"/upgrade-rancher"] && w.PlanName == steptest.PlanName {
			w.HandOver("second")
		}
	}
	assert.Greater(t, runs, len(w.steps()))
	w.start().Succeeds()
	w.assertUpgraded()
}

func TestEachMigrationChangesTheClusterOnlyForItsOwnVersions(t *testing.T) {
	for _, c := range []struct {
		source, target   string
		intoV18, intoV19 bool
	}{
		{source: "v1.7.1", target: "v1.7.2"},
		{source: "v1.7.10", target: "v1.8.0-rc2", intoV18: true},
		{source: "v1.8.0", target: "v1.8.1"},
		{source: "v1.8.2", target: "v1.9.0", intoV19: true},
	} {
		t.Run(c.source+" to "+c.target, func(t *testing.T) {
			w := newWorld(t, c.source, c.target)
			w.putRevision(contract.RancherNamespace, rancherRelease, 1, "deployed", longAgo, `{"image": {"tag": "`+newRancher+`"}}`)
			w.start().Succeeds()

			assert.Equal(t, c.intoV18, field(w, foreign.Settings, "", "overcommit-config", "value") == `{"storage":200}`)
			assert.Equal(t, !c.intoV18, steptest.Exists(w.Cluster, kube.MutatingWebhooks, "", "mutating-webhook-configuration"))
			assert.Equal(t, !c.intoV18, steptest.Exists(w.Cluster, kube.ValidatingWebhooks, "", "validating-webhook-configuration"))
			assert.Equal(t, c.intoV19, steptest.Exists(w.Cluster, foreign.RancherSettings, "", "tls-internal-cn-allowed-services"))
			assert.Equal(t, c.intoV19, field(w, foreign.ManagementClusters, "", "local", "metadata", "annotations", "provisioning.cattle.io/administrated") == "true")
			assert.Equal(t, c.intoV19, steptest.Exists(w.Cluster, foreign.HelmChartConfigs, "kube-system", "rke2-traefik"))

			// Rancher was current, so nothing around its upgrade happened.
			assert.Empty(t, w.helmCalls())
			assert.Zero(t, w.redeploys)
			assert.True(t, steptest.Exists(w.Cluster, foreign.ClusterRepos, "", "rancher-partner-charts"))
		})
	}
}

func TestAReleaseThatLacksAFileFailsBeforeAnyChange(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	delete(w.files["common rancher/harvester-upgrade:v1.8.0"], addonManifest("descheduler"))
	assert.True(t, step.IsPermanent(w.start().Result()))
	assert.Contains(t, w.Report().Failure, "lacks /usr/local/share/addons/descheduler.yaml")
	assert.Empty(t, w.Record().Steps)
}

// remaining saves a run the reads with which it would skip the finished steps.
func (w *world) remaining() []step.Step {
	finished := w.Record().Steps
	return slices.DeleteFunc(w.steps(), func(s step.Step) bool { return finished[subcommand+"/"+s.Name] })
}
