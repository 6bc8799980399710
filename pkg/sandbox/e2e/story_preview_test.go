package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestStoryPreviewPrepareWindowReport is the recipe "Preview, prepare, window, report".
func TestStoryPreviewPrepareWindowReport(t *testing.T) {
	c := start(t, `{nodes: [{}, {}, {}], vms: [{name: web, node: node-1}, {name: pinned, node: node-3, pinned: true}, {name: idle, node: node-2, stopped: true}]}`)
	manifest, err := json.Marshal(c.Version())
	require.NoError(t, err)
	c.kubectl(t, string(manifest), "apply", "-f", "-")
	running := c.awaitVMs(t, "web", "pinned")
	window := func(fromNow time.Duration) string {
		opens := time.Now().UTC().Add(fromNow)
		return opens.Format("Mon 15:04-") + opens.Add(6*time.Hour).Format("15:04") + " UTC"
	}
	flags := []string{"--version", "v1.8.0", "--restore-vm", "--prepare-only", "--window", window(24 * time.Hour)}
	run := func(t *testing.T, command string, more ...string) string {
		return c.succeed(t, slices.Concat([]string{command}, flags, more)...)
	}
	type named struct{ Name string }
	var preview struct {
		Components []struct{ Name, Before, After string }
		Nodes      []struct {
			Name     string
			Migrates []string
			Stops    []named
		}
		Duration struct{ Plan string }
	}

	stage(t, "the preview changes nothing", func(t *testing.T) {
		writes := c.AdminWrites()
		assert.Regexp(t, `v1.8.0 +v1.8.0 +verified +Available`, c.succeed(t, "versions"))
		require.NoError(t, json.Unmarshal([]byte(run(t, "preview", "-o", "json")), &preview))
		for _, component := range preview.Components {
			assert.NotEmpty(t, component.Before, component.Name)
			assert.NotEmpty(t, component.After, component.Name)
		}
		assert.Empty(t, preview.Duration.Plan)
		assert.Contains(t, run(t, "preview", "-o", "markdown"), "- **default/pinned:** off for the turn of node-3")
		t.Log("\n" + run(t, "preview"))

		unconsented, code := c.plugin(t, "preview", "--version", "v1.8.0")
		assert.Equal(t, 1, code)
		assert.Regexp(t, `node-3 +management +0 +0 +held by 1 VM`, unconsented)
		assert.Equal(t, writes, c.AdminWrites())
	})
	stage(t, "prepared and then approved, the plan touches nothing outside its window", func(t *testing.T) {
		run(t, "start", "--name", "main")
		c.awaitBlocker(t, "main", "Prepared")
		c.succeed(t, "resume")
		plan := c.awaitPlan(t, "main", "only the window", func(p *upgradePlan) bool {
			return len(p.Status.Blockers) == 1 && p.Status.Blockers[0].Reason == "OutsideWindow"
		})
		assert.False(t, plan.reached("ClusterUpgrading"))
		c.assertOnRelease(t, c.scenario.Source())
		assert.Equal(t, running, c.awaitVMs(t, "web", "pinned"))
	})
	stage(t, "in the window it upgrades", func(t *testing.T) {
		c.succeed(t, "set", "--window", window(-time.Hour))
		c.assertCleanEnd(t, "main")
		assert.Contains(t, c.succeed(t, "status", "--watch"), "Succeeded")
	})

	t.Run("the report says what the preview said", func(t *testing.T) {
		var report struct {
			After struct{ Harvester string }
			Nodes []named
			VMs   []struct {
				Name       string
				Migrations []struct{ From string }
				Outages    []struct{ Node string }
			}
		}
		require.NoError(t, json.Unmarshal([]byte(c.succeed(t, "report", "-o", "json")), &report))
		var order []named
		var toStop, stopped, toMigrate, migrated []string
		for _, node := range preview.Nodes {
			order = append(order, named{node.Name})
			for _, vm := range node.Stops {
				toStop = append(toStop, vm.Name+" on "+node.Name)
			}
			for _, vm := range node.Migrates {
				toMigrate = append(toMigrate, vm+" from "+node.Name)
			}
		}
		for _, vm := range report.VMs {
			for _, outage := range vm.Outages {
				stopped = append(stopped, vm.Name+" on "+outage.Node)
			}
			if len(vm.Migrations) > 0 {
				migrated = append(migrated, vm.Name+" from "+vm.Migrations[0].From)
			}
		}
		assert.Equal(t, []named{{"node-1"}, {"node-3"}, {"node-2"}}, order, "Rancher's order is not that of the names")
		assert.Equal(t, order, report.Nodes)
		assert.Equal(t, []string{"default/pinned on node-3"}, toStop)
		assert.Equal(t, toStop, stopped)
		assert.Equal(t, []string{"default/web from node-1"}, toMigrate)
		assert.Equal(t, toMigrate, migrated)
		assert.Equal(t, preview.Components[0].After, report.After.Harvester)
		assert.Contains(t, c.succeed(t, "report", "-o", "markdown"), "default/pinned")
	})
	t.Run("the next preview goes by this upgrade", func(t *testing.T) {
		assert.Contains(t, strings.Join(strings.Fields(run(t, "preview")), " "), "this cluster's last upgrade (v1.7.1 to v1.8.0")
	})
}
