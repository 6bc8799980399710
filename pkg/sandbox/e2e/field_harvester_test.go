package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

var harvesterCases = map[string]fieldCase{
	"backup-target-down": {says: []string{"default/weekly", "cannot be reached", "for 5m0s"}, ended: func(r *fieldRun, t *testing.T) {
		assert.Equal(t, "false", r.field(t, backupSchedules, "weekly", "spec.suspend"))
	}},
	"orphaned-log-chart":     {says: []string{"ManagedChart fleet-local/hvst-upgrade-old-upgradelog-operator"}},
	"running-backup/by-hand": {says: []string{"default/daily"}},
	"slow-reboot": {ended: func(r *fieldRun, t *testing.T) {
		assert.Equal(t, 1, r.starts("post-drain", "node-2"))
		for vm := range r.vms {
			r.assertNeverStopped(t, vm)
		}
	}},
}
