package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var rancherCases = map[string]fieldCase{
	"hostname-label":            {says: []string{"Node node-3", "Node-3.example.net", "node-label"}},
	"left-drain-request/before": {says: []string{"Secret fleet-local/custom-", `drain node "node-2"`, "harvesterhci.io/pre-hook-"}},
	"left-drain-request/node-phase": {shown: func(r *fieldRun, t *testing.T) {
		r.assertBlocker(t, "DrainRequestOutOfTurn", "node-2", "Secret fleet-local/custom-", "kubectl uncordon node-2", "earlier rollout")
		assert.Zero(t, r.starts("pre-drain", "node-2"))
	}},
	"paused-planner/before":       {says: []string{"cluster.x-k8s.io/paused"}},
	"paused-planner/node-phase":   {shown: blocks("ClusterPaused", "", "RKEControlPlane", "cluster.x-k8s.io/paused-")},
	"unready-machine/before":      {says: []string{"PIDPressure", "is node node-1"}},
	"unready-machine/node-phase":  {says: []string{"Warning", "non-ready bootstrap machine(s) node-1", "PIDPressure"}},
	"workload-budget":             {shown: blocks("DrainBlocked", "node-1", "PodDisruptionBudget default/ledger", "kubectl delete pod -n default ledger-", "no eviction")},
	"expired-certificates/before": {says: []string{"kube-controller-manager, kube-scheduler", "is node node-3", "have probably expired"}},
	"orphaned-machine":            {says: []string{"custom-0rphan", "stray", "Remedy: "}},
	"paused-cluster/before":       {says: []string{"spec.paused", `{"spec":{"paused":false}}`}},
	"dead-node":                   {shown: blocks("NodeNotBack", "node-2", "Node node-2", "kubectl delete node node-2", "last heartbeat was at", "quorum")},
	"dead-node/removed": {says: []string{"node-2"}, ended: func(r *fieldRun, t *testing.T) {
		assert.NotContains(t, r.plan(t, r.current).Status.NodeUpgradeStatuses, "node-2")
		report := r.report(t)
		assert.Contains(t, reasonsOf(report.Membership), "NodeRemoved")
		assert.NotContains(t, report.timedNodes(), "node-2")
		r.scenario.Nodes = slices.Delete(slices.Clone(r.scenario.Nodes), 1, 2)
	}},
	"dead-node/machine": {shown: blocks("DrainAbandoned", "", "Secret fleet-local/custom-", "kubectl delete machines", "its node is gone")},
	"double-drain": {shown: func(r *fieldRun, t *testing.T) {
		cordoned, started := r.cordoned(t), r.plan(t, r.current).nodesIn("PreDraining")
		require.Len(t, cordoned, 2)
		require.Len(t, started, 1)
		queued := cordoned[1-slices.Index(cordoned, started[0])]
		r.assertBlocker(t, "NodeQueued", queued, "Node "+queued, "none", "waits for "+started[0])
	}},
	"expired-certificates/during": {
		shown: func(r *fieldRun, t *testing.T) {
			r.assertBlocker(t, "WaitingForRancher", "node-3", "RKEControlPlane fleet-local/local", "rotate", "node-3: waiting for probes", "kube-scheduler")
			assert.NotContains(t, fmt.Sprint(r.plan(t, r.current).Status.Blockers), "node-2", "a node that only awaits its turn")
		},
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
