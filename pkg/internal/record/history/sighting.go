package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// Sighting is what holds of a plan at one moment, and leaves no trace once it is over.
type Sighting struct {
	Options map[string]string
	// Waits have not ended.
	Waits []Wait
	// Upgrade, Exempt and Outages come from the record, and are known only while the plan holds it.
	Upgrade string
	Exempt  []string
	// Outages are those that last, and those that have just ended, which have an outcome.
	Outages []Outage
}

// SightingOf has all that the plan itself shows.
func SightingOf(plan *v1beta1.UpgradePlan) Sighting {
	sighting := Sighting{Options: optionsOf(plan)}
	for _, blocker := range plan.Status.Blockers {
		worthKeeping := reasons.Is(blocker.Reason, reasons.Requested) || reasons.Is(blocker.Reason, reasons.NeedsOperator) || blocker.Reason == reasons.HealthGate
		if !worthKeeping || blocker.Since == nil || plan.Status.CurrentPhase.Terminal() {
			continue
		}
		// The blockers come oldest first.
		if wait := (Wait{Reason: blocker.Reason, Node: blocker.Node, Span: Span{Started: blocker.Since.UTC()}}); !slices.ContainsFunc(sighting.Waits, wait.sameCause) {
			sighting.Waits = append(sighting.Waits, wait)
		}
	}
	return sighting
}

func (w Wait) sameCause(other Wait) bool { return w.Reason == other.Reason && w.Node == other.Node }

func (o Outage) sameStop(other Outage) bool {
	return o.VM == other.VM && o.Started.Equal(other.Started)
}

// See adds a sighting. It returns the events that tell of what the operator has changed since the last one.
func (p *Plan) See(plan *v1beta1.UpgradePlan, sighting Sighting, at time.Time) []kube.Event {
	at = at.UTC().Truncate(time.Second)
	p.seeWaits(sighting.Waits, at)
	if sighting.Upgrade != "" {
		p.Upgrade, p.Health.Exempt = sighting.Upgrade, sighting.Exempt
		p.seeOutages(sighting.Outages, at)
	}
	events := changes(p.Options, sighting.Options)
	p.Options = sighting.Options
	for i := range events {
		// A manager that repeats this after a crash counts the same, and so raises nothing twice.
		p.Changes++
		events[i].Occurrence = p.Changes
		p.addEvents(Event{ID: events[i].ID(plan), At: at, Reason: events[i].Reason, Message: events[i].Message})
	}
	return events
}

func (p *Plan) seeWaits(lasting []Wait, at time.Time) {
	lasting = slices.Clone(lasting)
	for i, wait := range p.Waits {
		if !wait.Ended.IsZero() {
			continue
		}
		if !slices.ContainsFunc(lasting, wait.sameCause) {
			p.Waits[i].Ended = latest(at, wait.Started)
		}
		lasting = slices.DeleteFunc(lasting, wait.sameCause)
	}
	for _, wait := range lasting {
		// A blocker that the status dropped for a moment comes back with its date.
		again := slices.IndexFunc(p.Waits, func(other Wait) bool { return wait.sameCause(other) && wait.Started.Equal(other.Started) })
		if again >= 0 {
			p.Waits[again].Ended = time.Time{}
		} else {
			p.Waits = append(p.Waits, wait)
		}
	}
}

func (p *Plan) seeOutages(seen []Outage, at time.Time) {
	for _, outage := range seen {
		if !slices.ContainsFunc(p.Outages, outage.sameStop) {
			p.Outages = append(p.Outages, Outage{VM: outage.VM, Node: outage.Node, Span: Span{Started: outage.Started}})
		}
	}
	for i, outage := range p.Outages {
		outcome := Unseen
		for _, now := range seen {
			if outage.sameStop(now) {
				outcome = now.Outcome
			}
		}
		// One that was only lost sight of may turn up again.
		if outcome != outage.Outcome && (outage.Outcome == "" || outage.Outcome == Unseen) {
			if p.Outages[i].Outcome, p.Outages[i].Ended = outcome, latest(at, outage.Started); outcome == "" {
				p.Outages[i].Ended = time.Time{}
			}
		}
	}
	slices.SortFunc(p.Outages, byVM)
}

func byVM(a, b Outage) int { return cmp.Or(cmp.Compare(a.VM, b.VM), a.Started.Compare(b.Started)) }
