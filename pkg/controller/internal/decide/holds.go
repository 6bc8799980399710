package decide

import (
	"slices"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

// BeforeCluster returns what keeps a plan from entering the cluster's upgrade (safety rule 11).
func BeforeCluster(plan *v1beta1.UpgradePlan, rec *record.Record, t *timers.Timers) []v1beta1.Blocker {
	if rec.Steps[record.StepClusterUpgraded] {
		// A plan that resumes has only nodes left, and the window holds each of those.
		return slices.Concat(upgradeplan.PrepareHold(plan), upgradeplan.PauseHold(plan))
	}
	blockers, opens := upgradeplan.CommitHolds(plan, t.Now())
	recheckAt(t, opens)
	return blockers
}

// BeforeDisruption returns what keeps a plan that is past its approval from starting the cluster's Job, or
// from asking for the rollout, on which Rancher cordons the first node. next says which it is.
func BeforeDisruption(plan *v1beta1.UpgradePlan, next string, t *timers.Timers) []v1beta1.Blocker {
	closed, opens := upgradeplan.WindowHold(plan, next, t.Now())
	recheckAt(t, opens)
	return slices.Concat(upgradeplan.PauseHold(plan), closed)
}

// BeforeNode returns the pauses and the window that keep a node from starting.
func BeforeNode(plan *v1beta1.UpgradePlan, n *Node, t *timers.Timers) []v1beta1.Blocker {
	blockers, opens := upgradeplan.Holds(plan, n.Name, t.Now())
	recheckAt(t, opens)
	return blockers
}

// recheckAt asks for a pass when a window opens, if there is one, and at least every minute. A timer
// stands still while the machine sleeps, and knows nothing of a clock that is set.
func recheckAt(t *timers.Timers, opens time.Time) {
	if !opens.IsZero() {
		t.RecheckIn(min(opens.Sub(t.Now()), time.Minute))
	}
}
