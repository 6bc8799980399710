package neighbours

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/longhorn"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const (
	webVolume    = longhornPath + "volumes/pvc-default-web"
	budgets      = "/apis/policy/v1/namespaces/longhorn-system/poddisruptionbudgets/"
	longhornPods = "/api/v1/namespaces/longhorn-system/pods/"
)

// modes returns the mode of a VM's replica on each node.
func (c *cluster) modes(vm string) map[string]string {
	var byReplica map[string]string
	require.NoError(c.t, json.Unmarshal([]byte(c.get(longhornPath+"engines/pvc-default-"+vm+"-e-0").at("status", "replicaModeMap")), &byReplica))
	byNode := map[string]string{}
	for replica, mode := range byReplica {
		byNode[c.get(longhornPath+"replicas/"+replica).at("spec", "nodeID")] = mode
	}
	return byNode
}

func (c *cluster) instanceManager(node string) string {
	managers := c.list(longhornPath + "instancemanagers?labelSelector=longhorn.io/node=" + node)
	require.NotEmpty(c.t, managers)
	for _, manager := range managers {
		if manager.at("status", "instanceReplicas") != "" {
			return manager.GetName()
		}
	}
	return managers[0].GetName()
}

func (c *cluster) reboot(node string) {
	c.patch(nodes+node+"/status", `{"status":{"nodeInfo":{"bootID":%q}}}`, uuid.NewUUID())
}

// heal leaves the nodes schedulable and the volumes whole for the next test.
func (c *cluster) heal() {
	for _, node := range c.scenario.StorageNodes() {
		c.patch(nodes+node, `{"spec":{"unschedulable":false,"taints":null}}`)
	}
	c.awaitScheduler()
	healthy := open(c.t, "")
	healthy.settle("longhorn", "kubevirt")
	assert.Equal(c.t, "healthy", c.get(webVolume).at("status", "robustness"))
}

func TestReplicasFailWithTheirInstanceManagerAndRebuildOnlyAfterTheUncordon(t *testing.T) {
	c := open(t, "longhorn: {rebuildDelay: 1h}")
	t.Cleanup(c.heal)
	manager := c.instanceManager("node-5")

	c.cordon("node-5", true)
	c.settle("longhorn")
	require.False(t, c.exists(budgets+manager), "the node can be spared")
	assert.Equal(t, "RW", c.modes("web")["node-5"], "a cordon harms no replica")

	c.remove(longhornPods + manager)
	c.settle("longhorn")
	assert.Equal(t, map[string]string{"node-1": "RW", "node-2": "RW", "node-4": "RW", "node-5": "ERR"}, c.modes("web"))
	assert.Equal(t, "degraded", c.get(webVolume).at("status", "robustness"))

	c.cordon("node-5", false)
	c.settle("longhorn")
	assert.Equal(t, "WO", c.modes("web")["node-5"])
	assert.Equal(t, "degraded", c.get(webVolume).at("status", "robustness"))
	assert.True(t, c.exists(budgets+c.instanceManager("node-5")))
}

func TestAnUnseenRebootStillFailsReplicas(t *testing.T) {
	c := open(t, "longhorn: {neverRebuild: [node-5]}")
	t.Cleanup(c.heal)

	c.reboot("node-5")
	c.settle("longhorn")

	assert.Equal(t, "ERR", c.modes("web")["node-5"])
}

func TestBudgetsHoldANodeThatCannotBeSpared(t *testing.T) {
	t.Run("a volume is attached", func(t *testing.T) {
		c := open(t, "")
		t.Cleanup(c.heal)
		node := c.get(webVolume).at("status", "currentNodeID")
		c.cordon(node, true)
		c.settle("longhorn")
		assert.True(t, c.exists(budgets+c.instanceManager(node)))
	})

	t.Run("a stale engine is listed", func(t *testing.T) {
		c := open(t, "longhorn: {staleEngine: [node-5]}")
		t.Cleanup(c.heal)
		standIns, err := standin.Connect(c.config)
		require.NoError(t, err)
		require.NoError(t, longhorn.SeedStaleEngines(t.Context(), standIns, c.scenario))
		manager := c.instanceManager("node-5")

		c.cordon("node-5", true)
		c.settle("longhorn")
		assert.True(t, c.exists(budgets+manager))

		c.remove(budgets + manager)
		c.settle("longhorn")
		assert.False(t, c.exists(budgets+manager), "deleting the budget is the cure")
		c.remove(longhornPods + manager)
	})
}
