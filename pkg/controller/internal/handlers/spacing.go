package handlers

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/jobs"
)

const (
	// A cluster up to this size shows every state. Each further node adds to the spacing, because
	// each write has every watcher read the whole node map.
	smallCluster   = 10
	spacingPerNode = 50 * time.Millisecond
	widestSpacing  = time.Second
	// hostWorkSpacing gathers the states of nodes that work side by side.
	hostWorkSpacing = 100 * time.Millisecond
	// stepSpacing passes over the steps of a Job that are soon done.
	stepSpacing = 4 * time.Second
)

// spacing is how long after the last write of the status a change to it may be written.
func spacing(stored, wanted *v1beta1.UpgradePlanStatus, nodes int) time.Duration {
	bySize := min(widestSpacing, time.Duration(max(0, nodes-smallCluster))*spacingPerNode)
	switch {
	case stored.CurrentPhase != wanted.CurrentPhase || !equality.Semantic.DeepEqual(stored.Conditions, wanted.Conditions):
		return 0
	case maps.Equal(stored.NodeUpgradeStatuses, wanted.NodeUpgradeStatuses) && slices.EqualFunc(stored.Blockers, wanted.Blockers, sameButForStep) &&
		!equality.Semantic.DeepEqual(stored.Blockers, wanted.Blockers):
		return stepSpacing
	case wanted.CurrentPhase == v1beta1.PhaseImagePreloading || wanted.CurrentPhase == v1beta1.PhaseCleaningUp:
		return max(bySize, hostWorkSpacing)
	}
	return bySize
}

func sameButForStep(a, b v1beta1.Blocker) bool {
	return keyOf(a) == keyOf(b) && (a.Message == b.Message || a.Reason == jobs.ReasonRunning)
}
