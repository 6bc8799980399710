package handlers

import (
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

const (
	// A cluster up to this size shows every state. Each further node adds to the spacing, because
	// each write has every watcher read the whole node map.
	smallCluster   = 10
	spacingPerNode = 50 * time.Millisecond
	widestSpacing  = time.Second
	// hostWorkSpacing gathers the states of nodes that work side by side.
	hostWorkSpacing = 100 * time.Millisecond
	// wordingSpacing passes over the steps of a Job that are soon done. And as each write wakes the
	// plan, it keeps a message that differs each time from driving a loop.
	wordingSpacing = 4 * time.Second
)

// spacing is how long after the last write of the status a change to it may be written.
func spacing(stored, wanted *v1beta1.UpgradePlanStatus, nodes int) time.Duration {
	bySize := min(widestSpacing, time.Duration(max(0, nodes-smallCluster))*spacingPerNode)
	switch {
	case equality.Semantic.DeepEqual(withoutMessages(stored), withoutMessages(wanted)):
		return wordingSpacing
	case stored.CurrentPhase != wanted.CurrentPhase, !equality.Semantic.DeepEqual(stored.Orders, wanted.Orders),
		!equality.Semantic.DeepEqual(stored.Conditions, wanted.Conditions):
		return 0
	case wanted.CurrentPhase == v1beta1.PhaseImagePreloading || wanted.CurrentPhase == v1beta1.PhaseCleaningUp:
		return max(bySize, hostWorkSpacing)
	}
	return bySize
}

func withoutMessages(status *v1beta1.UpgradePlanStatus) *v1beta1.UpgradePlanStatus {
	status = status.DeepCopy()
	for i := range status.Blockers {
		status.Blockers[i].Message = ""
	}
	for i := range status.Conditions {
		status.Conditions[i].Message = ""
	}
	return status
}
