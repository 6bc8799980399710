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
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
)

func TestWorkersGoTogetherInsideTheWindow(t *testing.T) {
	// A window of one minute that closed twelve hours ago.
	closed := time.Now().UTC().Add(-12 * time.Hour).Truncate(time.Minute)
	c := start(t, fmt.Sprintf(`
nodes: [{role: management}, {role: worker}, {role: worker}, {role: worker}]
vms: [{name: vm, node: node-2, replicas: 4}]
planAnnotations: {management.harvesterhci.io/suspend-backup-schedules: "true"}
plan: {nodeUpgradeOption: {maxUnavailable: 100%%, window: {start: %q, end: %q}}}`,
		closed.Format("15:04"), closed.Add(time.Minute).Format("15:04")))
	workers := c.nodeNames()[1:]

	t.Run("values that Rancher would misread are refused", func(t *testing.T) {
		for _, value := range []string{"0", `"0"`, "-1", "0%", "101%", "many"} {
			err := c.tryCreate(t, plans, "bad", `spec: {version: v1.8.0, nodeUpgradeOption: {maxUnavailable: %s}}`, value)
			assert.ErrorContains(t, err, "must be a number from 1, or a percentage from 1% to 100%", value)
		}
	})
	c.create(t, backupSchedules, "hourly", `spec: {cron: "0 * * * *", retain: 4, maxFailure: 2, vmbackup: {type: snapshot, `+backupSource+`}}`)
	c.createPlan(t, "up")
	closedWindow := c.field(t, plans, "up", "spec.nodeUpgradeOption.window")
	opens := "opens at " + closed.Add(24*time.Hour).Format(time.RFC3339)
	stage(t, "outside the window the plan only prepares", func(t *testing.T) {
		assert.Contains(t, c.awaitBlocker(t, "up", "OutsideWindow"), opens)
		assert.EqualValues(t, "ImagePreloaded", c.plan(t, "up").Status.CurrentPhase)
		assert.Equal(t, []string{"up-inspect-cluster"}, c.names(t, jobs, ours+"upgrade-plan"))
		assert.NotEqual(t, "true", c.field(t, backupSchedules, "hourly", "spec.suspend"))
	})
	clusterJob := c.HoldPods("", "cluster-upgrade", "", "")
	defer clusterJob.Release()
	stage(t, "after the wait it checks again, and loads an image that has gone", func(t *testing.T) {
		current := c.Images().Current
		lost := current[slices.IndexFunc(current, func(image string) bool { return strings.Contains(image, "longhorn") })]
		require.NoError(t, c.Host("node-3").Shell(t.Context(), "/var/lib/rancher/rke2/bin/crictl --runtime-endpoint unix:///run/k3s/containerd/containerd.sock rmi "+lost))
		require.NotContains(t, c.Host("node-3").Images(), lost)
		c.patch(t, nodes, "node-4", `spec: {unschedulable: true}`)
		c.patch(t, plans, "up", `spec: {nodeUpgradeOption: {window: null}}`)
		assert.Contains(t, c.awaitBlocker(t, "up", "CheckBlocks"), `node "node-4" is unschedulable`)

		c.patch(t, nodes, "node-4", `spec: {unschedulable: false}`)
		c.awaitSignal(t, "up", "the cluster's Job", clusterJob.Reached())
		assert.Contains(t, c.Host("node-3").Images(), lost)
		assert.Equal(t, "true", c.field(t, backupSchedules, "hourly", "spec.suspend"))
	})
	stage(t, "the cluster's Job is not made while the plan is paused", func(t *testing.T) {
		c.annotate(t, "up", "paused", "true")
		withPods := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}
		require.NoError(t, c.resource(jobs).Delete(t.Context(), "up-cluster-upgrade", withPods))
		c.awaitBlocker(t, "up", "PlanPaused")
		assert.Nil(t, c.find(t, jobs, "up-cluster-upgrade"))
		c.annotate(t, "up", "paused", "false")
		c.awaitPlan(t, "up", "the Job", func(*upgradePlan) bool { return c.find(t, jobs, "up-cluster-upgrade") != nil })
	})
	stage(t, "no node is cordoned once the window has closed again", func(t *testing.T) {
		c.patch(t, plans, "up", `spec: {nodeUpgradeOption: {window: %s}}`, closedWindow)
		clusterJob.Release()
		c.awaitPhase(t, "up", "NodeUpgrading")
		assert.Contains(t, c.awaitBlocker(t, "up", "OutsideWindow"), opens)
		assert.Empty(t, c.names(t, jobs, ours+"node"))
		assert.Empty(t, c.temporaryFields(t)[upgradeStrategy])
	})
	var release []func()
	for _, worker := range workers {
		hold := c.Host(worker).Hold("elemental upgrade")
		defer hold.Release()
		release = append(release, hold.Release)
	}
	stage(t, "workers that share a volume go one by one, and say why", func(t *testing.T) {
		c.patch(t, plans, "up", `spec: {nodeUpgradeOption: {window: null}}`)
		plan := c.awaitPlan(t, "up", "one worker to be under way", func(p *upgradePlan) bool {
			return p.state("node-1") == "PostDrained" && len(p.nodesIn("PostDraining")) > 0
		})
		require.Len(t, plan.nodesIn("ImagePreloaded"), 2)
		assert.Equal(t, plan.nodesIn("PostDraining"), c.cordoned(t))
		assert.Contains(t, c.events(t, "up"), "Normal ConcurrencyLimited upgradeplan-controller: "+
			"Upgrading fewer than 3 workers at a time: those that share a volume never go together")
	})
	stage(t, "with the volume waived they are all under way together", func(t *testing.T) {
		c.patch(t, plans, "up", `metadata: {annotations: {%swaive-volumes: pvc-default-vm}}`, ours)
		c.awaitPlan(t, "up", "three workers in post-drain", func(p *upgradePlan) bool { return len(p.nodesIn("PostDraining")) == 3 })
		for _, release := range release {
			release()
		}
		c.assertCleanEnd(t, "up")
		c.assertHostsUpgradedOnce(t)
	})
}

// Each node has 128Gi. A worker's VMs fit on the management node only with another worker's help, and
// two workers' VMs fit on no two nodes.
func TestWorkersGoOnlyAsFarAsTheirVMsFit(t *testing.T) {
	testenv.SoakOnly(t)
	c := start(t, `
nodes: [{role: management}, {role: worker}, {role: worker}, {role: worker}]
vms:
- {node: node-1, memory: 20Gi, replicas: 2, replicaNodes: [node-1, node-2]}
- {node: node-1, memory: 20Gi, replicas: 2, replicaNodes: [node-1, node-2]}
- {node: node-2, memory: 60Gi, replicas: 2, replicaNodes: [node-1, node-2]}
- {node: node-2, memory: 30Gi, replicas: 2, replicaNodes: [node-1, node-2]}
- {node: node-3, memory: 60Gi, replicas: 2, replicaNodes: [node-1, node-3]}
- {node: node-3, memory: 30Gi, replicas: 2, replicaNodes: [node-1, node-3]}
- {node: node-4, memory: 60Gi, replicas: 2, replicaNodes: [node-1, node-4]}
- {node: node-4, memory: 30Gi, replicas: 2, replicaNodes: [node-1, node-4]}
plan: {nodeUpgradeOption: {maxUnavailable: 3}}`)
	vms := c.vmIDs(t)
	require.Len(t, vms, 8)
	var holds []*host.Hold
	for _, worker := range c.nodeNames()[1:] {
		hold := c.Host(worker).Hold("elemental upgrade")
		defer hold.Release()
		holds = append(holds, hold)
	}
	c.createPlan(t, "up")

	stage(t, "the second worker waits uncordoned, and names a VM that would have no room", func(t *testing.T) {
		blocker := c.awaitBlocker(t, "up", "NoRoomForVM")
		assert.Regexp(t, `^node-\d VirtualMachineInstance default/vm-\d: the VM needs [236]0\.\d GiB of memory`, blocker)
		waiting, _, _ := strings.Cut(blocker, " ")
		assert.NotContains(t, c.cordoned(t), waiting)
		assert.Empty(t, c.names(t, jobs, ours+"node="+waiting))
	})
	stage(t, "all are upgraded, and no VM stops", func(t *testing.T) {
		for _, hold := range holds {
			hold.Release()
		}
		c.assertCleanEnd(t, "up")
		c.assertHostsUpgradedOnce(t)
		c.assertQuiet(t, "up")
		assert.Equal(t, vms, c.vmIDs(t))
	})
}
