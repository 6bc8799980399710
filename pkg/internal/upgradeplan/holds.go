package upgradeplan

import (
	"slices"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/window"
)

// Holds returns what keeps a node's disruption from beginning, and when a closed window opens.
// A pause list or window that cannot be read holds every node.
func Holds(plan *v1beta1.UpgradePlan, node string, now time.Time) (blockers []v1beta1.Blocker, opens time.Time) {
	if paused, err := options.PausedNodes(plan); paused.Has(node) {
		blockers = append(blockers, v1beta1.Blocker{
			Reason: reasons.NodePaused, Message: "the node is next, and the plan pauses it", Remedy: "kubectl upgradeplan resume " + node,
		})
	} else if err != nil {
		blockers = append(blockers, v1beta1.Blocker{Reason: reasons.PauseListUnreadable, Message: err.Error(), Remedy: "correct or remove the annotation"})
	}
	closed, opens := WindowHold(plan, "the node is next", now)
	blockers = slices.Concat(blockers, PauseHold(plan), closed)
	for i := range blockers {
		blockers[i].Object, blockers[i].Node = kube.Nodes.Ref("", node), node
	}
	return blockers, opens
}

// CommitHolds returns what keeps a prepared plan from upgrading the cluster, and when a closed window opens.
func CommitHolds(plan *v1beta1.UpgradePlan, now time.Time) (blockers []v1beta1.Blocker, opens time.Time) {
	closed, opens := WindowHold(plan, "the upgrade is prepared", now)
	return slices.Concat(PrepareHold(plan), PauseHold(plan), closed), opens
}

// PrepareHold returns a blocker if the plan may only prepare.
func PrepareHold(plan *v1beta1.UpgradePlan) []v1beta1.Blocker {
	if !plan.Spec.PrepareOnly {
		return nil
	}
	return []v1beta1.Blocker{{Reason: reasons.Prepared, Message: "the upgrade is prepared, and awaits approval", Remedy: "kubectl upgradeplan resume"}}
}

// PauseHold returns a blocker if the whole plan is paused.
func PauseHold(plan *v1beta1.UpgradePlan) []v1beta1.Blocker {
	if !options.OrdersOf(plan).Paused {
		return nil
	}
	return []v1beta1.Blocker{{Reason: reasons.PlanPaused, Message: "the plan is paused", Remedy: "kubectl upgradeplan resume"}}
}

// WindowHold returns a blocker unless the plan's window is open, and when it opens. The blocker's
// message begins with ready, which says what waits.
func WindowHold(plan *v1beta1.UpgradePlan, ready string, now time.Time) (blockers []v1beta1.Blocker, opens time.Time) {
	option := plan.Spec.NodeUpgradeOption
	if option == nil || option.Window == nil {
		return nil, opens
	}
	const remedy = "to go on sooner, change the window, or remove it: kubectl upgradeplan set --window="
	allowed, err := window.Parse(*option.Window)
	if err != nil {
		return []v1beta1.Blocker{{Reason: reasons.WindowInvalid, Message: err.Error(), Remedy: remedy}}, opens
	}
	if allowed.Open(now) {
		return nil, opens
	}
	opens = allowed.NextOpen(now)
	message := ready + ", and the maintenance window opens at " + opens.Format(time.RFC3339)
	return []v1beta1.Blocker{{Reason: reasons.OutsideWindow, Message: message, Remedy: remedy}}, opens
}
