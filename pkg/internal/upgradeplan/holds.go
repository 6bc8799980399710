package upgradeplan

import (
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
	say := func(reason, message, remedy string) {
		blockers = append(blockers, v1beta1.Blocker{Reason: reason, Object: kube.Nodes.Ref("", node), Node: node, Message: message, Remedy: remedy})
	}
	if paused, err := options.PausedNodes(plan); paused.Has(node) {
		say(reasons.NodePaused, "the node is next, and the plan pauses it", "kubectl upgradeplan resume "+node)
	} else if err != nil {
		say(reasons.PauseListUnreadable, err.Error(), "correct or remove the annotation")
	}

	option := plan.Spec.NodeUpgradeOption
	if option == nil || option.Window == nil {
		return blockers, opens
	}
	const remedy = "change or remove spec.nodeUpgradeOption.window"
	if allowed, err := window.Parse(*option.Window); err != nil {
		say(reasons.WindowInvalid, err.Error(), remedy)
	} else if !allowed.Open(now) {
		opens = allowed.NextOpen(now)
		say(reasons.OutsideWindow, "the node is next, and the maintenance window opens at "+opens.Format(time.RFC3339), remedy)
	}
	return blockers, opens
}
