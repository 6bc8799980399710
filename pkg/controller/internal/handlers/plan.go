package handlers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/upgrade"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/util/panics"
)

// planHandler runs a plan's phases. It is the only writer of a plan's status.
type planHandler struct {
	env      *upgrade.Env
	patience time.Duration
	// memories holds a *memory by plan name. The queue gives each plan to one worker at a time.
	memories sync.Map
}

// memory spares writes and noise. A restart loses it, and nothing else with it.
type memory struct {
	uid       types.UID
	scratch   upgrade.Scratch
	announced sets.Set[kube.Event]
	waits     waits
	chronicle *chronicle
	// erringSince is when the current run of errors began.
	erringSince time.Time
	// shownError is the one of them that the status shows, since shownAt.
	shownError error
	shownAt    time.Time
	// racingSince is when the current run of lost races began.
	racingSince time.Time
	lastWrite   time.Time
}

func (h *planHandler) memoryOf(plan *v1beta1.UpgradePlan) *memory {
	if known, found := h.memories.Load(plan.Name); found && known.(*memory).uid == plan.UID {
		return known.(*memory)
	}
	fresh := &memory{uid: plan.UID, announced: sets.New[kube.Event](), chronicle: newChronicle(h.env)}
	h.memories.Store(plan.Name, fresh)
	return fresh
}

func (h *planHandler) onChange(ctx context.Context, name string, _ *v1beta1.UpgradePlan) error {
	plan := h.env.Cluster.Plans.Get("", name)
	if plan == nil || upgradeplan.Finished(plan) || plan.DeletionTimestamp != nil && !slices.Contains(plan.Finalizers, contract.Finalizer) {
		if plan != nil && slices.Contains(plan.Finalizers, contract.Finalizer) {
			h.memoryOf(plan).chronicle.seeEnd(plan)
		}
		h.memories.Delete(name)
		return h.removeFinalizer(ctx, plan)
	}
	mem := h.memoryOf(plan)
	pass := h.env.Begin(plan, &mem.scratch)
	status := statusOf(pass, h.env.Clock.Now())

	recheck, workErr := h.work(ctx, pass, status, mem)
	if mem.passingRace(workErr, status.now) || h.env.Lifetime.Err() != nil {
		h.announce(ctx, pass, mem)
		mem.chronicle.see(pass)
		h.env.Cluster.PlanController.EnqueueAfter(name, staleRetry)
		return nil
	}
	if workErr != nil {
		h.noteError(pass, status, mem, workErr)
	} else {
		mem.erringSince, mem.shownError = time.Time{}, nil
	}
	status.summarize()
	// The work may have used up its time, which is just what the status should then say.
	ctx, cancel := context.WithTimeout(h.env.Lifetime, passTimeout)
	defer cancel()
	// Events go first: they cannot repeat, so a crash here loses none and doubles none.
	h.announce(ctx, pass, mem)
	// The history follows the status at a plan's end. Each try dates the end anew, so a manager that
	// keeps dying after one write would otherwise rewrite the history for ever.
	ending := upgradeplan.Finished(pass.Plan)
	if !ending {
		mem.chronicle.see(pass)
	}
	deferred, err := h.saveStatus(ctx, pass, mem)
	if ending && err == nil {
		mem.chronicle.see(pass)
	}
	for _, delay := range []time.Duration{recheck, deferred, pass.Timers.EndPass()} {
		if delay > 0 {
			h.env.Cluster.PlanController.EnqueueAfter(name, delay)
		}
	}
	return errors.Join(workErr, err)
}

// work makes one pass and writes its outcome into the status. It says when to look again.
func (h *planHandler) work(ctx context.Context, pass *upgrade.Pass, status planStatus, mem *memory) (_ time.Duration, err error) {
	defer panics.AsError(&err, handlerPanicked)
	if err := pass.Prepare(ctx); err != nil {
		return 0, err
	}
	if pass.Plan.Status.CurrentPhase == v1beta1.PhaseFailed {
		pass.Warn("UpgradeFailed", "Upgrade failed: "+status.failureMessage())
		outcome, err := pass.WindDown(ctx)
		if err != nil {
			return 0, err
		}
		shown, recheck := mem.waits.settle(outcome.Blockers, pass.Plan.Status.Blockers, status.now, outcome.Done())
		status.windingDown(shown, outcome.Done())
		return recheck, nil
	}

	var outcome upgrade.Outcome
	var next v1beta1.Phase
	if upgradeplan.Running(pass.Plan) {
		if err = pass.UntaintRecoveredNodes(ctx); err != nil {
			return 0, err
		}
		outcome, next, err = pass.Advance(ctx)
	} else {
		outcome, err = pass.Abort(ctx)
	}
	if err != nil {
		return 0, err
	}
	shown, recheck := mem.waits.settle(outcome.Blockers, pass.Plan.Status.Blockers, status.now, outcome.Failure != nil)
	switch {
	case outcome.Failure != nil:
		status.fail(*outcome.Failure, shown)
	case outcome.Done():
		status.enter(next)
		if next == v1beta1.PhaseSucceeded {
			status.leftUnhealthy(shown)
		}
	default:
		status.wait(outcome.Note, shown)
		recheck = soonest(recheck, status.markStalled(h.patience))
	}
	status.showFailover()
	return recheck, nil
}

// staleRetry is when a pass that lost a race starts over, unless the winner's change wakes it sooner.
const staleRetry = 100 * time.Millisecond

// passingRace reports whether a pass merely lost a race. A webhook may refuse with the same status,
// so one that is lost for longer than any cache lags is an error like any other.
func (m *memory) passingRace(err error, now time.Time) bool {
	const longestRace = 30 * time.Second
	if !lostRace(err) {
		m.racingSince = time.Time{}
		return false
	}
	if m.racingSince.IsZero() {
		m.racingSince = now
	}
	return now.Sub(m.racingSince) < longestRace
}

// errorGrace keeps the errors of an API server's restart, which every upgrade causes, out of the status.
const errorGrace = 4 * time.Second

func (h *planHandler) noteError(pass *upgrade.Pass, status planStatus, mem *memory, err error) {
	// What the pass had concluded before the error may not have been stored in the record.
	pass.Stored.Status.DeepCopyInto(&pass.Plan.Status)
	if mem.erringSince.IsZero() {
		mem.erringSince = status.now
	}
	if status.now.Sub(mem.erringSince) >= errorGrace {
		status.erring(mem.errorToShow(err, status.now), mem.erringSince)
		status.markStalled(h.patience)
	}
}

// errorToShow changes less and less often. An error's text may differ each time, and each new text is an event.
func (m *memory) errorToShow(latest error, now time.Time) error {
	const soonest = 30 * time.Second
	if m.shownError == nil || now.Sub(m.shownAt) >= max(soonest, m.shownAt.Sub(m.erringSince)) {
		m.shownError, m.shownAt = latest, now
	}
	return m.shownError
}

func (h *planHandler) announce(ctx context.Context, pass *upgrade.Pass, mem *memory) {
	for _, event := range pass.Events {
		if event.Message = options.RedactURLs(event.Message); mem.announced.Has(event) {
			continue
		}
		log := logrus.WithFields(logrus.Fields{"plan": pass.Plan.Name, "reason": event.Reason})
		err := kube.Retry(func(error) bool { return ctx.Err() == nil }, func() error {
			return h.env.Cluster.Client.Announce(ctx, pass.Plan, contract.ControllerEventSource, event)
		})
		if err != nil {
			log.WithError(err).Warn("Could not record an event: ", event.Message)
			continue
		}
		mem.announced.Insert(event)
		log.Info(event.Message)
	}
}

// saveStatus writes the status if it differs. It gives the time for which it has put the write off.
func (h *planHandler) saveStatus(ctx context.Context, pass *upgrade.Pass, mem *memory) (time.Duration, error) {
	stored, wanted := &pass.Stored.Status, &pass.Plan.Status
	if equality.Semantic.DeepEqual(stored, wanted) {
		return 0, nil
	}
	if rest := mem.lastWrite.Add(spacing(stored, wanted, pass.NodeCount())).Sub(h.env.Clock.Now()); rest > 0 {
		return rest, nil
	}
	written, err := kube.UpgradePlans.In(h.env.Cluster.Client, "").EditSeen(ctx, pass.Stored, func(plan *v1beta1.UpgradePlan) error {
		plan.Status = *wanted
		return nil
	}, "status")
	if err != nil {
		if err = kube.IgnoreNotFound(err); err != nil {
			err = fmt.Errorf("write the plan's status: %w", err)
		}
		return 0, err
	}
	mem.lastWrite = h.env.Clock.Now()
	h.env.Cluster.Plans.Remember(written)
	h.env.Wake(written.Name)
	return 0, nil
}

// removeFinalizer drops the finalizer of a plan that has finished.
func (h *planHandler) removeFinalizer(ctx context.Context, plan *v1beta1.UpgradePlan) error {
	if plan == nil || !slices.Contains(plan.Finalizers, contract.Finalizer) {
		return nil
	}
	return kube.IgnoreNotFound(h.env.Begin(plan, &upgrade.Scratch{}).EditPlan(ctx, func(plan *v1beta1.UpgradePlan) {
		plan.Finalizers = slices.DeleteFunc(plan.Finalizers, func(finalizer string) bool { return finalizer == contract.Finalizer })
	}))
}

// soonest gives the shorter delay, where zero means none.
func soonest(a, b time.Duration) time.Duration {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
