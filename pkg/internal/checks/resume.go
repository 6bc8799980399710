package checks

import (
	"cmp"
	"fmt"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// Resumes returns nil if the plan is to the release of the unfinished upgrade, and else the way out.
func Resumes(plan *v1beta1.UpgradePlan, unfinished *record.Record) error {
	target := ""
	if unfinished.Release != nil {
		target = unfinished.Release.Harvester
	}
	if plan.Spec.Image != "" {
		if image, err := options.ImageName(plan); err == nil && image == unfinished.Image {
			return nil
		}
	} else if options.SameVersion(plan.Spec.Version, target) || options.SameVersion(plan.Spec.Version, unfinished.VersionName) {
		return nil
	}
	field := "spec.image " + unfinished.Image
	if version := cmp.Or(target, unfinished.VersionName); version != "" {
		field = "spec.version " + version
	}
	return fmt.Errorf("the upgrade from %s that plan %q began is unfinished: finish it first, with a new plan that has %s",
		unfinished.Source, unfinished.Plan.Name, field)
}
