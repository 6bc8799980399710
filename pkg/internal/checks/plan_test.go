package checks

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

func TestAWindowDoesNotDropManualModeInSilence(t *testing.T) {
	for option, want := range map[string][]Severity{
		`{window: {start: "22:00", end: "04:00"}}`:  {Warning},
		`{maxUnavailable: 2}`:                       {Warning},
		`{maxUnavailable: 2, pauseNodes: [node-0]}`: nil,
		`{}`: nil,
	} {
		s := clusterOf(t, "hh")
		s.Plan.Spec.NodeUpgradeOption = parse[v1beta1.NodeUpgradeOption](t, "%s", option)
		s.settings = append(s.settings, parse[foreign.Setting](t,
			`{metadata: {name: upgrade-config}, value: '{"imagePreloadOption":{"strategy":{"type":"skip"}},"nodeUpgradeOption":{"strategy":{"mode":"manual"}}}'}`))
		assert.Equal(t, want, severities(checkUpgradeConfig(s)), option)
	}
}
