package e2e

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestStoryCanary is the recipe "A canary, then one node at a time".
func TestStoryCanary(t *testing.T) {
	// The last reboots are long enough for the plan to mention them.
	c := start(t, `
nodes: [{name: node-1, role: management}, {name: node-2, role: worker}, {name: node-3, role: worker}]
manager: {replicas: 2}
hosts: {node-2: {bootTime: 6s}, node-3: {bootTime: 6s}}`)
	const plan, component = "careful", "harvester-cluster-repo"
	approveNext := func(t *testing.T) (node string) {
		said := c.succeed(t, "resume", "--next")
		found := regexp.MustCompile(`^Node (\S+) is next, and is now approved`).FindStringSubmatch(said)
		require.NotNil(t, found, said)
		return found[1]
	}
	awaitPause := func(t *testing.T, done int) {
		c.awaitPlan(t, plan, "the next node's pause", func(p *upgradePlan) bool {
			return len(p.nodesIn("PostDrained")) == done && len(p.Status.Blockers) == 1 && p.Status.Blockers[0].Reason == "NodePaused"
		})
	}
	scale := func(t *testing.T, replicas int) {
		c.patch(t, deployments.in("cattle-system"), component, `spec: {replicas: %d}`, replicas)
	}

	finishImport := c.HoldImport()
	defer finishImport()
	c.succeed(t, "start", "--iso-url", c.ISOURL(), "--name", plan, "--pause", "all", "--soak", "30m")
	watched := c.inBackground(t, "status", "--watch")

	stage(t, "the canary is approved before Rancher asks for it, and only the canary", func(t *testing.T) {
		canary := c.HoldPods("node-1", "pre-drain", "", "")
		defer canary.Release()
		assert.Equal(t, "node-1", approveNext(t))
		assert.Contains(t, c.succeed(t, "resume", "--next"), "node-1 is next, and is approved already")
		finishImport()
		c.awaitSignal(t, plan, "the canary's turn", canary.Reached())
		said, code := c.plugin(t, "resume", "--next")
		assert.Equal(t, 1, code, said)
		assert.Equal(t, []string{"node-2", "node-3"}, c.plan(t, plan).Spec.NodeUpgradeOption.PauseNodes)
		canary.Release()
		awaitPause(t, 1)
	})

	var second string
	stage(t, "a component that broke after the canary holds the next node, which names it", func(t *testing.T) {
		scale(t, 0)
		second = approveNext(t)
		c.awaitOnly(t, plan, "HealthGate "+component)
		assert.Empty(t, c.cordoned(t))
		status := c.succeed(t, "status")
		assert.Regexp(t, `(?s)node-1 +done .*HealthGate on `+second+`\n +Object +Deployment cattle-system/`+component, status)
		assert.Contains(t, status, " kubectl upgradeplan set --skip-health-gate\n")
		assert.Regexp(t, `(?s)`+second+` is next, and is approved already.*What still holds it:.*`+component, c.succeed(t, "resume", "--next"))
	})
	stage(t, "after the repair the soak begins", func(t *testing.T) {
		scale(t, 1)
		c.awaitOnly(t, plan, "Soaking "+second)
	})
	stage(t, "a pause of the whole plan holds an approved node, also once the soak is over", func(t *testing.T) {
		c.succeed(t, "pause")
		c.succeed(t, "set", "--soak", "2s")
		c.awaitOnly(t, plan, "PlanPaused "+second)
		assert.Zero(t, c.preDrains(second))
		assert.Empty(t, c.cordoned(t))
		assert.Contains(t, c.succeed(t, "resume"), "these nodes are paused")
		awaitPause(t, 2)
		assert.Equal(t, 1, c.Host(second).ElementalRuns())
	})
	stage(t, "the last node is approved, and no reboot was taken for trouble", func(t *testing.T) {
		c.succeed(t, "resume", "--all")
		c.assertCleanEnd(t, plan)
		c.assertHostsUpgradedOnce(t)
		output, code := watched.result(t)
		assert.Zero(t, code, output)
		assert.Contains(t, output, "node "+second+" rebooting\n")
		assert.NotRegexp(t, `delete node|NodeNotBack|PostDrained`, output)
	})
}
