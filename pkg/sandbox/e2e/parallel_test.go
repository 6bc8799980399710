package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWorkersGoTogetherInsideTheWindow(t *testing.T) {
	// A window of one minute that closed twelve hours ago.
	closed := time.Now().UTC().Add(-12 * time.Hour).Truncate(time.Minute)
	c := start(t, fmt.Sprintf(`
nodes: [{role: management}, {role: worker}, {role: worker}, {role: worker}]
vms: [{name: vm, node: node-2, replicas: 4}]
plan: {nodeUpgradeOption: {maxUnavailable: 100%%, window: {start: %q, end: %q}}}`,
		closed.Format("15:04"), closed.Add(time.Minute).Format("15:04")))
	workers := c.nodeNames()[1:]

	t.Run("values that Rancher would misread are refused", func(t *testing.T) {
		for _, value := range []string{"0", `"0"`, "-1", "0%", "101%", "many"} {
			err := c.tryCreate(t, plans, "bad", `spec: {version: v1.8.0, nodeUpgradeOption: {maxUnavailable: %s}}`, value)
			assert.ErrorContains(t, err, "must be a number from 1, or a percentage from 1% to 100%", value)
		}
	})
	c.createPlan(t, "up")
	stage(t, "no node starts outside the window", func(t *testing.T) {
		assert.Contains(t, c.awaitBlocker(t, "up", "OutsideWindow"), "opens at "+closed.Add(24*time.Hour).Format(time.RFC3339))
		assert.Empty(t, c.names(t, jobs, ours+"node"))
		assert.Equal(t, "3", c.field(t, clusters, "local", "spec.rkeConfig.upgradeStrategy.workerConcurrency"))
	})
	var release []func()
	for _, worker := range workers {
		hold := c.Host(worker).Hold("elemental upgrade")
		defer hold.Release()
		release = append(release, hold.Release)
	}
	stage(t, "workers that share a volume go one by one, and say why", func(t *testing.T) {
		c.patch(t, plans, "up", `spec: {nodeUpgradeOption: {window: null}}`)
		plan := c.awaitPlan(t, "up", "one worker to be under way", func(p *upgradePlan) bool {
			return p.state("node-1") == "PostDrained" && len(p.nodesIn("PostDraining")) > 0
		})
		assert.Contains(t, c.awaitBlocker(t, "up", "VolumeReplicasShort"), "Volume longhorn-system/pvc-default-vm")
		require.Len(t, plan.nodesIn("ImagePreloaded"), 2)
	})
	stage(t, "with the volume waived they are all under way together", func(t *testing.T) {
		c.patch(t, plans, "up", `metadata: {annotations: {%swaive-volumes: pvc-default-vm}}`, ours)
		c.awaitPlan(t, "up", "three workers in post-drain", func(p *upgradePlan) bool { return len(p.nodesIn("PostDraining")) == 3 })
		for _, release := range release {
			release()
		}
		c.assertCleanEnd(t, "up")
		c.assertHostsUpgradedOnce(t)
	})
}
