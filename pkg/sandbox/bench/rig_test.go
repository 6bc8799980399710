// Package bench measures the manager in sandboxes. scripts/bench runs it, and docs/performance.md
// says what the figures mean.
package bench

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/sandbox"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const (
	planName = "bench"
	patience = 45 * time.Minute
)

// rig is a sandbox with one plan.
type rig struct {
	*sandbox.Sandbox
	b      *testing.B
	client *kubernetes.Clientset
}

func parse(b *testing.B, nodes int, text string) *scenario.Scenario {
	parsed, err := scenario.Parse([]byte(text), nodes)
	require.NoError(b, err)
	return parsed
}

func start(b *testing.B, described *scenario.Scenario) rig {
	return startWith(b, testenv.Binaries(b), described)
}

// startWith keeps the sandbox's folder if the benchmark fails, or if BENCH_KEEP is set.
func startWith(b *testing.B, binDir string, described *scenario.Scenario) rig {
	dir, err := os.MkdirTemp("", "upgrade-bench-")
	require.NoError(b, err)
	b.Cleanup(func() {
		if b.Failed() || os.Getenv("BENCH_KEEP") != "" {
			b.Logf("the sandbox's files and logs are kept in %s", dir)
		} else {
			assert.NoError(b, os.RemoveAll(dir))
		}
	})
	s, err := sandbox.Start(b.Context(), sandbox.Options{Dir: dir, BinDir: binDir, Scenario: described})
	require.NoError(b, err)
	b.Cleanup(func() { _, _ = s.Stop() }) // For a benchmark that has failed already.
	return rig{s, b, kubernetes.NewForConfigOrDie(s.Config())}
}

// stop gives the report of a run that has broken no rule.
func (r rig) stop() sandbox.Report {
	report, err := r.Stop()
	require.NoError(r.b, err)
	require.Empty(r.b, report.Violations)
	return report
}

// await shows each state of the plan to met, until that is true.
func (r rig) await(met func(*v1beta1.UpgradePlan) bool) {
	ctx, cancel := context.WithTimeout(r.b.Context(), patience)
	defer cancel()
	changes, err := r.WatchPlans(ctx)
	require.NoError(r.b, err)
	plan := &v1beta1.UpgradePlan{}
	for {
		select {
		case change := <-changes:
			plan = &v1beta1.UpgradePlan{}
			require.NoError(r.b, runtime.DefaultUnstructuredConverter.FromUnstructured(change.Object, plan))
			require.NotEqual(r.b, v1beta1.PhaseFailed, plan.Status.CurrentPhase, "%v", plan.Status.Conditions)
			if met(plan) {
				return
			}
		case <-r.Broken():
			r.stop()
		case <-ctx.Done():
			r.b.Fatalf("gave up in phase %s: %v", plan.Status.CurrentPhase, plan.Status.Blockers)
		}
	}
}

func (r rig) patch(path string, mergePatch []byte) {
	require.NoError(r.b, r.client.RESTClient().Patch(types.MergePatchType).AbsPath(path).Body(mergePatch).Do(r.b.Context()).Error())
}

func finished(plan *v1beta1.UpgradePlan) bool {
	return meta.IsStatusConditionFalse(plan.Status.Conditions, v1beta1.ConditionAvailable) && len(plan.Finalizers) == 0
}

func reached(phase v1beta1.Phase) func(*v1beta1.UpgradePlan) bool {
	return func(plan *v1beta1.UpgradePlan) bool {
		for _, transition := range plan.Status.PhaseTransitionTimestamps {
			if transition.Phase == phase {
				return true
			}
		}
		return false
	}
}

func upgradedNodes(plan *v1beta1.UpgradePlan) (count int) {
	for _, node := range plan.Status.NodeUpgradeStatuses {
		if node.State == v1beta1.NodePostDrained {
			count++
		}
	}
	return count
}

// figures reports metrics by unit, and hides the benchmark's own time, which says nothing.
func figures(b *testing.B, byUnit map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range byUnit {
		b.ReportMetric(value, unit)
	}
}
