package history

import (
	"context"
	"slices"
	"time"

	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

// Times says how long the work of an upgrade took, without the waits for the operator.
type Times struct {
	// Plan is the one that finished the upgrade, at Ended.
	Plan     string
	From, To string
	Ended    time.Time
	// Phases has the longest time that any of the upgrade's plans spent in each of upgradeplan.Phases, by name.
	Phases map[string]time.Duration
	// Nodes has the turn of each node that one plan saw through, shortest first. It may be empty.
	Nodes []time.Duration
}

// LastSuccess returns the times of the cluster's last upgrade that succeeded and had nodes to upgrade, or nil.
func LastSuccess(ctx context.Context, client *kube.Client) (*Times, error) {
	plans, err := NewStore(client).Load(ctx)
	if err != nil {
		return nil, err
	}
	return lastSuccess(plans), nil
}

func lastSuccess(plans []*Plan) *Times {
	for _, last := range slices.Backward(plans) {
		if last.State != progress.Succeeded {
			continue
		}
		times := &Times{Plan: last.Name, From: last.Before.Harvester, To: last.After.Harvester, Ended: last.Ended, Phases: map[string]time.Duration{}}
		for _, plan := range UpgradeOf(plans, last) {
			for _, phase := range plan.Phases {
				times.Phases[phase.Name] = max(times.Phases[phase.Name], phase.Took()-plan.heldDuring(phase.Span, ""))
			}
			for node, turn := range plan.Nodes {
				if turn.Took() > 0 {
					times.Nodes = append(times.Nodes, turn.Took()-plan.heldDuring(turn.Span, node))
				}
			}
		}
		if _, rolledOut := times.Phases[rolloutPhase]; rolledOut {
			slices.Sort(times.Nodes)
			return times
		}
	}
	return nil
}

// UpgradeOf picks the plans that worked on the same upgrade as one of them.
func UpgradeOf(plans []*Plan, one *Plan) []*Plan {
	return slices.DeleteFunc(slices.Clone(plans), func(plan *Plan) bool { return plan.upgradeID() != one.upgradeID() })
}

// upgradeID makes a plan that never held the record an upgrade of its own.
func (p *Plan) upgradeID() string {
	if p.Upgrade == "" {
		return string(p.UID)
	}
	return p.Upgrade
}

// heldDuring is how much of a span the plan, or one node, waited for the operator. The waits may overlap.
func (p *Plan) heldDuring(span Span, node string) (held time.Duration) {
	from := span.Started
	for _, wait := range slices.SortedFunc(slices.Values(p.Waits), func(a, b Wait) int { return a.Started.Compare(b.Started) }) {
		part := Span{Started: latest(from, wait.Started), Ended: earliest(span.Ended, wait.Ended)}
		forOperator := reasons.Is(wait.Reason, reasons.Requested) || reasons.Is(wait.Reason, reasons.NeedsOperator)
		if forOperator && (node == "" || wait.Node == node) && part.Took() > 0 {
			held, from = held+part.Took(), part.Ended
		}
	}
	return held
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// earliest passes over a time that is unknown.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
