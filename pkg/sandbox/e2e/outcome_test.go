package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// The names of the temporary fields.
const (
	replenishmentInterval = "Longhorn's replenishment interval"
	deschedulerEnabled    = "the descheduler's switch"
	updateMethods         = "KubeVirt's workload update methods"
	upgradeStrategy       = "Rancher's upgrade strategy"
	pausedCharts          = "the paused charts"
)

var pausableCharts = []string{"harvester", "harvester-crd", "rancher-logging-crd", "rancher-monitoring-crd"}

// temporaryFields reads what an upgrade changes for a while.
func (c *cluster) temporaryFields(t *testing.T) map[string]string {
	t.Helper()
	paused := slices.DeleteFunc(slices.Clone(pausableCharts), func(chart string) bool {
		return c.field(t, managedCharts, chart, "spec.paused") != "true"
	})
	return map[string]string{
		replenishmentInterval: c.field(t, storageSettings, "replica-replenishment-wait-interval", "value"),
		deschedulerEnabled:    c.field(t, systemAddons, "descheduler", "spec.enabled"),
		updateMethods:         c.field(t, managedCharts, "harvester", "spec.values.kubevirt.spec.workloadUpdateStrategy"),
		upgradeStrategy:       c.field(t, clusters, "local", "spec.rkeConfig.upgradeStrategy"),
		pausedCharts:          strings.Join(paused, " "),
	}
}

// assertCleanEnd waits for a plan to succeed, and checks that the cluster runs the new release with
// nothing of the upgrade left.
func (c *cluster) assertCleanEnd(t *testing.T, name string) *upgradePlan {
	t.Helper()
	plan := c.awaitSuccess(t, name)
	assert.ElementsMatch(t, []string{
		"Available=False Executed: Entered one of the terminal phases",
		"Progressing=False Succeeded: UpgradePlan has completed",
		"Degraded=False ReconcileSuccess: ",
		"Ready=True Succeeded: ",
	}, plan.conditions())
	assert.Empty(t, plan.Status.Blockers)
	assert.Equal(t, c.scenario.From, plan.Status.PreviousVersion)
	assert.ElementsMatch(t, c.nodeNames(), plan.nodesIn("ImageCleaned"))
	c.assertOnRelease(t, c.scenario.Release)
	c.assertNothingLeft(t)
	return plan
}

// assertOnRelease checks that the cluster and each of its nodes run a release and take workloads.
func (c *cluster) assertOnRelease(t *testing.T, release scenario.Release) {
	t.Helper()
	assert.Equal(t, release.Harvester, c.field(t, settings, "server-version", "value"))
	assert.Equal(t, release.Rancher, c.field(t, rancherSettings, "server-version", "value"))
	assert.Equal(t, release.HarvesterChart, c.field(t, managedCharts, "harvester", "spec.version"))
	assert.Equal(t, release.Kubernetes, c.field(t, clusters, "local", "spec.kubernetesVersion"))
	list, err := c.client.CoreV1().Nodes().List(t.Context(), everything)
	require.NoError(t, err)
	assert.Len(t, list.Items, len(c.scenario.Nodes))
	for _, node := range list.Items {
		assert.Equal(t, release.OS, node.Status.NodeInfo.OSImage, node.Name)
		assert.Equal(t, release.KubeletVersion(), node.Status.NodeInfo.KubeletVersion, node.Name)
		assert.False(t, node.Spec.Unschedulable, "%s is cordoned", node.Name)
		assert.NotContains(t, node.Annotations, ours+"pendingOSImage", node.Name)
		assert.NotContains(t, node.Labels, ours+"draining", node.Name)
		for _, taint := range node.Spec.Taints {
			assert.Equal(t, "node-role.kubernetes.io/etcd", taint.Key, "%s has a taint that is not a witness's own", node.Name)
		}
	}
}

// assertNothingLeft checks that every temporary change is undone and every helper object gone.
func (c *cluster) assertNothingLeft(t *testing.T) {
	t.Helper()
	assert.False(t, c.rancherPaused(t), "Rancher is paused")
	assert.Equal(t, c.original, c.temporaryFields(t))
	c.await(t, "the removal of the upgrade's objects", func() error {
		if left := c.helperObjects(t); len(left) > 0 {
			return fmt.Errorf("these are left: %v", left)
		}
		return nil
	})
	secrets, err := c.resource(machinePlans).List(t.Context(), everything)
	require.NoError(t, err)
	for _, secret := range secrets.Items {
		for _, key := range []string{ours + "pre-hook", ours + "post-hook", "rke.cattle.io/pre-drain", "rke.cattle.io/post-drain"} {
			assert.NotContains(t, secret.GetAnnotations(), key, secret.GetName())
		}
	}
	for _, node := range c.nodeNames() {
		assert.NoFileExists(t, c.hostPath(node, "/var/lib/rancher/rke2/server/manifests/rke2-multus.yaml.skip"))
		assert.NoDirExists(t, c.hostPath(node, "/run/systemd/system/rancher-system-agent.service.d"))
	}
}

// helperObjects lists the record, ISOs, repos and host Plans as "Kind name". The history is meant to stay.
func (c *cluster) helperObjects(t *testing.T) (found []string) {
	t.Helper()
	if c.find(t, configMaps, recordName) != nil {
		found = append(found, "ConfigMap "+recordName)
	}
	for _, k := range []kind{images, deployments, services, hostPlans} {
		for _, name := range c.names(t, k, ours+"upgrade-plan") {
			found = append(found, k.name+" "+name)
		}
	}
	return found
}

// assertHostsUpgradedOnce checks that each host was written and rebooted once.
func (c *cluster) assertHostsUpgradedOnce(t *testing.T) {
	t.Helper()
	for _, node := range c.nodeNames() {
		assert.Equal(t, 1, c.Host(node).ElementalRuns(), "runs of elemental on %s", node)
		assert.Equal(t, 1, c.Host(node).Reboots(), "reboots of %s", node)
	}
}

// assertImagesReplaced checks that each host has the new release's images and none of the stale ones.
func (c *cluster) assertImagesReplaced(t *testing.T) {
	t.Helper()
	require.NotEmpty(t, c.Images().Stale)
	for _, node := range c.nodeNames() {
		held := c.Host(node).Images()
		assert.Subset(t, held, c.Images().Current, node)
		for _, stale := range c.Images().Stale {
			assert.NotContains(t, held, stale, node)
		}
	}
}

// assertQuiet checks that a plan raised no Warning and repeated no event.
func (c *cluster) assertQuiet(t *testing.T, plan string) {
	t.Helper()
	events := c.events(t, plan)
	for i, event := range events {
		assert.True(t, strings.HasPrefix(event, "Normal "), event)
		assert.NotContains(t, events[:i], event)
	}
}

// vmIDs tells one start of a VM from another: it gives the UID of each running instance, by name.
func (c *cluster) vmIDs(t *testing.T) map[string]string {
	t.Helper()
	list, err := c.resource(instances.in("")).List(t.Context(), everything)
	require.NoError(t, err)
	ids := map[string]string{}
	for _, instance := range list.Items {
		if phase, _, _ := unstructured.NestedString(instance.Object, "status", "phase"); phase == "Running" {
			ids[instance.GetName()] = string(instance.GetUID())
		}
	}
	return ids
}

// awaitVMs waits until exactly the named VMs run, and gives their vmIDs.
func (c *cluster) awaitVMs(t *testing.T, names ...string) (ids map[string]string) {
	t.Helper()
	c.await(t, fmt.Sprintf("the VMs %v", names), func() error {
		ids = c.vmIDs(t)
		if running := slices.Sorted(maps.Keys(ids)); !slices.Equal(running, slices.Sorted(slices.Values(names))) {
			return fmt.Errorf("these run: %v", running)
		}
		return nil
	})
	return ids
}
