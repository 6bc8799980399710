package upgrade

import (
	harvesterv1 "github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/apis/harvesterhci.io/v1beta1"
)

// isBuiltIn reports whether this controller began the Upgrade, and has yet to clean up after it.
// New Upgrades, and those that mirror an UpgradePlan, are the upgrade manager's.
func isBuiltIn(upgrade *harvesterv1.Upgrade) bool {
	return harvesterv1.UpgradeCompleted.GetStatus(upgrade) != "" &&
		upgrade.Annotations["management.harvesterhci.io/upgrade-plan"] == "" &&
		upgrade.Labels[upgradeCleanupLabel] != StateSucceeded
}
