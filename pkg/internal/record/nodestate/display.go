package nodestate

import "github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"

// tiers orders the states. The outcomes of one piece of work share a tier.
var tiers = map[v1beta1.NodeState]int{
	v1beta1.NodeImagePreloading: 1,
	v1beta1.NodeImagePreloaded:  2, v1beta1.NodeImagePreloadFailed: 2,
	v1beta1.NodeUpgradePaused: 3,
	v1beta1.NodePreDraining:   4, v1beta1.NodeSingleNodeUpgrading: 4,
	v1beta1.NodePreDrained: 5, v1beta1.NodePreDrainFailed: 5,
	v1beta1.NodePostDraining:  6,
	v1beta1.NodeWaitingReboot: 7,
	v1beta1.NodePostDrained:   8, v1beta1.NodePostDrainFailed: 8,
	v1beta1.NodeSingleNodeUpgraded: 8, v1beta1.NodeSingleNodeUpgradeFailed: 8,
	v1beta1.NodeImageCleaning: 9,
	v1beta1.NodeImageCleaned:  10, v1beta1.NodeImageCleanFailed: 10,
}

// Show returns what a plan's status says of a node next (safety rule 7): the new status if it is
// further on or only rewords the same state, and otherwise the one that is shown already.
func Show(shown, next v1beta1.NodeUpgradeStatus) v1beta1.NodeUpgradeStatus {
	if next.State == shown.State || tiers[next.State] > tiers[shown.State] {
		return next
	}
	return shown
}
