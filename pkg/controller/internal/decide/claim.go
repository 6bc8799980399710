package decide

import (
	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

// HolderState is what has become of the other plan that holds the record (safety rule 1).
type HolderState int

const (
	// HolderRunning means that another plan is at work, so this one fails.
	HolderRunning HolderState = iota
	// HolderEnding means that another plan is still stopping its Jobs or undoing its changes.
	HolderEnding
	// Resumable means that an earlier plan has left the cluster between releases.
	Resumable
	// Abandoned means that an earlier plan's finalizer was removed by hand, before it had undone its changes.
	Abandoned
)

// StateOfHolder judges by the plan with the name that the record gives, which may be nil or a namesake.
func StateOfHolder(rec *record.Record, holder *v1beta1.UpgradePlan) HolderState {
	holderActs := holder != nil && rec.HeldBy(holder) && !upgradeplan.Finished(holder)
	switch {
	case holderActs && upgradeplan.Running(holder):
		return HolderRunning
	case holderActs:
		return HolderEnding
	case rec.HalfUpgraded():
		return Resumable
	}
	return Abandoned
}
