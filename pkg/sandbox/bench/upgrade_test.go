package bench

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/front"
)

// BenchmarkUpgrade takes clusters of three sizes through a whole upgrade.
func BenchmarkUpgrade(b *testing.B) {
	const middle, large = 20, 200
	cpuPerNode := map[int]float64{}
	for _, nodes := range []int{3, middle, large} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			r := start(b, parse(b, nodes, `plan: {nodeUpgradeOption: {maxUnavailable: 4}}`))
			require.NoError(b, r.CreatePlan(b.Context(), planName))
			r.await(finished)
			report := r.stop()

			cpuPerNode[nodes] = 1000 * report.ManagerCPUSeconds / float64(nodes)
			figures(b, r.writesByKind())
			figures(b, map[string]float64{
				"handoff-p99-ms": report.HandoffP99Ms, "roundtrip-p99-ms": report.RoundTripP99Ms, "x-roundtrip": report.HandoffP99Ms / report.RoundTripP99Ms,
				"writes": float64(report.ManagerWrites), "writes-allowed": float64(80 + 20*nodes), "most-lists": float64(r.mostLists()),
				"peak-MiB": report.ManagerPeakRSSMiB, "cpu-ms/node": cpuPerNode[nodes],
			})
			if nodes == large && cpuPerNode[middle] > 0 {
				b.ReportMetric(cpuPerNode[large]/cpuPerNode[middle], "x-cpu/node-of-20")
			}
		})
	}
}

// writesByKind counts the writes of what is written most.
func (r rig) writesByKind() map[string]float64 {
	counts := map[string]float64{}
	for kind, end := range map[string]string{"event": "/events", "status": planName + "/status", "record": "-record", "history": "-history"} {
		counts[kind+"-writes"] = float64(len(r.ManagerRequests(func(request front.Request) bool {
			return request.Method != http.MethodGet && strings.HasSuffix(request.URL.Path, end)
		})))
	}
	counts["writes-without-events"] = float64(r.ManagerWrites()) - counts["event-writes"]
	return counts
}

// mostLists is how often any one of the manager's pods has listed any one collection.
func (r rig) mostLists() (most int) {
	type listing struct{ pod, path string }
	counts := map[listing]int{}
	for _, request := range r.ManagerRequests(front.Request.IsList) {
		key := listing{request.Pod, request.URL.Path}
		counts[key]++
		most = max(most, counts[key])
	}
	return most
}

func (r rig) historyHas(text string) bool {
	stored, err := r.client.CoreV1().ConfigMaps("harvester-system").Get(r.b.Context(), "harvester-upgrade-history", metav1.GetOptions{})
	return err == nil && slices.ContainsFunc(slices.Collect(maps.Values(stored.BinaryData)), func(packed []byte) bool {
		unpacked, err := gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			return false
		}
		document, err := io.ReadAll(unpacked)
		return err == nil && bytes.Contains(document, []byte(text))
	})
}

// BenchmarkAtRest counts the manager's requests while a plan waits for the operator, and after it has finished.
func BenchmarkAtRest(b *testing.B) {
	const observed = 15 * time.Second
	r := start(b, parse(b, 1, `plan: {nodeUpgradeOption: {pauseNodes: [node-1]}}`))
	observe := func(state string) {
		writes, lists := r.ManagerWrites(), len(r.ManagerRequests(front.Request.IsList))
		time.Sleep(observed)
		figures(b, map[string]float64{
			"writes-" + state: float64(r.ManagerWrites() - writes), "lists-" + state: float64(len(r.ManagerRequests(front.Request.IsList)) - lists),
		})
	}
	require.NoError(b, r.CreatePlan(b.Context(), planName))
	r.await(func(plan *v1beta1.UpgradePlan) bool {
		return slices.ContainsFunc(plan.Status.Blockers, func(blocker v1beta1.Blocker) bool { return blocker.Reason == "NodePaused" })
	})
	// The history is written once as the wait begins, beside the status.
	require.Eventually(b, func() bool { return r.historyHas("NodePaused") }, patience, 50*time.Millisecond)
	observe("waiting")
	r.patch("/apis/management.harvesterhci.io/v1beta1/upgradeplans/"+planName, []byte(`{"spec":{"nodeUpgradeOption":null}}`))
	r.await(finished)
	observe("finished")
	r.stop()
}
