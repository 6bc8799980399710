package judge

import (
	"maps"
	"slices"
)

// Rule 7: phases and node states only move forward, and a finished plan changes nothing.

var nodeStateTier = map[string]int{
	"ImagePreloading": 1,
	"ImagePreloaded":  2, "ImagePreloadFailed": 2,
	"UpgradePaused": 3,
	"PreDraining":   4, "SingleNodeUpgrading": 4,
	"PreDrained": 5, "PreDrainFailed": 5,
	"PostDraining":  6,
	"WaitingReboot": 7,
	"PostDrained":   8, "SingleNodeUpgraded": 8, "PostDrainFailed": 8, "SingleNodeUpgradeFailed": 8,
	"ImageCleaning": 9,
	"ImageCleaned":  10, "ImageCleanFailed": 10,
}

func phasesMoveForward(_ *world, e *event, complain complain) {
	before, after, ok := plans.written(e)
	if !ok {
		return
	}
	from, to := before.Status.CurrentPhase, after.Status.CurrentPhase
	if from != to && (before.ended() || to != "Failed" && !after.reached(from)) {
		complain("plan %s went from phase %q to %q", e.key, from, to)
	}
	was, is := before.Status.PhaseTransitionTimestamps, after.Status.PhaseTransitionTimestamps
	if len(is) < len(was) || !slices.Equal(was, is[:len(was)]) {
		complain("plan %s rewrote its phase history", e.key)
	}
}

func nodeStatesMoveForward(w *world, e *event, complain complain) {
	before, after, ok := plans.written(e)
	if !ok {
		return
	}
	for name, was := range before.Status.NodeUpgradeStatuses {
		is := after.Status.NodeUpgradeStatuses[name]
		if is != was && nodeStateTier[is.State] <= nodeStateTier[was.State] && nodes.get(w, name) != nil {
			complain("plan %s moved %s from state %q to %q", e.key, name, was.State, is.State)
		}
	}
}

func finishedPlanChangesNothing(w *world, e *event, complain complain) {
	if before, after, ok := plans.written(e); ok && before.finished() &&
		(!after.finished() || !maps.Equal(before.Status.NodeUpgradeStatuses, after.Status.NodeUpgradeStatuses)) {
		complain("plan %s changed its status after it had finished", e.key)
	}
	if e.createsChild() {
		for name, p := range plans.all(w) {
			if p.finished() && labelNames(e.object.planLabel, name) {
				complain("plan %s created %s %s after it had finished", name, e.source.resource, e.key)
			}
		}
	}
	if p := w.holder(); w.upgrade == nil || p != nil && !p.finished() {
		return
	}
	if node, pre, post := approvals(w, e); pre || post {
		complain("a hook of %s was answered after plan %s had finished", node, w.record().Plan.Name)
	}
	for _, node := range e.slotsGiven {
		complain("%s got a slot after plan %s had finished", node, w.record().Plan.Name)
	}
}
