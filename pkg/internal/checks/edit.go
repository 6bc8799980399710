package checks

import (
	"context"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/turns"
)

// Edit returns the findings that an edit of a plan brings in. What was wrong before is let be, so
// that a node which has since been deleted never stands in the way of an edit.
func Edit(ctx context.Context, client *kube.Client, before *v1beta1.UpgradePlan, after Request) Report {
	var active []check
	var inputs []*input
	for _, c := range all {
		if c.touched != nil && c.touched(before, after.Plan) {
			active, inputs = append(active, c), append(inputs, c.needs...)
		}
	}
	s := read(ctx, client, after, inputs)
	old := *s
	old.Plan = before
	var report Report
	for _, c := range active {
		var known Findings
		if s.failure(c.needs) == nil {
			known = c.evaluate(&old)
		}
		report.Findings = append(report.Findings, slices.DeleteFunc(c.evaluate(s), func(f Finding) bool { return slices.Contains(known, f) })...)
	}
	return report
}

func anyEdit(_, _ *v1beta1.UpgradePlan) bool { return true }

func pausesMore(before, after *v1beta1.UpgradePlan) bool {
	return !pausedNodes(before).IsSuperset(pausedNodes(after))
}

func reorders(before, after *v1beta1.UpgradePlan) bool {
	return !slices.Equal(turns.Listed(before), turns.Listed(after))
}

func changes(annotation string) func(before, after *v1beta1.UpgradePlan) bool {
	return func(before, after *v1beta1.UpgradePlan) bool {
		return after.Annotations[annotation] != "" && after.Annotations[annotation] != before.Annotations[annotation]
	}
}
