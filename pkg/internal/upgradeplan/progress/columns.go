package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
)

// Columns returns the plan's status.summary. nodes is the size of the cluster.
func Columns(plan *v1beta1.UpgradePlan, nodes int) v1beta1.Summary {
	upgraded := 0
	for _, status := range plan.Status.NodeUpgradeStatuses {
		if (Node{NodeUpgradeStatus: status}).Upgraded() {
			upgraded++
		}
	}
	// With nothing to upgrade, no node has a state.
	if plan.Status.CurrentPhase == v1beta1.PhaseSucceeded && upgraded == 0 {
		upgraded = nodes
	}
	summary := v1beta1.Summary{Target: targetOf(plan), State: string(StateOf(plan)), Nodes: fmt.Sprintf("%d/%d", upgraded, nodes)}
	if blocker := MainBlocker(plan.Status.Blockers); blocker != nil {
		summary.Waiting = strings.TrimSpace(blocker.Reason + " " + blocker.Node)
	}
	return summary
}

// MainBlocker returns the first blocker of the class that needs the operator most, or nil.
func MainBlocker(blockers []v1beta1.Blocker) *v1beta1.Blocker {
	for _, class := range []reasons.Class{reasons.Failure, reasons.NeedsOperator, reasons.Requested} {
		if i := slices.IndexFunc(blockers, func(b v1beta1.Blocker) bool { return reasons.Is(b.Reason, class) }); i >= 0 {
			return &blockers[i]
		}
	}
	if len(blockers) == 0 {
		return nil
	}
	return &blockers[0]
}

func targetOf(plan *v1beta1.UpgradePlan) string {
	release := cmp.Or(plan.Status.ReleaseMetadata, &v1beta1.ReleaseMetadata{})
	return cmp.Or(release.Harvester, plan.Spec.Image, plan.Spec.Version)
}
