// Package holds reads what the operator has said against disrupting a node: an abort, a pause and
// the maintenance window. The manager asks before a node's turn, and the toolkit during it.
package holds

import (
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/options"
	"github.com/harvester/upgrade-manager/pkg/internal/window"
)

// The waits that the operator asked for.
const (
	ReasonPaused        = "NodePaused"
	ReasonOutsideWindow = "OutsideWindow"
)

// CalledOff reports whether the plan has ended, or has been aborted or deleted.
func CalledOff(plan *v1beta1.UpgradePlan) bool {
	return plan.Status.CurrentPhase.Terminal() || plan.DeletionTimestamp != nil || options.Abort.On(plan)
}

// On gives what keeps a node's disruption from beginning, and when a closed window opens.
// A wish that cannot be read holds every node.
func On(plan *v1beta1.UpgradePlan, node string, now time.Time) (blockers []v1beta1.Blocker, opens time.Time) {
	say := func(reason, message, remedy string) {
		blockers = append(blockers, v1beta1.Blocker{Reason: reason, Object: kube.Nodes.Ref("", node), Node: node, Message: message, Remedy: remedy})
	}
	if paused, err := options.PausedNodes(plan); paused.Has(node) {
		say(ReasonPaused, "the node is next, and the plan pauses it", "kubectl upgradeplan resume "+node)
	} else if err != nil {
		say("PauseListUnreadable", err.Error(), "correct or remove the annotation")
	}

	option := plan.Spec.NodeUpgradeOption
	if option == nil || option.Window == nil {
		return blockers, opens
	}
	const remedy = "change or remove spec.nodeUpgradeOption.window"
	if allowed, err := window.Parse(*option.Window); err != nil {
		say("WindowInvalid", err.Error(), remedy)
	} else if !allowed.Open(now) {
		opens = allowed.NextOpen(now)
		say(ReasonOutsideWindow, "the node is next, and the maintenance window opens at "+opens.Format(time.RFC3339), remedy)
	}
	return blockers, opens
}
