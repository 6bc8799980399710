package upgrade

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/explain"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
)

// healthLimit is how long components get to recover at the end, unless the plan's patience is shorter.
const healthLimit = 10 * time.Minute

var healthPace = timers.Pace{Growth: 0.5, Shortest: 250 * time.Millisecond, Longest: 15 * time.Second}

// succeed ends an upgrade whose work is done. The outcome names the components that it has left unhealthy.
func succeed(ctx context.Context, p *Pass) (Outcome, error) {
	// The verdict is stored in the status before the record goes, so a crash cannot lose it.
	broken := slices.DeleteFunc(slices.Clone(p.Stored.Status.Blockers), func(b v1beta1.Blocker) bool { return b.Reason != reasons.ComponentFailed })
	if !p.Record.HeldBy(p.Plan) {
		if len(p.Plan.Status.StoppedVMs) > 0 && ptr.Deref(p.Plan.Spec.RestoreVM, true) {
			return failed("the upgrade record was deleted before the stopped VMs ran again"), nil
		}
		return Outcome{Blockers: broken}, nil
	}
	if len(broken) == 0 {
		// Putting a value back redeploys its component, so that comes first.
		if outcome, err := putBack(ctx, p); err != nil || !outcome.Done() {
			return outcome, err
		}
		if decide.OwesVMs(p.Plan, p.Record) {
			return waiting(), nil
		}
		if outcome := awaitHealth(ctx, p); !outcome.Done() {
			return outcome, nil
		}
	}
	outcome, err := undo(ctx, p)
	outcome.Blockers = append(outcome.Blockers, broken...)
	return outcome, err
}

// awaitHealth waits for the components that were healthy at the start to be so again. When waiting
// cannot help, or has not, it names them as failed.
func awaitHealth(ctx context.Context, p *Pass) Outcome {
	const key = "the components' health"
	report := checks.Run(ctx, p.Cluster.Client, checks.Request{Plan: p.Plan, Stage: checks.End, Record: p.Record})
	findings := report.NewSince(p.Record.Unhealthy)
	if len(findings) == 0 {
		return done()
	}
	limit := p.atMost(healthLimit)
	transient := slices.ContainsFunc(findings, func(f checks.Finding) bool { return !f.Lasting })
	if transient && !p.Timers.Lasted(key, limit) {
		p.Timers.RecheckIn(healthPace.Interval(p.Timers.Since(p.Timers.Began(key))))
		return waiting(findingBlockers(reasons.ComponentNotReady, findings)...)
	}
	broken := explain.Since(p.Timers.Began(key), findingBlockers(reasons.ComponentFailed, findings))
	for _, blocker := range broken {
		p.Warn(reasons.ComponentFailed, fmt.Sprintf("%s is unhealthy after the upgrade: %s. Remedy: %s", blocker.Object, blocker.Message, blocker.Remedy))
	}
	return waiting(broken...)
}
