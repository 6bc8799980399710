// Package upgrade is the work of an upgrade. A phase looks at the cluster
// afresh on every pass, does what is missing, and answers done, waiting or failed. A Go error
// means only "try again".
package upgrade

import (
	"context"
	"fmt"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

type work func(context.Context, *Pass) (Outcome, error)

// workFor gives the work of each value of status.currentPhase. That of a phase's active value is the
// phase itself. That of its done value, if any, is a gate that must be passed before the next phase begins.
var workFor = map[v1beta1.Phase]work{
	v1beta1.PhaseInitializing:       initialize,
	v1beta1.PhaseInitialized:        checkAndClaim,
	v1beta1.PhaseISODownloading:     downloadISO,
	v1beta1.PhaseRepoCreating:       createRepo,
	v1beta1.PhaseMetadataPopulating: populateMetadata,
	v1beta1.PhaseMetadataPopulated:  checkRelease,
	v1beta1.PhaseImagePreloading:    prepareNodes,
	v1beta1.PhaseImagePreloaded:     awaitGoAhead,
	v1beta1.PhaseClusterUpgrading:   upgradeCluster,
	v1beta1.PhaseNodeUpgrading:      upgradeNodes,
	v1beta1.PhaseNodeUpgraded:       awaitRancher,
	v1beta1.PhaseCleaningUp:         cleanImages,
	v1beta1.PhaseCleanedUp:          succeed,
}

// Advance does the work of the plan's current phase value. When that is done, next is the value
// to store.
func (p *Pass) Advance(ctx context.Context) (Outcome, v1beta1.Phase, error) {
	outcome, next, err := advancePhase(ctx, p)
	if err != nil || outcome.Failure != nil || !p.Record.HeldBy(p.Plan) || !p.reached(v1beta1.PhaseISODownloading) {
		return outcome, next, err
	}
	// VMs are started in whichever phase finds them owed, and hold up only the last.
	_, blockers, err := restoreVMs(ctx, p)
	if !outcome.Done() {
		outcome.Blockers = append(blockers, outcome.Blockers...)
	}
	return outcome, next, err
}

func advancePhase(ctx context.Context, p *Pass) (outcome Outcome, next v1beta1.Phase, err error) {
	current, phases := p.Plan.Status.CurrentPhase, upgradeplan.Phases
	if current == "" {
		return done(), phases[0].Active, nil
	}
	index := slices.IndexFunc(phases, func(ph upgradeplan.Phase) bool { return current == ph.Active || current == ph.Done })
	if index < 0 {
		return waiting(v1beta1.Blocker{
			Reason:  reasons.UnknownPhase,
			Message: fmt.Sprintf("phase %s belongs to a newer release of the upgrade manager", current),
			Remedy:  "run the release that began the plan, or a later one",
		}), "", nil
	}
	ph := phases[index]
	if index > 0 {
		if outcome := checkSoleActor(p); !outcome.Done() {
			return outcome, "", nil
		}
		if outcome, err = prepareOrHandOver(ctx, p); err != nil || !outcome.Done() {
			return outcome, "", err
		}
	}

	if current == ph.Active {
		outcome, err = workFor[current](ctx, p)
		if err == nil && outcome.Done() && index > 0 {
			p.tell("PhaseCompleted", "Completed phase "+ph.Name)
		}
		return outcome, ph.Done, err
	}
	if gate := workFor[current]; gate != nil {
		if outcome, err = gate(ctx, p); err != nil || !outcome.Done() {
			return outcome, "", err
		}
	}
	if outcome.skipTo != "" {
		return outcome, outcome.skipTo, nil
	}
	if index == len(phases)-1 {
		p.tell("UpgradeSucceeded", "Upgrade completed successfully")
		return outcome, v1beta1.PhaseSucceeded, nil
	}
	if paused := upgradeplan.PauseHold(p.Plan); paused != nil {
		outcome, err = holdFor(ctx, p, paused)
		return outcome, "", err
	}
	p.tell("PhaseTransition", "Entering phase "+phases[index+1].Name)
	return done(), phases[index+1].Active, nil
}

// checkSoleActor is done while a plan that is past its claim is still the only one to act (safety rule 1).
func checkSoleActor(p *Pass) Outcome {
	// The record goes just before the plan succeeds.
	if !p.Record.HeldBy(p.Plan) && p.Plan.Status.CurrentPhase != v1beta1.PhaseCleanedUp {
		return failed("the upgrade record is gone, or another plan holds it")
	}
	if blockers := BuiltInUpgrades(p.Cluster.Upgrades.List()); len(blockers) > 0 {
		return waiting(blockers...)
	}
	return done()
}
