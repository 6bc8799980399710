package upgrade

import (
	"context"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
)

// checksRetry spaces the tries of checks that could not run.
const checksRetry = 2 * time.Second

// checksRun is one run of the pre-flight checks. They call every kubelet, so they run off the workers.
type checksRun struct {
	// resumes is whether the run took the plan for one that resumes an upgrade.
	resumes bool
	// waitingOn is what kept the run before this one from a verdict.
	waitingOn []v1beta1.Blocker

	finished chan struct{}
	report   checks.Report
	ended    time.Time
}

func startChecks(p *Pass, waitingOn []v1beta1.Blocker) Outcome {
	run := &checksRun{resumes: p.Record.HalfUpgraded(), waitingOn: waitingOn, finished: make(chan struct{})}
	p.Scratch.checks = run
	env, request := p.Env, checks.Request{Plan: p.Plan.DeepCopy(), Stage: checks.Initialize, Record: p.Record, ConvertsUpgrades: p.convertsUpgrades()}
	go func() {
		run.report = checks.Run(env.Lifetime, env.Cluster.Client, request)
		run.ended = env.Clock.Now()
		close(run.finished)
		env.Wake(request.Plan.Name)
	}()
	return waiting(waitingOn...)
}

// preflightVerdict gives the verdict of the checks.
func preflightVerdict(p *Pass) Outcome {
	run := p.Scratch.checks
	if run == nil || run.resumes != p.Record.HalfUpgraded() {
		return startChecks(p, []v1beta1.Blocker{{Reason: reasons.ChecksRunning, Message: "the pre-flight checks are running"}})
	}
	select {
	case <-run.finished:
	default:
		return waiting(run.waitingOn...)
	}

	if blockers := run.report.Blockers(); len(blockers) > 0 {
		outcome := failed(blockers.String())
		outcome.Blockers = findingBlockers(reasons.CheckFailed, blockers)
		return outcome
	}
	if unchecked := findingBlockers(reasons.CheckCouldNotRun, run.report.Unchecked()); len(unchecked) > 0 {
		if rest := checksRetry - p.Timers.Since(run.ended); rest > 0 {
			p.Timers.RecheckIn(rest)
			return waiting(unchecked...)
		}
		return startChecks(p, unchecked)
	}
	return done()
}

// tellWarnings passes on what the checks let through. That VMs will be stopped is news, but no
// fault: it happens only with the operator's consent.
func tellWarnings(p *Pass) {
	for _, warning := range p.Scratch.checks.report.Warnings() {
		if warning.Check == "vm-migration" {
			p.tell("PreflightNotice", warning.String())
		} else {
			p.Warn("PreflightWarning", warning.String())
		}
	}
}

func findingBlockers(reason string, findings checks.Findings) []v1beta1.Blocker {
	var blockers []v1beta1.Blocker
	for _, finding := range findings {
		blockers = append(blockers, v1beta1.Blocker{Reason: reason, Object: finding.Object, Message: finding.Message, Remedy: finding.Remedy})
	}
	return blockers
}

// checkAndClaim lets the plan act on the cluster: it passes the checks, and then claims the record.
func checkAndClaim(ctx context.Context, p *Pass) (Outcome, error) {
	if p.Record.HeldBy(p.Plan) {
		return done(), suspendSchedules(ctx, p)
	}
	if outcome, err := awaitOtherPlans(ctx, p); err != nil || !outcome.Done() {
		return outcome, err
	}
	outcome := preflightVerdict(p)
	if outcome.Failure != nil {
		// If another plan won while the checks ran, that is the better explanation.
		if err := p.loadRecord(ctx); err != nil {
			return Outcome{}, err
		}
		if turn, err := awaitOtherPlans(ctx, p); err != nil || !turn.Done() {
			return turn, err
		}
	}
	if !outcome.Done() {
		return outcome, nil
	}
	if outcome, err := claimRecord(ctx, p); err != nil || !outcome.Done() {
		return outcome, err
	}
	tellWarnings(p)
	return done(), suspendSchedules(ctx, p)
}
