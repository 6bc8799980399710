package upgradeplan

import (
	"strconv"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// AllowedWorkers returns how many of the cluster's workers the plan lets go at once.
func AllowedWorkers(plan *v1beta1.UpgradePlan, workers int) int {
	option := plan.Spec.NodeUpgradeOption
	if option == nil || option.MaxUnavailable == nil {
		return 1
	}
	allowed, err := strconv.Atoi(option.MaxUnavailable.String())
	if err != nil {
		// The schema admits only numbers and percentages.
		allowed, _ = intstr.GetScaledValueFromIntOrPercent(option.MaxUnavailable, workers, false)
	}
	return max(1, min(allowed, workers))
}
