package upgradeplan

import (
	"slices"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// Phase is one part of an upgrade, with the two values that it gives status.currentPhase.
type Phase struct {
	Name         string
	Active, Done v1beta1.Phase
}

// Phases lists the phases in order. Each lasts until the next one becomes active.
var Phases = []Phase{
	{"Initialize", v1beta1.PhaseInitializing, v1beta1.PhaseInitialized},
	{"ISODownload", v1beta1.PhaseISODownloading, v1beta1.PhaseISODownloaded},
	{"RepoCreate", v1beta1.PhaseRepoCreating, v1beta1.PhaseRepoCreated},
	{"MetadataPopulate", v1beta1.PhaseMetadataPopulating, v1beta1.PhaseMetadataPopulated},
	{"ImagePreload", v1beta1.PhaseImagePreloading, v1beta1.PhaseImagePreloaded},
	{"ClusterUpgrade", v1beta1.PhaseClusterUpgrading, v1beta1.PhaseClusterUpgraded},
	{"NodeUpgrade", v1beta1.PhaseNodeUpgrading, v1beta1.PhaseNodeUpgraded},
	{"ImageCleanup", v1beta1.PhaseCleaningUp, v1beta1.PhaseCleanedUp},
}

// Order returns a value's place among those that a plan goes through on its way to Succeeded, from 0.
// It is -1 for Failed, and for a phase of a newer release.
func Order(value v1beta1.Phase) int {
	var values []v1beta1.Phase
	for _, phase := range Phases {
		values = append(values, phase.Active, phase.Done)
	}
	return slices.Index(append(values, v1beta1.PhaseSucceeded), value)
}
