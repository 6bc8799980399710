package upgrade

import (
	"context"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/explain"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// awaitGoAhead is the last gate before the point of no return. A prepared plan waits here for its
// approval and its window, and afterwards makes sure that the preparation still holds.
func awaitGoAhead(ctx context.Context, p *Pass) (Outcome, error) {
	// This comes before the holds, so that two preloads never run on a host at once.
	if p.Record.Rechecks > 0 && !p.Record.Waited {
		if outcome, err := prepareNodes(ctx, p); err != nil || !outcome.Done() {
			return outcome, err
		}
	}
	if holds := decide.BeforeCluster(p.Plan, p.Record, p.Timers); holds != nil {
		return holdFor(ctx, p, holds)
	}
	// Before the checks, so that no backup begins after them.
	if err := suspendSchedules(ctx, p); err != nil {
		return Outcome{}, err
	}
	if p.Record.Waited {
		if outcome := preflightVerdict(p); !outcome.Done() {
			return outcome, nil
		}
		tellWarnings(p)
		p.tell("PreparationRepeated", "The checks have passed again after the wait; making sure of the images and the hosts")
		unhealthy := p.Scratch.checks.report.Unhealthy()
		// The write brings the next pass.
		return waiting(), p.writeRecord(ctx, func(r *record.Record) { r.Waited, r.Rechecks, r.Unhealthy = false, r.Rechecks+1, unhealthy })
	}
	return awaitMirrorsGone(ctx, p)
}

// holdFor waits for the operator. Before the point of no return, it notes that what has been checked is growing old.
func holdFor(ctx context.Context, p *Pass, holds []v1beta1.Blocker) (Outcome, error) {
	p.Scratch.checks = nil
	// Dated, so that the status shows them at once.
	outcome := waiting(explain.Since(p.Timers.Now(), holds)...)
	if p.Record.Steps[record.StepCommitted] || p.Record.Waited {
		return outcome, nil
	}
	return outcome, p.writeRecord(ctx, func(r *record.Record) { r.Waited = true })
}
