package upgrade

import (
	"context"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
)

// checksRun is one run of the pre-flight checks. They call every kubelet, so they run off the workers.
type checksRun struct {
	// resumes is whether the run took the plan for one that resumes an upgrade, and repeated whether it follows a wait.
	resumes, repeated bool
	// waitingOn is what kept the run before this one from a verdict.
	waitingOn []v1beta1.Blocker

	finished chan struct{}
	report   checks.Report
	ended    time.Time
}

func startChecks(p *Pass, waitingOn []v1beta1.Blocker) Outcome {
	run := &checksRun{resumes: p.Record.HalfUpgraded(), repeated: p.Record.HeldBy(p.Plan), waitingOn: waitingOn, finished: make(chan struct{})}
	p.Scratch.checks = run
	env := p.Env
	request := checks.Request{
		Plan: p.Plan.DeepCopy(), Stage: checks.Initialize, Repeated: run.repeated, Record: p.Record, ConvertsUpgrades: p.convertsUpgrades(),
	}
	go func() {
		run.report = checks.Run(env.Lifetime, env.Cluster.Client, request)
		run.ended = env.Clock.Now()
		close(run.finished)
		env.Wake(request.Plan.Name)
	}()
	return waiting(waitingOn...)
}

// preflightVerdict gives the verdict of the checks. A blocker fails a new plan. A prepared one has
// much to lose, so it waits and checks again.
func preflightVerdict(p *Pass) Outcome {
	run, age := p.Scratch.checks, p.Timers.Since(p.Timers.Began("the checks"))
	if run == nil || run.resumes != p.Record.HalfUpgraded() || run.repeated != p.Record.HeldBy(p.Plan) {
		return startChecks(p, []v1beta1.Blocker{{Reason: reasons.ChecksRunning, Message: "the pre-flight checks are running"}})
	}
	select {
	case <-run.finished:
	default:
		return waiting(run.waitingOn...)
	}

	blockers := run.report.Blockers()
	if len(blockers) > 0 && !run.repeated {
		outcome := failed(blockers.String())
		outcome.Blockers = findingBlockers(reasons.CheckFailed, blockers)
		return outcome
	}
	open := append(findingBlockers(reasons.CheckBlocks, blockers), findingBlockers(reasons.CheckCouldNotRun, run.report.Unchecked())...)
	if len(open) == 0 {
		return done()
	}
	if rest := timers.Slow.Interval(age) - p.Timers.Since(run.ended); rest > 0 {
		p.Timers.RecheckIn(rest)
		return waiting(open...)
	}
	return startChecks(p, open)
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
		return done(), suspendSchedulesUnlessHeld(ctx, p)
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
	return done(), suspendSchedulesUnlessHeld(ctx, p)
}
