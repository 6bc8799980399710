package dashboard

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

// phaseWords is a phase in Harvester's words: the Upgrade's state during and after it, and its condition, if any.
type phaseWords struct{ during, after, condition string }

// wordsFor goes by a phase's active value. A phase that has no entry leaves the Upgrade as it is.
var wordsFor = map[v1beta1.Phase]phaseWords{
	v1beta1.PhaseInitializing:     {"PreparingLoggingInfra", "LoggingInfraPrepared", ""},
	v1beta1.PhaseISODownloading:   {"CreatingUpgradeImage", "CreatingUpgradeImage", "ImageReady"},
	v1beta1.PhaseRepoCreating:     {"PreparingRepo", "RepoPrepared", "RepoReady"},
	v1beta1.PhaseImagePreloading:  {"PreparingNodes", "PreparingNodes", "NodesPrepared"},
	v1beta1.PhaseClusterUpgrading: {"UpgradingSystemServices", "UpgradingSystemServices", "SystemServicesUpgraded"},
	v1beta1.PhaseNodeUpgrading:    {"UpgradingNodes", "UpgradingNodes", "NodesUpgraded"},
}

const imagesPreloaded = "Images preloaded"

var nodeStates = map[v1beta1.NodeState]string{
	v1beta1.NodeImagePreloading:     "Images preloading",
	v1beta1.NodeImagePreloaded:      imagesPreloaded,
	v1beta1.NodeUpgradePaused:       "Node-upgrade paused",
	v1beta1.NodePreDraining:         "Pre-draining",
	v1beta1.NodePreDrained:          "Pre-drained",
	v1beta1.NodePostDraining:        "Post-draining",
	v1beta1.NodeWaitingReboot:       "Waiting Reboot",
	v1beta1.NodeSingleNodeUpgrading: "Upgrading",
	v1beta1.NodePostDrained:         stateSucceeded,
	v1beta1.NodeSingleNodeUpgraded:  stateSucceeded,
	v1beta1.NodeImageCleaning:       stateSucceeded,
	v1beta1.NodeImageCleaned:        stateSucceeded,
}

// show writes a plan's status as the dashboard reads it.
func (u *upgrade) show(plan *v1beta1.UpgradePlan) {
	from, to := &plan.Status, &u.Status
	to.PreviousVersion, to.SingleNode = cmp.Or(from.PreviousVersion, to.PreviousVersion), from.SingleNode
	if from.ISOImageID != "" {
		to.ImageID = contract.HarvesterNamespace + "/" + from.ISOImageID
	}
	if from.ReleaseMetadata != nil {
		// A struct of strings always marshals.
		text, _ := yaml.Marshal(map[string]*v1beta1.ReleaseMetadata{"release": from.ReleaseMetadata})
		to.RepoInfo = string(text)
	}
	to.NodeStatuses = map[string]nodeStatus{}
	for node, status := range from.NodeUpgradeStatuses {
		to.NodeStatuses[node] = showNode(status, waitOf(plan, node))
	}
	u.showPhases(plan)
}

// showPhases counts a phase that the plan has skipped as done.
func (u *upgrade) showPhases(plan *v1beta1.UpgradePlan) {
	furthest := max(0, upgradeplan.Order(plan.Status.CurrentPhase))
	for _, transition := range plan.Status.PhaseTransitionTimestamps {
		furthest = max(furthest, upgradeplan.Order(transition.Phase))
	}
	for _, phase := range upgradeplan.Phases {
		words, shown := wordsFor[phase.Active]
		if !shown || upgradeplan.Order(phase.Active) > furthest {
			continue
		}
		state, status, wait := words.after, metav1.ConditionTrue, ""
		if upgradeplan.Order(phase.Active) == furthest {
			state, status, wait = words.during, metav1.ConditionUnknown, waitOf(plan, "")
		}
		u.setState(state)
		if i := u.Status.Conditions.index(words.condition); i >= 0 && slices.Contains(shownConditions, words.condition) {
			// showNews decides on this message, and a change back and forth would be a write.
			wait = u.Status.Conditions[i].Message
		}
		if words.condition != "" {
			u.Status.Conditions.set(words.condition, status, "", wait)
		}
	}
	u.showNews(plan)
	switch plan.Status.CurrentPhase {
	case v1beta1.PhaseSucceeded:
		u.setState(stateSucceeded)
		u.Status.Conditions.set(completed, metav1.ConditionTrue, "", "")
	case v1beta1.PhaseFailed:
		u.fail(stoppedVMsOf(plan) + failureOf(plan))
	}
}

func showNode(status v1beta1.NodeUpgradeStatus, wait string) nodeStatus {
	shown := nodeStatus{State: cmp.Or(nodeStates[status.State], string(status.State)), Reason: status.Reason, Message: cmp.Or(wait, options.Scrub(status.Message))}
	switch {
	case strings.HasSuffix(string(status.State), stateFailed):
		shown.State = stateFailed
	case status.State == v1beta1.NodeUpgradePaused && status.Reason == "Resumed":
		// The dashboard offers its Resume button by the state alone.
		shown.State = imagesPreloaded
	}
	return shown
}

// stoppedVMsOf returns a sentence that names the VMs that are off, if any are.
func stoppedVMsOf(plan *v1beta1.UpgradePlan) string {
	const most = 20
	var names []string
	for _, vm := range plan.Status.StoppedVMs {
		names = append(names, vm.Namespace+"/"+vm.Name)
	}
	if names == nil {
		return ""
	}
	return "The upgrade has stopped these VMs: " + textutil.List(names, most) + ". "
}

// failureOf prefers the Degraded condition, which adds the cause.
func failureOf(plan *v1beta1.UpgradePlan) string {
	for _, conditionType := range []string{v1beta1.ConditionDegraded, v1beta1.ConditionProgressing} {
		if c := meta.FindStatusCondition(plan.Status.Conditions, conditionType); c != nil && c.Message != "" {
			return c.Message
		}
	}
	return "the plan failed"
}

// fail ends the Upgrade, and with it the step that was under way.
func (u *upgrade) fail(message string) {
	message = options.Scrub(message)
	u.setState(stateFailed)
	for _, words := range wordsFor {
		if u.Status.Conditions.status(words.condition) == metav1.ConditionUnknown {
			u.Status.Conditions.set(words.condition, metav1.ConditionFalse, stateFailed, message)
		}
	}
	u.Status.Conditions.set(completed, metav1.ConditionFalse, stateFailed, message)
}
