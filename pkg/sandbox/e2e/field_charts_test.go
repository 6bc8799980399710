package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

var chartCases = map[string]fieldCase{
	"doomed-cluster-upgrade/pinned": {shown: blocks("InspectionFailed", "", "ManagedChart fleet-local/harvester", "kubectl", "is hotfix")},
	"doomed-cluster-upgrade/disabled": {shown: func(r *fieldRun, t *testing.T) {
		r.assertBlocker(t, "InspectionFailed", "", "ClusterRepo harvester-charts", "kubectl")
		assert.NotContains(t, r.plan(t, r.current).phases(), "ClusterUpgrading")
		assert.Zero(t, r.starts("cluster-upgrade", ""))
		assert.Zero(t, r.starts("hold-agent", ""))
	}},
	"failed-addon": {
		says:  []string{"Warning", "Addon harvester-system/pcidevices-controller has failed", "helm-install-pcidevices-controller failed"},
		ended: tellsOnce("AddonNotDeployed"),
	},
	"stuck-fleet-release/before": {says: []string{"revision 2", "helm rollback fleet 1"}},
	"stuck-fleet-release/during": {says: []string{"Warning", "cattle-fleet-system/fleet back to revision 3"}, ended: healsOnce("HelmReleaseRolledBack")},
	"workload-updates": {shown: func(r *fieldRun, t *testing.T) {
		assert.Equal(t, 2, r.starts("cluster-upgrade", ""))
		assert.NotContains(t, fmt.Sprint(r.names(t, kind{instances.apiVersion, "VirtualMachineInstanceMigration", "default"}, "")), "workload-update")
	}},
}
