package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var rancherCases = map[string]fieldCase{
	"expired-certificates/before": {says: []string{"kube-controller-manager, kube-scheduler", "is node node-3", "have probably expired"}},
	"orphaned-machine":            {says: []string{"custom-0rphan", "stray", "Remedy: "}},
	"paused-cluster/before":       {says: []string{"spec.paused", `{"spec":{"paused":false}}`}},
	"dead-node":                   {shown: blocks("NodeNotBack", "node-2", "Node node-2", "delete its Node and its Machine", "last heartbeat was at", "quorum")},
	"dead-node/removed": {says: []string{"node-2"}, ended: func(r *fieldRun, t *testing.T) {
		assert.NotContains(t, r.plan(t, r.current).Status.NodeUpgradeStatuses, "node-2")
		r.scenario.Nodes = slices.Delete(slices.Clone(r.scenario.Nodes), 1, 2)
	}},
	"dead-node/secret": {shown: blocks("DrainAbandoned", "", "Secret fleet-local/custom-", "kubectl delete machines", "its node is gone")},
	"double-drain": {shown: func(r *fieldRun, t *testing.T) {
		cordoned, started := r.cordoned(t), r.plan(t, r.current).nodesIn("PreDraining")
		require.Len(t, cordoned, 2)
		require.Len(t, started, 1)
		queued := cordoned[1-slices.Index(cordoned, started[0])]
		r.assertBlocker(t, "NodeQueued", queued, "Node "+queued, "none", "waits for "+started[0])
	}},
	"expired-certificates/during": {
		shown: blocks("WaitingForRancher", "node-3", "RKEControlPlane fleet-local/local", "rotate", "node(s) node-3: waiting for probes"),
	},
	"late-node": {says: []string{"node-4", "will be upgraded too"}, ended: func(r *fieldRun, t *testing.T) {
		assert.Equal(t, 1, r.Host("node-4").ElementalRuns())
	}},
	"paused-cluster/cluster-job": {shown: blocks("ClusterAPIPaused", "", "Cluster", `{"spec":{"paused":false}}`, "spec.paused")},
	"paused-cluster/node-phase":  {shown: blocks("ClusterPaused", "", "Cluster", `{"spec":{"paused":false}}`, "spec.paused")},
	"rancher-webhook-down": {shown: func(r *fieldRun, t *testing.T) {
		r.assertBlocker(t, "RequestRefused", "", "", "keeps trying", "failed calling webhook")
		assert.EqualValues(t, "NodeUpgrading", r.plan(t, r.current).Status.CurrentPhase)
	}},
}
