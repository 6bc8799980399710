// Package progress works out how far a plan has got, for the plugin and the metrics.
package progress

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// State is a plan, or one of its phases, in a word.
type State string

// The states. A phase is only ever Pending, Running, Succeeded or Failed.
const (
	Pending   State = "Pending"
	Running   State = "Running"
	Paused    State = "Paused"
	Stalled   State = "Stalled"
	Aborting  State = "Aborting"
	Failed    State = "Failed"
	Succeeded State = "Succeeded"
)

// Summary is a plan at one moment. Its JSON is what the plugin prints.
type Summary struct {
	// StoppedVMs are off because of the upgrade, or were when the plan ended.
	StoppedVMs []v1beta1.StoppedVM `json:"stoppedVMs,omitempty"`
	// Manager is for the caller to fill in, while the plan needs one.
	Manager *Manager `json:"manager,omitempty"`

	Name  string        `json:"name"`
	From  string        `json:"from,omitempty"`
	To    string        `json:"to"`
	State State         `json:"state"`
	Phase v1beta1.Phase `json:"currentPhase,omitempty"`
	// Finished is false while a failed plan still stops its Jobs or undoes its changes.
	Finished bool `json:"finished"`
	// Message is the cause of a failure, or of a recurring error.
	Message string `json:"message,omitempty"`
	// Notices say what is off because of the plan: what it could not put back, and failover.
	// They also name the options that cannot be used.
	Notices []string `json:"notices,omitempty"`
	Span
	Percent int `json:"percent"`
	// SecondsLeft is for the nodes, without pauses. It is absent until one node has finished.
	SecondsLeft *int64            `json:"secondsLeft,omitempty"`
	Phases      []Phase           `json:"phases"`
	Nodes       []Node            `json:"nodes,omitempty"`
	Blockers    []v1beta1.Blocker `json:"blockers,omitempty"`
}

// Manager says whether an upgrade manager is at work.
type Manager struct {
	State ManagerState `json:"state"`
	// LastSeen is when one that is absent last wrote its Lease.
	LastSeen time.Time `json:"lastSeen,omitzero"`
	// Message is why the state is unknown.
	Message string `json:"message,omitempty"`
}

// ManagerState is a Manager in a word.
type ManagerState string

// The states of the manager.
const (
	ManagerRunning ManagerState = "Running"
	ManagerAbsent  ManagerState = "Absent"
	ManagerUnknown ManagerState = "Unknown"
)

// Span is when something began and how long it took, or has taken so far. It is zero if unknown.
type Span struct {
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	Seconds int64     `json:"seconds"`
}

func span(started, ended, now time.Time) Span {
	if started.IsZero() {
		return Span{}
	}
	// The reader's clock may be behind the cluster's.
	took := max(0, cmp.Or(ended, now).Sub(started))
	return Span{Started: started.UTC(), Ended: ended.UTC(), Seconds: int64(took.Seconds())}
}

// Phase is one phase of the upgrade.
type Phase struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	Span
	active v1beta1.Phase
}

// Summarize describes a plan. Without the evidence, nodes have no times and there is no estimate.
func Summarize(plan *v1beta1.UpgradePlan, evidence Evidence, now time.Time) Summary {
	status := plan.Status
	ended := cmp.Or(entered(plan, v1beta1.PhaseSucceeded), entered(plan, v1beta1.PhaseFailed))
	s := Summary{
		Name: plan.Name, From: status.PreviousVersion, To: targetOf(plan),
		State: StateOf(plan), Phase: status.CurrentPhase, Finished: upgradeplan.Finished(plan),
		Span:   span(plan.CreationTimestamp.Time, ended, now),
		Phases: phasesOf(plan, ended, now), Blockers: status.Blockers, StoppedVMs: status.StoppedVMs,
		Nodes: nodesOf(plan, evidence, ended, now),
	}
	if meta.IsStatusConditionTrue(status.Conditions, v1beta1.ConditionDegraded) {
		s.Message = meta.FindStatusCondition(status.Conditions, v1beta1.ConditionDegraded).Message
	}
	for _, c := range status.Conditions {
		if c.Type == v1beta1.ConditionUndoIncomplete || c.Type == v1beta1.ConditionFailoverSuspended {
			s.Notices = append(s.Notices, c.Message)
		}
	}
	if !status.CurrentPhase.Terminal() {
		// An edit gets past the webhook while that is down.
		for _, problem := range options.Problems(plan) {
			s.Notices = append(s.Notices, problem.Error())
		}
	}
	s.Percent = s.percent()
	if status.CurrentPhase == v1beta1.PhaseNodeUpgrading && s.State != Aborting {
		s.SecondsLeft = secondsLeft(s.Nodes)
	}
	return s
}

// StateOf returns the plan in a word.
func StateOf(plan *v1beta1.UpgradePlan) State {
	status := plan.Status
	switch {
	case status.CurrentPhase.Terminal():
		return State(status.CurrentPhase)
	case !upgradeplan.Running(plan):
		return Aborting
	case status.CurrentPhase == "":
		return Pending
	case meta.IsStatusConditionTrue(status.Conditions, v1beta1.ConditionStalled):
		return Stalled
	case len(status.Blockers) > 0 && !slices.ContainsFunc(status.Blockers, func(b v1beta1.Blocker) bool { return !reasons.Is(b.Reason, reasons.Requested) }):
		return Paused
	}
	return Running
}

func entered(plan *v1beta1.UpgradePlan, phase v1beta1.Phase) time.Time {
	for _, transition := range plan.Status.PhaseTransitionTimestamps {
		if transition.Phase == phase {
			return transition.PhaseTransitionTimestamp.Time
		}
	}
	return time.Time{}
}

func phasesOf(plan *v1beta1.UpgradePlan, ended, now time.Time) []Phase {
	phases := upgradeplan.Phases
	list := make([]Phase, len(phases))
	state := Running
	if plan.Status.CurrentPhase.Terminal() {
		state = State(plan.Status.CurrentPhase)
	}
	// The last phase that began has the plan's state, and each earlier one ended as the next began.
	for i, phase := range slices.Backward(phases) {
		list[i] = Phase{Name: phase.Name, State: Pending, active: phase.Active}
		if started := entered(plan, phase.Active); !started.IsZero() {
			list[i].State, list[i].Span = state, span(started, ended, now)
			state, ended = Succeeded, started
		}
	}
	return list
}

// weights are rough shares of an upgrade's time. Every other phase has 1.
var weights = map[v1beta1.Phase]float64{
	v1beta1.PhaseISODownloading:   8,
	v1beta1.PhaseImagePreloading:  14,
	v1beta1.PhaseClusterUpgrading: 20,
	v1beta1.PhaseNodeUpgrading:    50,
	v1beta1.PhaseCleaningUp:       5,
}

func (s Summary) percent() int {
	if s.State == Succeeded {
		return 100
	}
	var done, all float64
	for _, phase := range s.Phases {
		weight := cmp.Or(weights[phase.active], 1)
		all += weight
		switch phase.State {
		case Succeeded:
			done += weight
		case Running, Failed:
			for _, node := range s.Nodes {
				done += weight * shares[phase.active][node.State] / float64(len(s.Nodes))
			}
		}
	}
	return min(99, int(100*done/all))
}

// Current returns the plan that is at work, or else the one that ended last. It is nil without plans.
func Current(plans []*v1beta1.UpgradePlan) *v1beta1.UpgradePlan {
	if len(plans) == 0 {
		return nil
	}
	return slices.MaxFunc(plans, func(a, b *v1beta1.UpgradePlan) int {
		return cmp.Or(cmp.Compare(activityRank(a), activityRank(b)), lastMove(a).Compare(lastMove(b)), kube.ByAge(a, b))
	})
}

// activityRank ranks a plan that is past its claim on the cluster above one that may yet be refused.
func activityRank(plan *v1beta1.UpgradePlan) int {
	switch {
	case upgradeplan.Finished(plan):
		return 0
	case plan.Status.CurrentPhase.Terminal():
		return 1
	case !upgradeplan.Reached(plan, v1beta1.PhaseISODownloading):
		return 2
	}
	return 3
}

func lastMove(plan *v1beta1.UpgradePlan) time.Time {
	if moves := plan.Status.PhaseTransitionTimestamps; len(moves) > 0 {
		return moves[len(moves)-1].PhaseTransitionTimestamp.Time
	}
	return plan.CreationTimestamp.Time
}
