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

// BenchmarkWorkerTier times 24 workers with one VM each, one at a time and four at a time, for three layouts of their volumes.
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
	for _, layout := range []struct {
		name    string
		volumes int
		place   func(volume int) []string
	}{{"unshared", workers, unshared}, {"zones", 300, zoned}, {"random", 100, random}} {
		var placements [][]string
		for volume := range layout.volumes {
			placements = append(placements, layout.place(volume))
		}
		var serial time.Duration
		b.Run(layout.name+"/serial", func(b *testing.B) {
			serial = timeWorkers(b, 1, placements)
			figures(b, map[string]float64{"workers-s": serial.Seconds()})
		})
		b.Run(layout.name+"/four", func(b *testing.B) {
			took := timeWorkers(b, 4, placements)
			figures(b, map[string]float64{"workers-s": took.Seconds()})
			if serial > 0 {
				b.ReportMetric(serial.Seconds()/took.Seconds(), "x-serial")
			}
		})
	}
}

// timeWorkers runs from the release of the last management node to that of the last worker.
func timeWorkers(b *testing.B, maxUnavailable int, placements [][]string) time.Duration {
	described := parse(b, managementNodes+workers, fmt.Sprintf(`
vms: []
hosts: {"*": {bootTime: 10s}, node-1: {bootTime: 500ms}, node-2: {bootTime: 500ms}, node-3: {bootTime: 500ms}}
plan: {nodeUpgradeOption: {maxUnavailable: %d}}`, maxUnavailable))
	for i, nodes := range placements {
		if i < workers {
			described.VMs = append(described.VMs, scenario.VM{Node: described.Nodes[managementNodes+i].Name, ReplicaNodes: nodes})
		} else {
			described.Volumes = append(described.Volumes, scenario.Volume{Name: fmt.Sprint("data-", i), Attached: true, ReplicaNodes: nodes})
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
