package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

var storageCases = map[string]fieldCase{
	"last-replica/before": {says: []string{"default/lonely-disk", "stop what uses the volume while its replica's node is upgraded"}},
	"last-replica": {
		shown: blocks("LastReplica", "node-2", "Volume longhorn-system/pvc-default-lonely",
			"stop what uses volume pvc-default-lonely (VirtualMachineInstance default/lonely) until node-2 is back", "default/lonely-disk"),
		ended: func(r *fieldRun, t *testing.T) {
			r.assertNeverStopped(t, "lonely")
			assert.Empty(t, r.told(t, "DisruptionBudgetDeleted"))
		},
	},
	"no-room-for-replica/before": {says: []string{"scheduling is off", "default/crowded"}},
	"no-room-for-replica/during": {shown: blocks("VolumeReplicasShort", "node-1", "Volume longhorn-system/crowded", "waiting will not help",
		"replica crowded-r-", "on node-2 has failed", `"precheck new replica failed: disks are unavailable"`)},
	"removed-host": {
		says:  []string{"Warning", "Node longhorn-system/gone"},
		ended: func(r *fieldRun, t *testing.T) { assert.Nil(t, r.find(t, longhornNodes, "gone")) },
	},
	"tainted-nodes/before":   {says: []string{"example.com/reserved:NoSchedule", "longhorn-manager"}},
	"tainted-nodes/longhorn": {shown: blocks("LonghornNotUpgraded", "", "DaemonSet longhorn-system/longhorn-manager", "waiting will not help", "node node-2")},
	"v2-volume": {says: []string{"default/fast", "v2 data engine"}, ended: func(r *fieldRun, t *testing.T) {
		managers := kind{longhornNodes.apiVersion, "InstanceManager", longhornNodes.namespace}
		assert.Len(t, r.names(t, managers, "longhorn.io/data-engine=v2"), 2)
	}},
	"degraded-volume/before":  {says: []string{"longhorn-system/data", "degraded", "on node-2 has failed"}},
	"running-backup/backup":   {says: []string{"default/nightly"}},
	"running-backup/schedule": {says: []string{"default/hourly", "suspend-backup-schedules"}},
	"degraded-volume/during": {shown: func(r *fieldRun, t *testing.T) {
		r.assertBlocker(t, "VolumeReplicasShort", "node-1", "Volume longhorn-system/data", "waive-volumes", "default/data", "1 of its 3 replicas")
		assert.Zero(t, r.starts("pre-drain", ""))
	}},
	"healing-off/release": {
		shown: blocks("HelmReleaseNotDeployed", "", "Helm release cattle-fleet-system/fleet", "rollback fleet 1", "revision 2", "has not finished"),
		ended: func(r *fieldRun, t *testing.T) { assert.Empty(t, r.told(t, "HelmReleaseRolledBack")) },
	},
	"healing-off/budget": {
		shown: func(r *fieldRun, t *testing.T) {
			r.assertNoWrites(t)
			r.assertBlocker(t, "InstanceManagerBudget", "node-1", "PodDisruptionBudget longhorn-system/instance-manager-", "kubectl delete pdb",
				"pod instance-manager-", "engine pvc-deleted-e-0")
		},
		ended: func(r *fieldRun, t *testing.T) { assert.Empty(t, r.told(t, "DisruptionBudgetDeleted")) },
	},
	"importer-out-of-memory": {shown: func(r *fieldRun, t *testing.T) {
		r.assertNoWrites(t)
		r.assertBlocker(t, "ImporterFailing", "", "Pod harvester-system/importer-prime-", "limits.memory", "first failed with OOMKilled")
		r.patch(t, plans, r.current, `metadata: {annotations: {%spatience: 1s}}`, ours)
		r.awaitPlan(t, r.current, "Stalled", func(p *upgradePlan) bool { return p.condition("Stalled").Reason == "ImporterFailing" })
	}, ended: tellsOnce("UpgradeStalled")},
	"orphaned-engine/refused": {says: []string{"it is not deleted, since that was refused", "kubectl delete pdb"}},
	"orphaned-engine": {
		says:  []string{"PodDisruptionBudget longhorn-system/instance-manager-", "node node-1", "pvc-deleted-e-0"},
		ended: healsOnce("DisruptionBudgetDeleted"),
	},
	"running-backup/suspended": {
		says: []string{"default/hourly"},
		shown: func(r *fieldRun, t *testing.T) {
			assert.Equal(t, "true", r.field(t, backupSchedules, "hourly", "spec.suspend"))
		},
		ended: func(r *fieldRun, t *testing.T) {
			assert.Equal(t, "false", r.field(t, backupSchedules, "hourly", "spec.suspend"))
			assert.Equal(t, "true", r.field(t, backupSchedules, "retired", "spec.suspend"))
		},
	},
	"too-many-replicas": {says: []string{"triple", "on 2 storage nodes"}, ended: func(r *fieldRun, t *testing.T) {
		assert.Equal(t, "degraded", r.field(t, longhornVolumes, "triple", "status.robustness"))
	}},
}
