// Package phases is the work of an upgrade, one file to a phase. A phase looks at the cluster
// afresh on every pass, does what is missing, and answers done, waiting or failed. A Go error
// means only "try again".
package phases

import (
	"context"
	"fmt"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

type work func(*Pass, context.Context) (Outcome, error)

// phase is one stage of an upgrade, with the two values that it gives status.currentPhase.
type phase struct {
	name         string
	active, done v1beta1.Phase
	run          work
	// gate, if set, must be passed after the done value is stored and before the next phase begins.
	gate work
}

var pipeline = []phase{
	{"Initialize", v1beta1.PhaseInitializing, v1beta1.PhaseInitialized, (*Pass).initialize, (*Pass).admit},
	{"ISODownload", v1beta1.PhaseISODownloading, v1beta1.PhaseISODownloaded, (*Pass).downloadISO, nil},
	{"RepoCreate", v1beta1.PhaseRepoCreating, v1beta1.PhaseRepoCreated, (*Pass).createRepo, nil},
	{"MetadataPopulate", v1beta1.PhaseMetadataPopulating, v1beta1.PhaseMetadataPopulated, (*Pass).populateMetadata, (*Pass).checkRelease},
	{"ImagePreload", v1beta1.PhaseImagePreloading, v1beta1.PhaseImagePreloaded, (*Pass).prepareNodes, (*Pass).awaitMirrorsGone},
	{"ClusterUpgrade", v1beta1.PhaseClusterUpgrading, v1beta1.PhaseClusterUpgraded, (*Pass).upgradeCluster, nil},
	{"NodeUpgrade", v1beta1.PhaseNodeUpgrading, v1beta1.PhaseNodeUpgraded, (*Pass).upgradeNodes, (*Pass).awaitRancher},
	{"ImageCleanup", v1beta1.PhaseCleaningUp, v1beta1.PhaseCleanedUp, (*Pass).cleanImages, (*Pass).succeed},
}

// Advance does the work of the plan's current phase value. When that is done, next is the value
// to store.
func (p *Pass) Advance(ctx context.Context) (Outcome, v1beta1.Phase, error) {
	outcome, next, err := p.advancePhase(ctx)
	if err != nil || outcome.Failure != nil || !p.Record.HeldBy(p.Plan) || !p.reached(v1beta1.PhaseISODownloading) {
		return outcome, next, err
	}
	// VMs are started in whichever phase finds them owed, and hold up only the last.
	_, blockers, err := p.restoreVMs(ctx)
	if !outcome.Done() {
		outcome.Blockers = append(blockers, outcome.Blockers...)
	}
	return outcome, next, err
}

func (p *Pass) advancePhase(ctx context.Context) (outcome Outcome, next v1beta1.Phase, err error) {
	current := p.Plan.Status.CurrentPhase
	if current == "" {
		return done(), pipeline[0].active, nil
	}
	index := slices.IndexFunc(pipeline, func(ph phase) bool { return current == ph.active || current == ph.done })
	if index < 0 {
		return waiting(v1beta1.Blocker{
			Reason:  "UnknownPhase",
			Message: fmt.Sprintf("phase %s belongs to a newer release of the upgrade manager", current),
			Remedy:  "run the release that began the plan, or a later one",
		}), "", nil
	}
	ph := pipeline[index]
	if index > 0 {
		if outcome, proceed := p.mayAct(current); !proceed {
			return outcome, "", nil
		}
		if outcome, err = p.equip(ctx); err != nil || !outcome.Done() {
			return outcome, "", err
		}
	}

	if current == ph.active {
		outcome, err = ph.run(p, ctx)
		if err == nil && outcome.Done() && index > 0 {
			p.tell("PhaseCompleted", "Completed phase "+ph.name)
		}
		return outcome, ph.done, err
	}
	if ph.gate != nil {
		if outcome, err = ph.gate(p, ctx); err != nil || !outcome.Done() {
			return outcome, "", err
		}
	}
	if outcome.skipTo != "" {
		return outcome, outcome.skipTo, nil
	}
	if index == len(pipeline)-1 {
		p.tell("UpgradeSucceeded", "Upgrade completed successfully")
		return outcome, v1beta1.PhaseSucceeded, nil
	}
	p.tell("PhaseTransition", "Entering phase "+pipeline[index+1].name)
	return done(), pipeline[index+1].active, nil
}

// mayAct keeps safety rule 1 for a plan that is past its claim.
func (p *Pass) mayAct(current v1beta1.Phase) (Outcome, bool) {
	// The record goes just before the plan succeeds.
	if !p.Record.HeldBy(p.Plan) && current != v1beta1.PhaseCleanedUp {
		return failed("the upgrade record is gone, or another plan holds it"), false
	}
	if blockers := BuiltInUpgrades(p.Cluster.Upgrades.List()); len(blockers) > 0 {
		return waiting(blockers...), false
	}
	return Outcome{}, true
}
