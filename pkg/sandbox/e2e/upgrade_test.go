package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
)

func TestOneNode(t *testing.T) {
	c := start(t, `
from: v1.7.1
release: {harvester: v1.7.2}
nodes: [{name: node-1}]
vms: [{name: busy}, {name: idle, stopped: true}]
iso: {toolkitImage: "rancher/harvester-upgrade-toolkit:v1.7.2"}`)
	c.inviteMigrations(t)
	vms := c.awaitVMs(t, "busy")
	generation := c.field(t, clusters, "local", "spec.rkeConfig.provisionGeneration")
	c.create(t, clusterVersions, "next", `spec: {isoURL: %q}`, c.ISOURL())
	c.create(t, plans, "up", `metadata: {annotations: {%supgrade-toolkit-image: mirror.test/own-upgrade-toolkit}},
		spec: {version: next, upgrade: patched, restoreVM: true}`, ours)

	var plan *upgradePlan
	stage(t, "one Job upgrades it, with no help from Rancher's hooks", func(t *testing.T) {
		plan = c.assertCleanEnd(t, "up")
		c.assertHostsUpgradedOnce(t)
		c.assertImagesReplaced(t)
		assert.Equal(t, "node-1", plan.Status.SingleNode)
		assert.Nil(t, plan.Status.ProvisionGeneration)
		assert.Equal(t, generation, c.field(t, clusters, "local", "spec.rkeConfig.provisionGeneration"))
		assert.ElementsMatch(t, []string{"up-node-upgrade-single-node-upgrade-node-1", "up-node-upgrade-restore-vm-node-1"},
			c.names(t, jobs, ours+"upgrade-component=node-upgrade"))
	})
	t.Run("the cluster-scoped Version is used", func(t *testing.T) {
		require.NotNil(t, plan.Status.Version)
		assert.Equal(t, c.ISOURL(), plan.Status.Version.ISOURL)
	})
	t.Run("only the VM that was running is started again", func(t *testing.T) {
		assert.NotEqual(t, vms["busy"], c.awaitVMs(t, "busy")["busy"])
		assert.Equal(t, "default/busy", c.field(t, configMaps, "up-restore-vm", "data.node-1"))
	})
	t.Run("spec.upgrade and the annotation choose every pod's image, even over the ISO's", func(t *testing.T) {
		want := map[string][]string{}
		for _, subcommand := range []string{"repo", "preload", "inspect-host", "inspect-cluster", "cluster-upgrade", "hold-agent", "single-node-upgrade", "restore-vm", "cleanup"} {
			want[subcommand] = []string{"mirror.test/own-upgrade-toolkit:patched"}
		}
		assert.Equal(t, want, c.imagesRun())
	})
	t.Run("no warning", func(t *testing.T) { c.assertQuiet(t, "up") })
	t.Run("migrations from v1.7.1 to v1.7.2", func(t *testing.T) { c.assertMigrations(t) })
}

func TestTwoNodesAndAWitness(t *testing.T) {
	c := start(t, `
from: v1.8.0
release: {harvester: v1.8.1}
nodes: [{name: node-1, role: management}, {name: node-2, role: management}, {name: witness, role: witness}]
vms: [{name: free, node: node-1}, {name: pinned, node: node-2, pinned: true}]`)
	c.inviteMigrations(t)
	vms := c.awaitVMs(t, "free", "pinned")

	stage(t, "spec.image waits for an image that is still importing", func(t *testing.T) {
		finishImport := c.HoldImport()
		defer finishImport()
		c.create(t, images, "own-iso", `metadata: {annotations: {harvesterhci.io/os-upgrade-image: "True"}},
			spec: {backend: cdi, sourceType: download, displayName: own-iso, url: %q, targetStorageClassName: longhorn-static}`, c.ISOURL())
		c.create(t, plans, "up", `spec: {image: own-iso, restoreVM: true, imagePreloadOption: {concurrency: -1}}`)
		plan := c.awaitPlan(t, "up", "a wait for the image", func(p *upgradePlan) bool {
			return len(p.Status.Blockers) > 0 && p.Status.Blockers[0].Object.Name == "own-iso"
		})
		assert.EqualValues(t, "ISODownloading", plan.Status.CurrentPhase)
		assert.Equal(t, "own-iso", plan.Status.ISOImageID)
		assert.Nil(t, plan.Status.Version)
		assert.Equal(t, []string{"own-iso"}, c.names(t, images, ""))
	})
	stage(t, "all three nodes are upgraded", func(t *testing.T) {
		c.assertCleanEnd(t, "up")
		c.assertHostsUpgradedOnce(t)
	})
	t.Run("the user's image is kept", func(t *testing.T) {
		assert.Empty(t, c.field(t, images, "own-iso", "metadata.deletionTimestamp"))
		assert.Empty(t, c.field(t, images, "own-iso", "metadata.ownerReferences"))
	})
	t.Run("the preload is skipped", func(t *testing.T) {
		assert.NotContains(t, c.imagesRun(), "preload")
		for _, node := range c.nodeNames() {
			assert.NotContains(t, strings.Join(c.Host(node).Commands(), "\n"), "images import", node)
		}
	})
	t.Run("the pinned VM is stopped and restored, and the other never stops", func(t *testing.T) {
		after := c.awaitVMs(t, "free", "pinned")
		assert.Equal(t, vms["free"], after["free"])
		assert.NotEqual(t, vms["pinned"], after["pinned"])
		assert.Equal(t, "default/pinned", c.field(t, configMaps, "up-restore-vm", "data.node-2"))
		assert.Equal(t, []string{"up-node-upgrade-restore-vm-node-2"}, c.names(t, jobs, ours+"job-type=restore-vm"))
		// The plan waits for the VM, and not for its Job.
		c.await(t, "the Job's report", func() error {
			if events := c.events(t, "up"); !strings.Contains(strings.Join(events, "\n"), "RestoreVMCompleted") {
				return fmt.Errorf("the events are %q", events)
			}
			return nil
		})
		assert.Subset(t, c.events(t, "up"), []string{
			"Normal VMShutdownCompleted vm-live-migrate-detector: Shutdown completed for 1 VM(s) on node node-2, success: 1, failed: 0",
			"Normal RestoreVMCompleted restore-vm: Restored 1 VMs for node node-2 during upgrade up, success: 1, failed: 0",
		})
	})
	t.Run("no warning", func(t *testing.T) { c.assertQuiet(t, "up") })
	t.Run("the report names both VMs, and outlives the plan and its events", func(t *testing.T) {
		require.NoError(t, c.client.CoreV1().Events("default").DeleteCollection(t.Context(), metav1.DeleteOptions{}, everything))
		c.remove(t, plans, "up")
		report := c.report(t)
		assert.Equal(t, []string{"up Succeeded"}, report.plans())
		assert.Equal(t, []string{"default/free node-1 to node-2", "default/free node-2 to node-1", "default/pinned node-2 Restarted"}, report.vms())
		assert.ElementsMatch(t, c.nodeNames(), report.timedNodes())
		assert.Equal(t, []string{"OptionSet"}, reasonsOf(report.Decisions))
		source := c.scenario.Source()
		assert.Equal(t, map[string]string{"harvester": source.Harvester, "kubernetes": source.KubeletVersion(), "os": source.OS, "rancher": source.Rancher}, report.Before)
		assert.True(t, report.Health.Checked)
		assert.Empty(t, report.Gaps)
	})
	t.Run("migrations from v1.8.0 to v1.8.1", func(t *testing.T) { c.assertMigrations(t) })
}

func TestSevenNodes(t *testing.T) {
	const isoToolkit = "rancher/harvester-upgrade-toolkit:v1.9.0"
	c := start(t, `
from: v1.8.2
release: {harvester: v1.9.0}
nodes: [{}, {}, {}, {}, {}, {}, {}]
# Longer than a reboot, so that a node is back before the planner has stopped.
rancher: {pauseDelay: 3s}
iso: {toolkitImage: "`+isoToolkit+`"}
plan: {imagePreloadOption: {concurrency: 2}, nodeUpgradeOption: {order: [node-6, node-7, node-5, node-4], pauseNodes: [node-4]}}`)
	c.inviteMigrations(t)
	vms := c.awaitVMs(t, "vm-1", "vm-2", "vm-3", "vm-4", "vm-5", "vm-6", "vm-7")

	stage(t, "two nodes preload at a time", func(t *testing.T) {
		var holds []*host.Hold
		for _, node := range c.nodeNames() {
			hold := c.Host(node).Hold("ctr import")
			defer hold.Release()
			holds = append(holds, hold)
		}
		importing := func() int {
			return len(slices.DeleteFunc(slices.Clone(holds), func(h *host.Hold) bool { return !isClosed(h.Reached()) }))
		}
		c.createPlan(t, "up")
		c.awaitPlan(t, "up", "two imports", func(p *upgradePlan) bool { return importing() >= 2 && len(p.nodesIn("ImagePreloading")) >= 2 })
		assert.Equal(t, "2", c.field(t, hostPlans, "up-image-preload", "spec.concurrency"))
		assert.Equal(t, 2, importing())
	})
	stage(t, "the workers go in order, and no node is cordoned while the last is paused", func(t *testing.T) {
		plan := c.awaitPlan(t, "up", "the first node to start", func(p *upgradePlan) bool {
			return p.reached("NodeUpgrading") && len(p.nodesIn("ImagePreloaded")) < 6
		})
		paused := plan.Status.NodeUpgradeStatuses["node-4"]
		assert.Equal(t, "UpgradePaused AdministrativelyPaused: Node upgrade paused as requested by the user",
			string(paused.State)+" "+paused.Reason+": "+paused.Message)

		assert.Contains(t, c.awaitBlocker(t, "up", "NodePaused"), "Rancher is paused")
		assert.Equal(t, []string{"node-6", "node-7", "node-5"}, c.writeOrder()[3:])
		assert.Empty(t, c.cordoned(t))
		plan = c.plan(t, "up")
		assert.Contains(t, plan.conditions(), "Progressing=True NodeUpgrading: node upgrade paused: node-4")
		// A new generation in status shows that the manager has looked again.
		c.patch(t, plans, "up", `spec: {force: true}`)
		plan = c.awaitPlan(t, "up", "another look", func(p *upgradePlan) bool {
			return p.condition("Progressing").ObservedGeneration == p.Generation
		})
		assert.Equal(t, "UpgradePaused", plan.state("node-4"))
		assert.Empty(t, c.names(t, jobs, ours+"node=node-4"))
		assert.False(t, c.isAskedFor(t, "node-4"))
		assert.Equal(t, c.scenario.Source().KubeletVersion(), c.field(t, nodes, "node-4", "status.nodeInfo.kubeletVersion"))
	})
	t.Run("the temporary changes are in force meanwhile", func(t *testing.T) { c.assertNodePhaseChanges(t) })
	stage(t, "once it is resumed, all nodes are upgraded", func(t *testing.T) {
		c.patch(t, plans, "up", `spec: {nodeUpgradeOption: {pauseNodes: []}}`)
		c.assertCleanEnd(t, "up")
		c.assertHostsUpgradedOnce(t)
		c.assertImagesReplaced(t)
		assert.Equal(t, vms, c.vmIDs(t), "every VM ran throughout")
	})
	t.Run("the ISO's toolkit runs what comes after the preload", func(t *testing.T) {
		run := c.imagesRun()
		own := c.PodRuns()[0]
		require.Equal(t, "upgrade-manager", own.Command[0])
		for _, subcommand := range []string{"repo", "preload"} {
			assert.Equal(t, []string{own.Image}, run[subcommand], subcommand)
		}
		for _, subcommand := range []string{"inspect-host", "inspect-cluster", "cluster-upgrade", "hold-agent", "skip-manifests", "pre-drain", "post-drain", "cleanup"} {
			require.Len(t, run[subcommand], 1, subcommand)
			assert.Equal(t, host.Qualify(isoToolkit), host.Qualify(run[subcommand][0]), subcommand)
		}
	})
	t.Run("no warning", func(t *testing.T) { c.assertQuiet(t, "up") })
	t.Run("migrations from v1.8.2 to v1.9.0", func(t *testing.T) { c.assertMigrations(t, tracesFromV18ToV19...) })
}

// isAskedFor reports whether Rancher has asked for a node's pre-drain.
func (c *cluster) isAskedFor(t *testing.T, node string) bool {
	t.Helper()
	machine := c.find(t, nodes, node).GetAnnotations()["cluster.x-k8s.io/machine"]
	return slices.ContainsFunc(c.names(t, machinePlans, "rke.cattle.io/machine-name="+machine), func(secret string) bool {
		return c.find(t, machinePlans, secret).GetAnnotations()["rke.cattle.io/pre-drain"] != ""
	})
}

// assertNodePhaseChanges checks the temporary changes under which several nodes are upgraded.
func (c *cluster) assertNodePhaseChanges(t *testing.T) {
	t.Helper()
	fields := c.temporaryFields(t)
	assert.Equal(t, "1800", fields[replenishmentInterval])
	assert.Equal(t, "false", fields[deschedulerEnabled])
	assert.Equal(t, `{"workloadUpdateMethods":[]}`, fields[updateMethods])
	assert.Contains(t, fields[upgradeStrategy], ours+"pre-hook")
	assert.Contains(t, fields[upgradeStrategy], ours+"post-hook")
	assert.FileExists(t, c.hostPath("node-1", "/var/lib/rancher/rke2/server/manifests/rke2-multus.yaml.skip"))
}
