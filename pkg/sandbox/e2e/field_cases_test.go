package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fieldCases is keyed by the names of the built-in scenarios' incidents.
var fieldCases = map[string]fieldCase{
	"anti-affinity/before":        {says: []string{"default/web-1", "default/web-2", "default/web-3", "excludes every other node"}},
	"degraded-volume/before":      {says: []string{"longhorn-system/data", "degraded"}},
	"drifted-chart":               {says: []string{"harvester-longhorn modified", "waiting will not help"}},
	"expired-certificates/before": {says: []string{"kube-controller-manager, kube-scheduler", "is node node-3", "have probably expired"}},
	"full-disk/before":            {says: []string{"node-1", "threshold 85%", "GiB"}},
	"orphaned-machine":            {says: []string{"custom-0rphan", "stray", "Remedy: "}},
	"paused-cluster/before":       {says: []string{"spec.paused", `{"spec":{"paused":false}}`}},
	"running-backup/backup":       {says: []string{"default/nightly"}},
	"running-backup/schedule":     {says: []string{"default/hourly", "suspend-backup-schedules"}},
	"stuck-fleet-release/before":  {says: []string{"revision 9", "helm rollback fleet 1"}},

	"abandoned-upgrade": {shown: func(r *fieldRun, t *testing.T) {
		assert.Equal(t, strings.Join(pausableCharts, " "), r.temporaryFields(t)[pausedCharts])
		for _, chart := range pausableCharts {
			r.assertBlocker(t, "HeldForResume", "", "ManagedChart fleet-local/"+chart, "create a new plan to v1.8.0")
		}
	}},
	"anti-affinity/during": {
		shown: blocks("VMNotMigratable", "node-1", "VirtualMachine default/web-1", "stop the VM", "anti-affinity", "migration kubevirt-evacuation-"),
		ended: func(r *fieldRun, t *testing.T) { r.assertNeverStopped(t, "web-1") },
	},
	"dead-node": {shown: blocks("NodeNotBack", "node-2", "Node node-2", "delete its Node and its Machine", "last heartbeat was at", "quorum")},
	"dead-node/removed": {says: []string{"node-2"}, ended: func(r *fieldRun, t *testing.T) {
		assert.NotContains(t, r.plan(t, r.current).Status.NodeUpgradeStatuses, "node-2")
		r.scenario.Nodes = slices.Delete(slices.Clone(r.scenario.Nodes), 1, 2)
	}},
	"dead-node/secret": {shown: blocks("DrainAbandoned", "", "Secret fleet-local/custom-", "kubectl delete machines", "its node is gone")},
	"degraded-volume/during": {shown: func(r *fieldRun, t *testing.T) {
		r.assertBlocker(t, "VolumeReplicasShort", "node-1", "Volume longhorn-system/data", "waive-volumes", "default/data", "1 of its 3 replicas")
		assert.Zero(t, r.starts("pre-drain", ""))
	}},
	"deleted-plan": {shown: func(r *fieldRun, t *testing.T) {
		assert.Len(t, r.helperObjects(t), 4, "the record, the ISO and the repo's two objects")
		r.assertNodePhaseChanges(t)
		assert.Zero(t, r.starts("pre-drain", "node-2"))
	}},
	"double-drain": {shown: func(r *fieldRun, t *testing.T) {
		cordoned, started := r.cordoned(t), r.plan(t, r.current).nodesIn("PreDraining")
		require.Len(t, cordoned, 2)
		require.Len(t, started, 1)
		queued := cordoned[1-slices.Index(cordoned, started[0])]
		r.assertBlocker(t, "NodeQueued", queued, "Node "+queued, "none", "waits for "+started[0])
	}},
	"drain-taint-removed": {says: []string{"Warning", "node-2"}, shown: func(r *fieldRun, t *testing.T) {
		assert.Contains(t, r.field(t, nodes, "node-2", "spec.taints"), "kubevirt.io/drain")
	}},
	"expired-certificates/during": {
		shown: blocks("WaitingForRancher", "node-3", "RKEControlPlane fleet-local/local", "rotate", "node(s) node-3: waiting for probes"),
	},
	"failed-boot/not-rebooted": {shown: blocks("NodeNotRebooted", "node-1", "Node node-1", "upgrade-reboot", "Harvester v1.8.0")},
	"failed-boot/not-back":     {shown: blocks("NodeNotBack", "node-2", "Node node-2", "console", "has not come back")},
	"failed-boot/old-os": {
		shown: func(r *fieldRun, t *testing.T) {
			r.assertBlocker(t, "BootedOldOS", "node-3", "Node node-3", "create a new plan", "Harvester v1.7.1 instead of Harvester v1.8.0")
			assert.Equal(t, "PostDrainFailed", r.plan(t, r.current).state("node-3"))
			assert.Zero(t, r.starts("pre-drain", "node-2"), "the next node has started")
		},
		ended: func(r *fieldRun, t *testing.T) { assert.Equal(t, 2, r.Host("node-3").ElementalRuns()) },
	},
	"failed-node-job": {
		shown: func(r *fieldRun, t *testing.T) {
			r.assertBlocker(t, "JobFailed", "node-2", "Job harvester-system/", "create a new plan", "write-os", "last log lines:\n", "input/output error")
			assert.Equal(t, "PostDrainFailed", r.plan(t, r.current).state("node-2"))
			r.assertNodePhaseChanges(t)
		},
		ended: func(r *fieldRun, t *testing.T) {
			assert.Equal(t, 1, r.starts("pre-drain", "node-1"))
			assert.Equal(t, 1, r.Host("node-1").Reboots())
		},
	},
	"full-disk/during": {shown: blocks("PodNotRunning", "node-1", "Job harvester-system/", "kubectl describe pod", "node node-1", "harvester-upgrade-toolkit")},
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
	"http-proxy": {shown: func(r *fieldRun, t *testing.T) {
		for _, namespace := range []string{harvesterSystem, hostPlans.namespace} {
			pods, err := r.client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: ours + "upgrade-plan"})
			require.NoError(t, err)
			require.NotEmpty(t, pods.Items)
			assert.NotContains(t, fmt.Sprint(pods.Items), "proxy.invalid")
		}
	}},
	"importer-out-of-memory": {shown: func(r *fieldRun, t *testing.T) {
		r.assertNoWrites(t)
		r.assertBlocker(t, "ImporterFailing", "", "Pod harvester-system/importer-first-iso", "limits.memory", "first failed with OOMKilled")
		r.patch(t, plans, r.current, `metadata: {annotations: {%spatience: 1s}}`, ours)
		r.awaitPlan(t, r.current, "Stalled", func(p *upgradePlan) bool { return p.condition("Stalled").Reason == "ImporterFailing" })
	}, ended: tellsOnce("UpgradeStalled")},
	"late-node": {says: []string{"node-4", "will be upgraded too"}, ended: func(r *fieldRun, t *testing.T) {
		assert.Equal(t, 1, r.Host("node-4").ElementalRuns())
	}},
	"leftover-selector": {
		shown: blocks("VMCannotMove", "node-1", "VirtualMachine default/database", "migrate the VM by hand", "an earlier migration"),
		ended: func(r *fieldRun, t *testing.T) { r.assertNeverStopped(t, "database") },
	},
	"lost-preload-job": {says: []string{"node-2", "1 of 3"}, shown: func(r *fieldRun, t *testing.T) {
		name := r.current + "-image-preload"
		assert.Equal(t, "21600", r.field(t, hostPlans, name, "spec.jobActiveDeadlineSecs"))
	}},
	"lost-status-write": {shown: func(r *fieldRun, t *testing.T) {
		assert.Contains(t, []string{"PreDraining", "PreDrained"}, r.plan(t, r.current).state("node-2"))
	}},
	"lost-status-write/adopted": {ended: func(r *fieldRun, t *testing.T) {
		assert.Len(t, r.names(t, jobs, ours+"node=node-2,"+ours+"job-type=post-drain"), 1)
		assert.Equal(t, 1, r.starts("post-drain", "node-2"))
	}},
	"missing-image-list": {says: []string{"Warning"}, ended: func(r *fieldRun, t *testing.T) { assert.Zero(t, r.starts("cleanup", "")) }},
	"orphaned-engine": {
		says:  []string{"PodDisruptionBudget longhorn-system/instance-manager-", "node node-1", "pvc-deleted-e-0"},
		ended: tellsOnce("DisruptionBudgetDeleted"),
	},
	"paused-cluster/cluster-job": {shown: blocks("ClusterAPIPaused", "", "Cluster", `{"spec":{"paused":false}}`, "spec.paused")},
	"paused-cluster/node-phase":  {shown: blocks("ClusterPaused", "", "Cluster", `{"spec":{"paused":false}}`, "spec.paused")},
	"rancher-webhook-down": {shown: func(r *fieldRun, t *testing.T) {
		r.assertBlocker(t, "RequestRefused", "", "", "keeps trying", "failed calling webhook")
		assert.EqualValues(t, "NodeUpgrading", r.plan(t, r.current).Status.CurrentPhase)
	}},
	"replaced-plan": {shown: func(r *fieldRun, t *testing.T) {
		r.assertNoWrites(t)
		assert.Equal(t, allPhases, r.plan(t, r.current).phases())
	}},
	"repo-down": {shown: func(r *fieldRun, t *testing.T) {
		r.assertBlocker(t, "RepoNotReady", "", "Deployment harvester-system/", "ISO's volume", "-repo-", "FailedMount: MountVolume")
		assert.Zero(t, r.starts("pre-drain", "node-3"))
	}},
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
	"stuck-fleet-release/during": {says: []string{"Warning", "cattle-fleet-system/fleet back to revision 1"}, ended: tellsOnce("HelmReleaseRolledBack")},
	"tainted-nodes": {
		shown: blocks("RepoNotReady", "", "Deployment harvester-system/", "describe", "0/3 nodes are available", "example.com/reserved"),
		ended: func(r *fieldRun, t *testing.T) { assert.Equal(t, 1, r.starts("preload", "node-3")) },
	},
	"too-many-replicas": {says: []string{"triple", "on 2 storage nodes"}, ended: func(r *fieldRun, t *testing.T) {
		assert.Equal(t, "degraded", r.field(t, longhornVolumes, "triple", "status.robustness"))
	}},
	"workload-updates": {shown: func(r *fieldRun, t *testing.T) {
		assert.Equal(t, 2, r.starts("cluster-upgrade", ""))
		assert.NotContains(t, fmt.Sprint(r.names(t, kind{instances.apiVersion, "VirtualMachineInstanceMigration", "default"}, "")), "workload-update")
	}},
	"wrong-checksum": {shown: func(r *fieldRun, t *testing.T) {
		actual, err := r.ISOChecksum()
		require.NoError(t, err)
		cause := r.plan(t, r.current).condition("Degraded").Message
		assert.Contains(t, cause, actual)
		assert.Contains(t, cause, r.field(t, versions, "v1.8.0", "spec.isoChecksum"))
		assert.Zero(t, r.starts("preload", ""))
	}},
}

// assertNoWrites wants the manager to fall silent, and to stay so for longer than it takes to look into a wait twice.
func (r *fieldRun) assertNoWrites(t *testing.T) {
	t.Helper()
	const silence = 6 * time.Second
	writes, since := r.ManagerWrites(), time.Now()
	// The wait itself is news at first, and other blockers may follow it into the status.
	allowed := writes + 4
	r.await(t, "the manager's silence", func() error {
		if now := r.ManagerWrites(); now != writes {
			writes, since = now, time.Now()
		}
		require.LessOrEqual(t, writes, allowed, "the manager keeps writing")
		if time.Since(since) < silence {
			return fmt.Errorf("it has made %d writes", writes)
		}
		return nil
	})
}
