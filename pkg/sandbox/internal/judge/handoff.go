package judge

import "time"

// handoff is something that the manager owes an answer to.
type handoff struct {
	awaits answer
	node   string
}

type answer string

const (
	slotGiven           answer = "slot"
	preHookAnswered     answer = "pre-hook"
	postDrainJobCreated answer = "post-drain Job"
	nodeReleased        answer = "release"
	clusterPhaseEnded   answer = "ClusterUpgraded"
)

// Handoff is one that the manager has answered.
type Handoff struct {
	Answer string    `json:"answer"`
	Node   string    `json:"node,omitempty"`
	Asked  time.Time `json:"asked"`
	Ms     float64   `json:"ms"`
}

// handoffTimer times the manager from the arrival of a neighbour's change to that of its answer.
type handoffTimer struct {
	owed    map[handoff]time.Time
	samples []Handoff
}

func newHandoffTimer() *handoffTimer { return &handoffTimer{owed: map[handoff]time.Time{}} }

func (h *handoffTimer) observe(w *world, e *event) {
	if p := w.holder(); p == nil || p.ended() {
		// The time until an operator creates the next plan is not the manager's.
		clear(h.owed)
		return
	}
	h.observeAnswers(w, e)
	h.observeCauses(w, e)
}

func (h *handoffTimer) observeCauses(w *world, e *event) {
	for node := range w.drains {
		slot := handoff{slotGiven, node}
		if !w.upgrade.turn(node).eligible || len(w.storage.shortfalls(w, node, e.revision)) > 0 {
			delete(h.owed, slot)
		} else if _, owed := h.owed[slot]; !owed {
			h.owed[slot] = e.arrived
		}
	}
	if before, after, ok := machinePlans.written(e); ok && !before.postHook().pending() && after.postHook().pending() {
		h.owed[handoff{postDrainJobCreated, w.nodeOf(after)}] = e.arrived
	}
	if before, after, ok := jobs.written(e); ok && !before.complete() && after.complete() {
		if drain := w.drains[after.node()]; after.evacuates() && drain != nil && drain.preHook().pending() {
			h.owed[handoff{preHookAnswered, after.node()}] = e.arrived
		} else if after.upgradesCluster() {
			h.owed[handoff{awaits: clusterPhaseEnded}] = e.arrived
		}
	}
	for _, node := range e.nodesDone {
		h.owed[handoff{nodeReleased, node}] = e.arrived
	}
}

func (h *handoffTimer) observeAnswers(w *world, e *event) {
	for _, node := range e.slotsGiven {
		h.answered(handoff{slotGiven, node}, e)
	}
	if node, pre, post := approvals(w, e); pre {
		h.answered(handoff{preHookAnswered, node}, e)
	} else if post {
		h.answered(handoff{nodeReleased, node}, e)
	}
	if _, j, ok := jobs.written(e); ok && e.created() && j.upgradesOS() {
		h.answered(handoff{postDrainJobCreated, j.node()}, e)
	}
	if _, p, ok := plans.written(e); ok && p == w.holder() {
		if p.reached("ClusterUpgraded") {
			h.answered(handoff{awaits: clusterPhaseEnded}, e)
		}
		for node, status := range p.Status.NodeUpgradeStatuses {
			if status.State == "SingleNodeUpgraded" {
				h.answered(handoff{nodeReleased, node}, e)
			}
		}
	}
}

func (h *handoffTimer) answered(owed handoff, e *event) {
	// The two ends come by different watches, so a quick answer can overtake its cause.
	if cause := h.owed[owed]; !cause.IsZero() && !e.arrived.IsZero() {
		h.samples = append(h.samples, Handoff{string(owed.awaits), owed.node, cause, milliseconds(max(0, e.arrived.Sub(cause)))})
	}
	delete(h.owed, owed)
}
