package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

var vmCases = map[string]fieldCase{
	"anti-affinity/before": {says: []string{"default/web-1", "default/web-2", "default/web-3", "excludes every other node"}},
	"anti-affinity/during": {
		shown: func(r *fieldRun, t *testing.T) {
			r.assertBlocker(t, "VMNotMigratable", "node-1", "VirtualMachine default/web-1", "stop the VM", "anti-affinity")
			r.assertNeverStopped(t, "web-1")
		},
		ended: func(r *fieldRun, t *testing.T) { r.assertNeverStopped(t, "web-2") },
	},
	"drain-taint-removed": {ended: func(r *fieldRun, t *testing.T) {
		assert.NotContains(t, r.field(t, nodes, "node-2", "spec.taints"), "kubevirt.io/drain")
		r.assertNeverStopped(t, "straggler")
	}},
	"full-quota": {shown: func(r *fieldRun, t *testing.T) {
		r.assertBlocker(t, "VMCannotMove", "node-1", "VirtualMachine tenants/tenant", "kubectl patch", "is Pending", "1304Mi of 2Gi requests.memory")
		assert.Contains(t, fmt.Sprint(r.told(t, "PreflightWarning")), "[vm-quota, ResourceQuota tenants/budget]")
	}},
	"guest-cpu/before": {says: []string{"default/two-cores", "spec.restoreVM"}},
	"guest-cpu/during": {
		shown: func(r *fieldRun, t *testing.T) {
			node := r.field(t, instances, "two-cores", "status.nodeName")
			r.assertBlocker(t, "VMNotMigratable", node, "VirtualMachine default/two-cores", "spec.restoreVM", "extra features: ht")
		},
		ended: func(r *fieldRun, t *testing.T) {
			r.await(t, "the VM to run again", func() error {
				if r.vmIDs(t)["two-cores"] == "" {
					return fmt.Errorf("these run: %v", r.vmIDs(t))
				}
				return nil
			})
		},
	},
	"leftover-selector": {
		shown: func(r *fieldRun, t *testing.T) {
			r.assertBlocker(t, "VMCannotMove", "node-1", "VirtualMachine default/database", "restart the VM",
				"an earlier migration", "didn't match Pod's node affinity/selector")
			r.assertNeverStopped(t, "database")
		},
		ended: func(r *fieldRun, t *testing.T) { r.assertNeverStopped(t, "unlucky") },
	},
}
