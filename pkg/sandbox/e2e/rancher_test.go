package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRancherStraysFromTheProtocol(t *testing.T) {
	c := start(t, `
nodes: [{role: management}, {role: management}]
rancher: {skipHooks: [node-2]}`)
	first := c.HoldPods("node-1", "pre-drain", "", "")
	defer first.Release()
	const strategy = "spec.rkeConfig.upgradeStrategy"
	c.provoked = []string{
		"rule 6: the drain hooks were removed before Rancher had finished",
		"rule 6: provisionGeneration changed a second time in one upgrade, from 1 to 2",
	}
	for _, secret := range c.names(t, machinePlans, "rke.cattle.io/machine-name") {
		if c.field(t, machinePlans, secret, "type") == "rke.cattle.io/machine-plan" {
			c.patch(t, machinePlans, secret, `metadata: {annotations: {%spre-hook: left-over, rke.cattle.io/drain-done: left-over}}`, ours)
		}
	}
	c.createPlan(t, "up")

	stage(t, "answers left by an earlier upgrade are gone before the rollout", func(t *testing.T) {
		c.awaitSignal(t, "up", "the first node's turn", first.Reached())
		for _, secret := range c.names(t, machinePlans, "rke.cattle.io/machine-name") {
			assert.NotContains(t, c.find(t, machinePlans, secret).GetAnnotations(), ours+"pre-hook")
			assert.NotContains(t, c.find(t, machinePlans, secret).GetAnnotations(), "rke.cattle.io/drain-done")
		}
	})
	stage(t, "hooks that are removed come back, with a warning", func(t *testing.T) {
		hooks := c.field(t, clusters, "local", strategy)
		c.patch(t, clusters, "local", `spec: {rkeConfig: {upgradeStrategy: {workerDrainOptions: {preDrainHooks: null}}}}`)
		c.awaitPlan(t, "up", "the hooks and a warning", func(*upgradePlan) bool {
			return c.field(t, clusters, "local", strategy) == hooks &&
				strings.Contains(strings.Join(c.events(t, "up"), "\n"), "Warning DrainHooksRestored")
		})
	})
	stage(t, "a node that Rancher upgraded without hooks is named", func(t *testing.T) {
		first.Release()
		assert.Contains(t, c.awaitBlocker(t, "up", "NodeUpgradedWithoutHooks"), "node-2 Node node-2")
		assert.Equal(t, c.scenario.Source().KubeletVersion(), c.field(t, nodes, "node-2", "status.nodeInfo.kubeletVersion"), "its agent is held")
		assert.Zero(t, c.Host("node-2").Reboots())
	})
	stage(t, "another round empties the finished node again and upgrades only the other", func(t *testing.T) {
		cleaning := c.Host("node-2").Hold("ctr rm")
		defer cleaning.Release()
		blockers := c.plan(t, "up").Status.Blockers
		require.Len(t, blockers, 1)
		command, _, _ := strings.Cut(blockers[0].Remedy, "; ")
		c.kubectl(t, "", strings.Fields(strings.ReplaceAll(command, "'", ""))[1:]...)
		c.awaitSignal(t, "up", "the image cleanup", cleaning.Reached())
		assert.Equal(t, c.original[upgradeStrategy], c.field(t, clusters, "local", strategy), "hooks that nobody would answer")
		cleaning.Release()
		c.assertCleanEnd(t, "up")
		c.assertHostsUpgradedOnce(t)
		assert.Len(t, c.names(t, jobs, ours+"node=node-1,"+ours+"job-type=pre-drain"), 2)
		assert.Len(t, c.names(t, jobs, ours+"node=node-2,"+ours+"job-type=pre-drain"), 1)
	})
}
