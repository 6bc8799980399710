package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const managementNodes, workers = 3, 24

// BenchmarkWorkerTier times 24 workers with one VM each, one at a time and four at a time.
func BenchmarkWorkerTier(b *testing.B) {
	// Each volume has its other replicas on management nodes.
	unshared := func(worker string) []string { return []string{worker, "node-1", "node-2"} }
	dice := rand.New(rand.NewPCG(1, 1))
	random := func(string) (nodes []string) {
		for _, index := range dice.Perm(managementNodes + workers)[:3] {
			nodes = append(nodes, fmt.Sprint("node-", index+1))
		}
		return nodes
	}
	var serial time.Duration
	for _, run := range []struct {
		name           string
		maxUnavailable int
		place          func(worker string) []string
	}{{"serial", 1, unshared}, {"unshared", 4, unshared}, {"random", 4, random}} {
		b.Run(run.name, func(b *testing.B) {
			took := timeWorkers(b, run.maxUnavailable, run.place)
			figures(b, map[string]float64{"workers-s": took.Seconds()})
			if run.maxUnavailable == 1 {
				serial = took
			} else if serial > 0 {
				b.ReportMetric(serial.Seconds()/took.Seconds(), "x-serial")
			}
		})
	}
}

// timeWorkers runs from the release of the last management node to that of the last worker.
func timeWorkers(b *testing.B, maxUnavailable int, place func(worker string) []string) time.Duration {
	described := parse(b, managementNodes+workers, fmt.Sprintf(`
vms: []
hosts: {"*": {bootTime: 10s}}
plan: {nodeUpgradeOption: {maxUnavailable: %d}}`, maxUnavailable))
	for _, worker := range described.Nodes[managementNodes:] {
		described.VMs = append(described.VMs, scenario.VM{Node: worker.Name, ReplicaNodes: place(worker.Name)})
	}
	r := start(b, described)
	require.NoError(b, r.CreatePlan(b.Context(), planName))
	r.await(func(plan *v1beta1.UpgradePlan) bool { return upgradedNodes(plan) >= managementNodes })
	began := time.Now()
	r.await(reached(v1beta1.PhaseNodeUpgraded))
	took := time.Since(began)
	r.await(finished)
	r.stop()
	return took
}
