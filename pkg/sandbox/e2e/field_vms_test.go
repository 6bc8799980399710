package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

var vmCases = map[string]fieldCase{
	"anti-affinity/before": {says: []string{"default/web-1", "default/web-2", "default/web-3", "excludes every other node"}},
	"anti-affinity/during": {
		shown: blocks("VMNotMigratable", "node-1", "VirtualMachine default/web-1", "stop the VM", "anti-affinity", "migration kubevirt-evacuation-"),
		ended: func(r *fieldRun, t *testing.T) { r.assertNeverStopped(t, "web-1") },
	},
	"drain-taint-removed": {says: []string{"Warning", "node-2"}, shown: func(r *fieldRun, t *testing.T) {
		assert.Contains(t, r.field(t, nodes, "node-2", "spec.taints"), "kubevirt.io/drain")
	}},
	"leftover-selector": {
		shown: blocks("VMCannotMove", "node-1", "VirtualMachine default/database", "migrate the VM by hand", "an earlier migration"),
		ended: func(r *fieldRun, t *testing.T) { r.assertNeverStopped(t, "database") },
	},
}
