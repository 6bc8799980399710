package decide

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

func TestWhenHarvesterSuspendsFailover(t *testing.T) {
	for name, c := range map[string]struct {
		from, to            string
		committed, mirrored bool
		phase               v1beta1.Phase
		want                bool
	}{
		"a release that knows no plans":   {from: "v1.8.0", to: "v1.9.0"},
		"an early candidate":              {from: "v1.9.0-rc3", to: "v1.9.0"},
		"a later candidate":               {from: "v1.9.0-rc10", to: "v1.9.0", want: true},
		"a two-digit minor":               {from: "v1.10.0", to: "v1.10.1", want: true},
		"once the target may run":         {from: "v1.8.0", to: "v1.9.0", committed: true, want: true},
		"with the dashboard's Upgrade":    {from: "v1.7.1", to: "v1.8.0", mirrored: true, want: true},
		"not for a plan that has ended":   {from: "v1.9.0", to: "v1.9.1", phase: v1beta1.PhaseFailed},
		"not before the version is known": {},
	} {
		plan := &v1beta1.UpgradePlan{Status: v1beta1.UpgradePlanStatus{PreviousVersion: c.from, CurrentPhase: c.phase}}
		rec := &record.Record{Release: &v1beta1.ReleaseMetadata{Harvester: c.to}, Steps: map[string]bool{record.StepCommitted: c.committed}}
		assert.Equal(t, c.want, FailoverSuspended(plan, rec, c.mirrored), name)
	}
}
