package handlers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/explain"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/upgrade"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

const reasonConcurrent = "ConcurrentUpgradeBlocked"

// planStatus words the outcome of a pass as phase, conditions and events.
type planStatus struct {
	*v1beta1.UpgradePlanStatus
	pass *upgrade.Pass
	now  time.Time
}

func statusOf(pass *upgrade.Pass, now time.Time) planStatus {
	return planStatus{UpgradePlanStatus: &pass.Plan.Status, pass: pass, now: now}
}

// enter moves to the next phase value.
func (s planStatus) enter(phase v1beta1.Phase) {
	s.setPhase(phase)
	s.wait("", nil)
	if phase == v1beta1.PhaseSucceeded {
		s.set(v1beta1.ConditionProgressing, false, string(phase), "UpgradePlan has completed")
		s.setExecuted()
	}
	s.clearStalled()
}

// leftUnhealthy keeps, in a plan that has succeeded, the components that have not recovered.
func (s planStatus) leftUnhealthy(components []v1beta1.Blocker) {
	if len(components) == 0 {
		return
	}
	var names []string
	for _, component := range components {
		names = append(names, cmp.Or(component.Object.String(), component.Message))
	}
	s.Blockers = components
	s.set(v1beta1.ConditionDegraded, true, components[0].Reason, "the upgrade is done, but these are unhealthy: "+strings.Join(names, ", "))
}

// wait stays in the phase.
func (s planStatus) wait(note string, blockers []v1beta1.Blocker) {
	s.Blockers = blockers
	s.set(v1beta1.ConditionAvailable, true, "Executable", "")
	s.set(v1beta1.ConditionProgressing, true, string(s.CurrentPhase), note)
	s.set(v1beta1.ConditionDegraded, false, "ReconcileSuccess", "")
}

// fail ends the plan. It stays Progressing until it has wound down.
func (s planStatus) fail(failure upgrade.Failure, causes []v1beta1.Blocker) {
	s.setPhase(v1beta1.PhaseFailed)
	s.Blockers = append(explain.StoppedVMs(s.StoppedVMs), causes...)
	// kstatus, and so Flux and kpt, knows a failure only by this condition.
	s.set(v1beta1.ConditionStalled, true, string(v1beta1.PhaseFailed), failure.Message)
	if failure.BlockedBy != "" {
		s.pass.Warn(reasonConcurrent, fmt.Sprintf("Blocked by in-progress upgrade %q", failure.BlockedBy))
		s.set(v1beta1.ConditionAvailable, false, reasonConcurrent, failure.Message)
		s.set(v1beta1.ConditionProgressing, false, string(v1beta1.PhaseFailed), failure.Message)
		s.set(v1beta1.ConditionDegraded, true, reasonConcurrent, failure.Message)
		return
	}
	s.set(v1beta1.ConditionAvailable, true, "Executable", "")
	s.set(v1beta1.ConditionProgressing, true, string(v1beta1.PhaseFailed), failure.Message)
	s.set(v1beta1.ConditionDegraded, true, "UpgradeFailed", withCause(failure))
}

// withCause returns a failure's message, and after it the first line of its cause, unless that only repeats it.
func withCause(failure upgrade.Failure) string {
	message, _, _ := strings.Cut(failure.Message, "\n")
	lastClause := strings.TrimSpace(message[strings.LastIndex(message, ":")+1:])
	cause, _, _ := strings.Cut(failure.Cause, "\n")
	if cause == "" || strings.HasSuffix(cause, lastClause) {
		return failure.Message
	}
	return failure.Message + ": " + cause
}

// windingDown shows what a failed plan waits for or holds, after the VMs that are off and what made it fail.
func (s planStatus) windingDown(blockers []v1beta1.Blocker, finished bool) {
	causes := slices.DeleteFunc(slices.Clone(s.Blockers), func(b v1beta1.Blocker) bool { return !reasons.Is(b.Reason, reasons.Failure) })
	s.Blockers = slices.Concat(explain.StoppedVMs(s.StoppedVMs), causes, blockers)
	if finished {
		s.set(v1beta1.ConditionProgressing, false, string(v1beta1.PhaseFailed), s.failureMessage())
		s.setExecuted()
	}
}

func (s planStatus) failureMessage() string {
	if condition := meta.FindStatusCondition(s.Conditions, v1beta1.ConditionProgressing); condition != nil {
		return condition.Message
	}
	return ""
}

// erring shows an error that keeps recurring. A failed plan keeps its cause in the condition.
func (s planStatus) erring(err error, since time.Time) {
	blocker := v1beta1.Blocker{
		Reason: reasons.RequestRefused, Since: ptr.To(stamp(since)), Message: clip(err.Error(), longestBlocker),
		Remedy: "the manager keeps trying; unless the API server or a webhook is only restarting, repair what the error names",
	}
	s.Blockers = append(slices.DeleteFunc(s.Blockers, func(b v1beta1.Blocker) bool { return b.Reason == blocker.Reason }), blocker)
	s.pass.Warn("ReconcileError", "Pipeline error: "+err.Error())
	if s.CurrentPhase != v1beta1.PhaseFailed {
		s.set(v1beta1.ConditionDegraded, true, "ReconcileError", err.Error())
	}
}

// markStalled compares the waits with the plan's patience, and says when the next one will exceed it.
func (s planStatus) markStalled(patience time.Duration) (recheck time.Duration) {
	patience = s.pass.DurationOption(contract.PatienceAnnotation, patience)
	var oldest *v1beta1.Blocker
	for i, blocker := range s.Blockers {
		if blocker.Since != nil && !reasons.Is(blocker.Reason, reasons.Requested) && (oldest == nil || blocker.Since.Before(oldest.Since)) {
			oldest = &s.Blockers[i]
		}
	}
	if s.CurrentPhase.Terminal() {
		return 0
	}
	if oldest == nil {
		s.clearStalled()
		return 0
	}
	if rest := oldest.Since.Add(patience).Sub(s.now); rest > 0 {
		s.clearStalled()
		return rest
	}
	subject := strings.TrimSpace(oldest.Reason + " " + oldest.Object.String())
	if !meta.IsStatusConditionTrue(s.Conditions, v1beta1.ConditionStalled) {
		s.pass.Warn("UpgradeStalled", fmt.Sprintf("Stalled since %s on %s: %s", oldest.Since.UTC().Format(time.RFC3339), subject, oldest.Message))
	}
	s.set(v1beta1.ConditionStalled, true, oldest.Reason, fmt.Sprintf("waiting for more than %s on %s", patience, subject))
	return 0
}

// showFailover matters most to a plan that waits, as a pause or a window may last for days.
func (s planStatus) showFailover() {
	if !s.pass.FailoverSuspended() {
		meta.RemoveStatusCondition(&s.Conditions, v1beta1.ConditionFailoverSuspended)
		return
	}
	s.set(v1beta1.ConditionFailoverSuspended, true, "PlanUnfinished",
		"Until this plan ends, Harvester does not restart the VMs of a node that dies. To have them restarted, make sure that the node is off, and run: "+
			"kubectl taint node NODE node.kubernetes.io/out-of-service=nodeshutdown:NoExecute")
}

// summarize fills in what follows from the rest of the plan. It comes last in every pass, also after an error.
func (s planStatus) summarize() {
	plan := s.pass.Plan
	s.Orders = options.OrdersOf(plan)
	if s.CurrentPhase != "" {
		s.set(v1beta1.ConditionReady, s.CurrentPhase == v1beta1.PhaseSucceeded, string(s.CurrentPhase), "")
		// kubectl wait would ignore the condition of a finished plan whose manifest has been applied again.
		meta.FindStatusCondition(s.Conditions, v1beta1.ConditionReady).ObservedGeneration = 0
		s.Summary = progress.Columns(plan, s.pass.NodeCount())
	}
}

func (s planStatus) clearStalled() {
	if meta.FindStatusCondition(s.Conditions, v1beta1.ConditionStalled) != nil {
		s.set(v1beta1.ConditionStalled, false, "NotStalled", "")
	}
}

func (s planStatus) setExecuted() {
	s.set(v1beta1.ConditionAvailable, false, "Executed", "Entered one of the terminal phases")
}

func (s planStatus) setPhase(phase v1beta1.Phase) {
	s.CurrentPhase = phase
	s.PhaseTransitionTimestamps = append(s.PhaseTransitionTimestamps,
		v1beta1.PhaseTransitionTimestamp{Phase: phase, PhaseTransitionTimestamp: stamp(s.now)})
}

func (s planStatus) set(conditionType string, isTrue bool, reason, message string) {
	// The schema refuses a longer message, and the whole status with it.
	const longestMessage = 32768
	status := metav1.ConditionFalse
	if isTrue {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&s.Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, Message: clip(message, longestMessage),
		ObservedGeneration: s.pass.Plan.Generation, LastTransitionTime: stamp(s.now),
	})
}

// stamp gives a time as the API server will store it, so that it compares equal when read back.
func stamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

// clip makes a text fit for the status, which more people may read than the Version.
func clip(text string, most int) string {
	return textutil.Truncate(options.RedactURLs(text), most)
}
