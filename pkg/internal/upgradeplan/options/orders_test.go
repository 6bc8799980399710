package options

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
)

func TestOnlyFalseTakesBackAnAbortThatTheManagerHasSeen(t *testing.T) {
	for value, want := range map[string]bool{"": true, "perhaps": true, "true": true, " False": false} {
		plan := &v1beta1.UpgradePlan{Status: v1beta1.UpgradePlanStatus{Orders: v1beta1.Orders{Abort: true}}}
		plan.Annotations = map[string]string{contract.AbortAnnotation: value}
		assert.Equal(t, want, OrdersOf(plan).Abort, value)
	}
}

func TestAPauseThatIsAddedOutlastsTheSpecUntilItIsLifted(t *testing.T) {
	manifest := v1beta1.UpgradePlan{Spec: v1beta1.UpgradePlanSpec{NodeUpgradeOption: &v1beta1.NodeUpgradeOption{PauseNodes: []string{"a"}}}}
	manifest.UID = "stored"
	paused := func(plan *v1beta1.UpgradePlan) []string {
		nodes, _ := PausedNodes(plan)
		return sets.List(nodes)
	}
	plan := manifest.DeepCopy()
	SetPausedNodes(plan, sets.New("a", "b"))
	manifest.Status.Orders = OrdersOf(plan)

	plan = manifest.DeepCopy()
	assert.Equal(t, []string{"a", "b"}, paused(plan))
	plan.Spec.NodeUpgradeOption = nil
	assert.Equal(t, []string{"b"}, paused(plan), "the manifest's own pause is its to lift")
	SetPausedNodes(plan, nil)
	assert.Empty(t, paused(plan))
}
