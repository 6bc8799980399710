package decide

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

func TestWhatHoldsTheWholePlan(t *testing.T) {
	const night = `spec: {nodeUpgradeOption: {window: {start: "22:00", end: "04:00"}}}`
	// Each want is for before the cluster, before a cluster that an earlier plan has upgraded, and before the rollout.
	for text, want := range map[string][3]string{
		``:                                 {},
		`spec: {prepareOnly: true}`:        {"Prepared", "Prepared", ""},
		`status: {orders: {paused: true}}`: {"PlanPaused", "PlanPaused", "PlanPaused"},
		night:                              {"OutsideWindow", "", "OutsideWindow"},
		`spec: {nodeUpgradeOption: {pauseNodes: [a], window: {start: "11:00", end: "13:00"}}}`: {},
	} {
		plan := &v1beta1.UpgradePlan{}
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+text+"}"), plan))
		_, timers := stoppedClock()
		var got [3]string
		for i, blockers := range [][]v1beta1.Blocker{
			BeforeCluster(plan, withSteps(), timers),
			BeforeCluster(plan, withSteps(record.StepCommitted, record.StepClusterUpgraded), timers),
			BeforeDisruption(plan, "the nodes are next", timers),
		} {
			got[i] = strings.Join(reasonsOf(blockers), ",")
		}
		assert.Equal(t, want, got, text)
		assert.Equal(t, text == night, timers.EndPass() > 0, "only a window opens with no change to the plan")
	}
}
