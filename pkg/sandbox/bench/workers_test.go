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
	const zones = 3
	dice := rand.New(rand.NewPCG(1, 1))
	worker := func(index int) string { return fmt.Sprint("node-", managementNodes+1+index) }
	unshared := func(volume int) []string { return []string{worker(volume), "node-1", "node-2"} }
	zoned := func(int) (nodes []string) {
		for zone := range zones {
			nodes = append(nodes, worker(zone*workers/zones+dice.IntN(workers/zones)))
		}
		return nodes
	}
	random := func(int) (nodes []string) {
		for _, index := range dice.Perm(workers)[:3] {
			nodes = append(nodes, worker(index))
		}
		return nodes
	}
	var serial time.Duration
	for _, run := range []struct {
		name                    string
		maxUnavailable, volumes int
		place                   func(volume int) []string
	}{{"serial", 1, workers, unshared}, {"unshared", 4, workers, unshared}, {"zones", 4, 300, zoned}, {"random", 4, 100, random}} {
		b.Run(run.name, func(b *testing.B) {
			took := timeWorkers(b, run.maxUnavailable, run.volumes, run.place)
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
func timeWorkers(b *testing.B, maxUnavailable, volumes int, place func(volume int) []string) time.Duration {
	described := parse(b, managementNodes+workers, fmt.Sprintf(`
vms: []
hosts: {"*": {bootTime: 10s}}
plan: {nodeUpgradeOption: {maxUnavailable: %d}}`, maxUnavailable))
	for i := range volumes {
		if i < workers {
			described.VMs = append(described.VMs, scenario.VM{Node: described.Nodes[managementNodes+i].Name, ReplicaNodes: place(i)})
		} else {
			described.Volumes = append(described.Volumes, scenario.Volume{Name: fmt.Sprint("data-", i), Attached: true, ReplicaNodes: place(i)})
		}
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
