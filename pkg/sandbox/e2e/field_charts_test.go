package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

var chartCases = map[string]fieldCase{
	"stuck-fleet-release/before": {says: []string{"revision 9", "helm rollback fleet 1"}},
	"stuck-fleet-release/during": {says: []string{"Warning", "cattle-fleet-system/fleet back to revision 1"}, ended: tellsOnce("HelmReleaseRolledBack")},
	"workload-updates": {shown: func(r *fieldRun, t *testing.T) {
		assert.Equal(t, 2, r.starts("cluster-upgrade", ""))
		assert.NotContains(t, fmt.Sprint(r.names(t, kind{instances.apiVersion, "VirtualMachineInstanceMigration", "default"}, "")), "workload-update")
	}},
}
