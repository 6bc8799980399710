package decide

import (
	"slices"
	"strings"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

// Ending is what a failed plan does once its Jobs have stopped (safety rules 8 and 10).
type Ending int

const (
	// AwaitVMs gives the stopped VMs time to start, and changes nothing else.
	AwaitVMs Ending = iota
	// KeepForResume leaves every change, the ISO and the repo to the next plan.
	KeepForResume
	// PutBack takes back the temporary changes, but keeps the record until the stopped VMs run.
	PutBack
	// UndoAll takes back the changes, and deletes the ISO, the repo and the record.
	UndoAll
)

// RestartLimit is how long a failed plan with a half-upgraded cluster waits for stopped VMs.
const RestartLimit = 5 * time.Minute

// AfterFailure returns the plan's ending. due are the stopped VMs that should run by now.
func AfterFailure(plan *v1beta1.UpgradePlan, rec *record.Record, due []vms.Stopped, t *timers.Timers, restartLimit time.Duration) Ending {
	if !rec.HalfUpgraded() {
		if OwesVMs(plan, rec) {
			return PutBack
		}
		return UndoAll
	}
	// The next plan takes over the VMs that do not come up, and some need it to finish their node.
	mayComeUp := slices.ContainsFunc(due, func(vm vms.Stopped) bool { return !vm.Unschedulable() })
	if mayComeUp && !t.Lasted("the VMs' restart", restartLimit) {
		return AwaitVMs
	}
	return KeepForResume
}

// The names under which the record saves the manager's temporary changes.
const (
	SavedStrategy       = "upgrade-strategy"
	SavedPause          = "rancher-pause"
	SavedInterval       = "replica-replenishment-wait-interval"
	SavedDescheduler    = "descheduler"
	SavedSchedulePrefix = "backup-schedule/"
)

// PutBackLimit is how long the manager tries to put back a dispensable change.
const PutBackLimit = 5 * time.Minute

// Dispensable reports whether a change may be given up. Harvester may refuse for good to turn on a
// schedule while the backup target is unusable, or the descheduler once only one node is left.
// Neither harms a later upgrade, which a plan that never ends would bar.
func Dispensable(name string) bool {
	return name == SavedDescheduler || strings.HasPrefix(name, SavedSchedulePrefix)
}

// GiveUp reports whether to leave a saved change to the operator. There is no last try, because a
// webhook that hangs on its target could use up every pass.
func GiveUp(name string, refused bool, t *timers.Timers, limit time.Duration) bool {
	trying := t.Since(t.Began("putting back " + name))
	return Dispensable(name) && refused && trying >= limit
}
