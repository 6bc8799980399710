package bench

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// timings are the hand-offs of several upgrades in milliseconds, by answer, and the writes of each upgrade.
type timings struct {
	handoffs map[string][]float64
	writes   []float64
}

// BenchmarkHandoffs upgrades three nodes twenty times. Before every fourth, the baseline's manager does so.
func BenchmarkHandoffs(b *testing.B) {
	const runs, runsPerBaseline = 20, 4
	baselineDir := os.Getenv("BENCH_BASELINE_DIR")
	require.NotEmpty(b, baselineDir, "BENCH_BASELINE_DIR, which scripts/bench sets")
	own, baseline := timings{handoffs: map[string][]float64{}}, timings{handoffs: map[string][]float64{}}
	for run := range runs {
		if run%runsPerBaseline == 0 {
			baseline.add(b, baselineDir)
		}
		own.add(b, testenv.Binaries(b))
	}
	own.report(b, "")
	baseline.report(b, "baseline-")
}

func (t *timings) add(b *testing.B, binDir string) {
	r := startWith(b, binDir, parse(b, 3, `{}`))
	require.NoError(b, r.CreatePlan(b.Context(), planName))
	r.await(finished)
	for _, handoff := range r.stop().Handoffs {
		t.handoffs[handoff.Answer] = append(t.handoffs[handoff.Answer], handoff.Ms)
	}
	t.writes = append(t.writes, r.writesByKind()["writes-without-events"])
}

func (t *timings) report(b *testing.B, prefix string) {
	for answer, times := range t.handoffs {
		b.ReportMetric(median(times), prefix+strings.ReplaceAll(answer, " ", "-")+"-median-ms")
	}
	figures(b, map[string]float64{
		prefix + "slowest-ms":            slices.Max(slices.Concat(slices.Collect(maps.Values(t.handoffs))...)),
		prefix + "writes-without-events": median(t.writes),
	})
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
