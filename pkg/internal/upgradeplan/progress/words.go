package progress

import (
	"strings"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
)

// UsualWait is the longest that one wait of a healthy upgrade takes, such as a large server's reboot.
const UsualWait = 20 * time.Minute

// Routine reports whether a blocker only says what a healthy upgrade is busy with, so that its remedy would mislead.
func Routine(blocker v1beta1.Blocker, plan State, now time.Time) bool {
	return plan != Stalled && reasons.Is(blocker.Reason, reasons.Progress) && blocker.Reason != reasons.HealthGate &&
		!strings.HasPrefix(blocker.Remedy, "waiting will not help") && (blocker.Since == nil || now.Sub(blocker.Since.Time) < UsualWait)
}

var nodeWords = map[v1beta1.NodeState]string{
	"":                              "waiting",
	v1beta1.NodeImagePreloading:     "loading images",
	v1beta1.NodeImagePreloaded:      "waiting",
	v1beta1.NodeUpgradePaused:       "waiting",
	v1beta1.NodePreDraining:         "moving VMs",
	v1beta1.NodePreDrained:          "draining",
	v1beta1.NodePostDraining:        "writing the OS",
	v1beta1.NodeSingleNodeUpgrading: "upgrading",
	v1beta1.NodeWaitingReboot:       "rebooting",
	v1beta1.NodeImageCleanFailed:    "done, cleanup failed",
}

// Words says where the node stands, for people. A state of a newer release stays as it is.
func (n Node) Words() string {
	switch words := nodeWords[n.State]; {
	case n.Paused && n.State != v1beta1.NodeImagePreloading && !n.Failed():
		return "paused"
	case words != "":
		return words
	case n.Failed():
		return "FAILED"
	case n.Upgraded():
		return "done"
	}
	return string(n.State)
}
