package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

func TestARunningPlanSaysThatVMsDoNotFailOver(t *testing.T) {
	plan := &v1beta1.UpgradePlan{Status: v1beta1.UpgradePlanStatus{
		CurrentPhase: v1beta1.PhaseNodeUpgrading,
		Conditions:   []metav1.Condition{{Type: v1beta1.ConditionFailoverSuspended, Status: metav1.ConditionTrue, Message: "no failover"}},
	}}
	summary := Summarize(plan, Evidence{}, time.Now())
	assert.Equal(t, Running, summary.State)
	assert.Equal(t, []string{"no failover"}, summary.Notices)
}
