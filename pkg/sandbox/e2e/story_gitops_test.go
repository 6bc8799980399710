package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// gitManifest has the plan before its Version, as a tool that sorts by kind sends them.
const gitManifest = `
apiVersion: management.harvesterhci.io/v1beta1
kind: UpgradePlan
metadata: {name: %s}
spec: {version: v1.8.0, nodeUpgradeOption: {pauseNodes: []}}
---
apiVersion: harvesterhci.io/v1beta1
kind: Version
metadata: {name: v1.8.0, namespace: harvester-system}
spec: {isoURL: %q}
`

func TestStoryGitOps(t *testing.T) {
	c := start(t, `nodes: [{role: management}, {role: worker}]`)
	manifest := func(plan string) string { return fmt.Sprintf(gitManifest, plan, c.ISOURL()) }
	apply := func(t *testing.T, plan string) {
		c.kubectl(t, manifest(plan), "apply", "--server-side", "--force-conflicts", "-f", "-")
	}
	// sync is a GitOps tool at its harshest: it also drops whatever others have added.
	sync := func(t *testing.T, plan string) {
		c.await(t, "the manifest to be put back", func() error {
			if output, err := c.tryKubectl(t, manifest(plan), "replace", "-f", "-"); err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			return nil
		})
		apply(t, plan)
	}

	stage(t, "the one file passes a dry run, which stores nothing", func(t *testing.T) {
		assert.Contains(t, c.kubectl(t, manifest("first"), "apply", "--dry-run=server", "-f", "-"), "names no Version")
		assert.ErrorContains(t, c.tryCreate(t, plans, "alone", `spec: {version: v1.8.0}`), `Not found: "v1.8.0"`, "without its Version a plan is still refused")
		assert.Empty(t, c.names(t, plans, ""))
	})

	stage(t, "a plan that is aborted early undoes everything, and is not started again", func(t *testing.T) {
		finishImport := c.HoldImport()
		defer finishImport()
		apply(t, "first")
		c.awaitPhase(t, "first", "ISODownloading")
		c.succeed(t, "abort")
		aborted := c.awaitFailure(t, "first", "aborted")
		assert.Empty(t, c.helperObjects(t))

		sync(t, "first")
		assert.Equal(t, aborted.UID, c.plan(t, "first").UID)
		assert.Equal(t, aborted.Status, c.plan(t, "first").Status)
	})

	stage(t, "a pause of the plan outlasts the manifest", func(t *testing.T) {
		finishImport := c.HoldImport()
		defer finishImport()
		apply(t, "second")
		c.awaitPhase(t, "second", "ISODownloading")
		c.succeed(t, "pause")
		c.succeed(t, "pause", "node-2")
		c.awaitPlan(t, "second", "the orders", func(p *upgradePlan) bool { return p.Status.Orders.Paused && p.Status.Orders.PausedNodes != nil })
		sync(t, "second")
		require.NotContains(t, c.plan(t, "second").Annotations, ours+"paused")
		finishImport()

		c.awaitBlocker(t, "second", "PlanPaused")
		assert.Regexp(t, `second .* ISODownloaded .* v1\.8\.0 +Paused +0/2 +PlanPaused\n`, c.kubectl(t, "", "get", "up"))
	})

	stage(t, "so does the pause of a node, with the manifest applied in every phase", func(t *testing.T) {
		c.succeed(t, "resume")
		c.awaitPlan(t, "second", "the resume", func(p *upgradePlan) bool { return !p.Status.Orders.Paused })
		synced := 0
		plan := c.awaitPlan(t, "second", "node-2 to be next", func(p *upgradePlan) bool {
			if len(p.phases()) > synced {
				synced = len(p.phases())
				sync(t, "second")
			}
			return slices.Contains(p.waitsFor(), "NodePaused node-2")
		})
		assert.Empty(t, plan.Spec.NodeUpgradeOption.PauseNodes)
		assert.Zero(t, c.Host("node-2").ElementalRuns())
		assert.Equal(t, "False NodeUpgrading", fmt.Sprint(plan.condition("Ready").Status, " ", plan.condition("Ready").Reason))
	})

	stage(t, "the plan is Ready once it has succeeded", func(t *testing.T) {
		c.succeed(t, "resume", "node-2")
		c.kubectl(t, "", "wait", "--for=condition=Ready", "up/second", "--timeout=10m")
		assert.EqualValues(t, "Succeeded", c.plan(t, "second").Status.CurrentPhase)
		c.assertCleanEnd(t, "second")

		c.patch(t, plans, "second", `spec: {force: true}`)
		c.kubectl(t, "", "wait", "--for=condition=Ready", "up/second", "--timeout=1m")
	})
}
