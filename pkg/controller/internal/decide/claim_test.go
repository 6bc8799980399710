package decide

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

func TestWhoMayClaimTheRecord(t *testing.T) {
	plan := func(uid types.UID, phase v1beta1.Phase, available metav1.ConditionStatus) *v1beta1.UpgradePlan {
		return &v1beta1.UpgradePlan{ObjectMeta: metav1.ObjectMeta{UID: uid}, Status: v1beta1.UpgradePlanStatus{
			CurrentPhase: phase, Conditions: []metav1.Condition{{Type: v1beta1.ConditionAvailable, Status: available}},
		}}
	}
	second := plan("second", v1beta1.PhaseInitializing, "True")
	running := plan("first", v1beta1.PhaseNodeUpgrading, "True")
	half := withSteps(record.StepCommitted)

	for name, c := range map[string]struct {
		rec    *record.Record
		holder *v1beta1.UpgradePlan
		want   HolderState
	}{
		"the holder runs":                   {half, running, HolderRunning},
		"it has failed, and is stopping":    {half, plan("first", v1beta1.PhaseFailed, "True"), HolderEnding},
		"it has finished":                   {half, plan("first", v1beta1.PhaseFailed, "False"), Resumable},
		"it is gone":                        {half, nil, Resumable},
		"another plan has its name":         {half, second, Resumable},
		"it went before it had undone much": {withSteps(), nil, Abandoned},
	} {
		assert.Equal(t, c.want, StateOfHolder(c.rec, c.holder), name)
	}
}
