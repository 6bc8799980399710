package upgradeplan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

func TestWhatHoldsANode(t *testing.T) {
	noon := time.Date(2027, time.January, 1, 12, 0, 0, 0, time.UTC)
	const night, pauseMap = `window: {start: "22:00", end: "04:00"}`, "metadata: {annotations: {harvesterhci.io/node-upgrade-pause-map: "
	const ours, kept = "metadata: {annotations: {management.harvesterhci.io/", "status: {orders: {paused: true, pausedNodes: [node-1]}}"
	for plan, want := range map[string]struct {
		reasons []string
		opens   time.Time
	}{
		``:                              {},
		ours + `paused: " True"}}`:      {reasons: []string{"PlanPaused"}},
		ours + `paused: "yes please"}}`: {reasons: []string{"PlanPaused"}},
		ours + `paused-nodes: "node-2, Node-1"}}`: {reasons: []string{"NodePaused"}},
		kept:                                 {reasons: []string{"NodePaused", "PlanPaused"}},
		ours + `paused: "false"}}, ` + kept:  {reasons: []string{"NodePaused"}},
		ours + `paused-nodes: ""}}, ` + kept: {reasons: []string{"PlanPaused"}},
		`spec: {nodeUpgradeOption: {window: {days: [Mon-Fri], start: "11:00", end: "13:00"}}}`:    {},
		`spec: {nodeUpgradeOption: {window: {days: [sunday-THU], start: "12:00", end: "13:00"}}}`: {[]string{"OutsideWindow"}, noon.AddDate(0, 0, 2)},
		`spec: {nodeUpgradeOption: {window: {days: [Thu-Mon], start: "11:00", end: "13:00"}}}`:    {},
		`spec: {nodeUpgradeOption: {pauseNodes: [node-2]}}`:                                       {},
		`spec: {nodeUpgradeOption: {pauseNodes: [" Node-1"]}}`:                                    {reasons: []string{"NodePaused"}},
		pauseMap + `'{"node-1": "pause"}'}}`:                                                      {reasons: []string{"NodePaused"}},
		pauseMap + `nonsense}}`:                                                                   {reasons: []string{"PauseListUnreadable"}},
		`spec: {nodeUpgradeOption: {window: {start: "11:00", end: "13:00"}}}`:                     {},
		`spec: {nodeUpgradeOption: {window: {start: noon, end: "13:00"}}}`:                        {reasons: []string{"WindowInvalid"}},
		`spec: {nodeUpgradeOption: {pauseNodes: [node-1], ` + night + `}}`:                        {[]string{"NodePaused", "OutsideWindow"}, noon.Add(10 * time.Hour)},
	} {
		parsed := &v1beta1.UpgradePlan{}
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+plan+"}"), parsed))
		blockers, opens := Holds(parsed, "node-1", noon)
		var reasons []string
		for _, blocker := range blockers {
			reasons = append(reasons, blocker.Reason)
		}
		assert.Equal(t, want.reasons, reasons, plan)
		assert.True(t, want.opens.Equal(opens), plan)
	}
}
