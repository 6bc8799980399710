// Package upgradeplan answers what any of the programs may ask of an UpgradePlan: its phases,
// whether it may go on, and what holds a node. It reads only the plan.
package upgradeplan

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// Running reports whether a plan may still start new work: it has not ended, and has been neither aborted nor deleted.
func Running(plan *v1beta1.UpgradePlan) bool {
	return !plan.Status.CurrentPhase.Terminal() && plan.DeletionTimestamp == nil && !options.OrdersOf(plan).Abort
}

// Finished reports whether a plan has ended and cleaned up. Such a plan changes nothing.
func Finished(plan *v1beta1.UpgradePlan) bool {
	return plan.Status.CurrentPhase.Terminal() && meta.IsStatusConditionFalse(plan.Status.Conditions, v1beta1.ConditionAvailable)
}

// Reached reports whether the plan has ever had a phase value.
func Reached(plan *v1beta1.UpgradePlan, value v1beta1.Phase) bool {
	return slices.ContainsFunc(plan.Status.PhaseTransitionTimestamps, func(t v1beta1.PhaseTransitionTimestamp) bool { return t.Phase == value })
}
