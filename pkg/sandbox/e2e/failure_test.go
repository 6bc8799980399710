package e2e

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/iso"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/kubelet"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// permanentFailure is the exit code with which a pod fails its Job at once.
const permanentFailure = 3

// offer builds and serves the ISO of another scenario, and creates a Version and a plan for it.
func (c *cluster) offer(t *testing.T, name, scenarioText string) {
	t.Helper()
	other, err := scenario.Parse([]byte(scenarioText), 0)
	require.NoError(t, err)
	chart, err := neighbours.RancherChart(other.Release.Rancher)
	require.NoError(t, err)
	image, err := iso.Build(iso.Options{
		Dir: t.TempDir(), Scenario: other, Helm: testenv.Program(t, "helm"),
		RancherChart: chart, UpgradeImageFiles: neighbours.UpgradeImageFiles(other),
	})
	require.NoError(t, err)
	url, stop, err := image.Serve()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, stop()) })
	c.create(t, versions, name, `spec: {isoURL: %q, isoChecksum: %q}`, url, image.Checksum)
	c.create(t, plans, name, `spec: {version: %s}`, name)
}

// TestEarlyFailuresChangeNothing runs one plan after another, each of which ends before the cluster is touched.
func TestEarlyFailuresChangeNothing(t *testing.T) {
	c := start(t, `{from: v1.7.1, nodes: [{}, {}], suc: {backoffLimit: 0}}`)
	vms := c.awaitVMs(t, "vm-1", "vm-2")
	assertUntouched := func(t *testing.T) {
		c.assertNothingLeft(t)
		c.assertOnRelease(t, c.scenario.Source())
		assert.Equal(t, vms, c.vmIDs(t))
		assert.NotContains(t, c.imagesRun(), "cluster-upgrade")
	}

	for _, bad := range []struct{ name, scenario, cause string }{
		{"wrong-checksum", `iso: {fault: wrong-checksum}`, "checksum does not match"},
		{"html-page", `iso: {fault: html}`, "an HTML page"},
		{"truncated", `iso: {fault: truncated}`, "truncated: it has"},
		{"net-install", `iso: {fault: net-install}`, "the net-install ISO"},
		{"other-architecture", `iso: {fault: other-arch}`, runtime.GOARCH},
		{"release-lacks-keys", `iso: {fault: release-lacks-keys}`, "harvester-release.yaml lacks kubernetes, rancher"},
		{"downgrade", `release: {harvester: v1.7.0}`, "downgrading is prohibited"},
	} {
		stage(t, bad.name, func(t *testing.T) {
			c.offer(t, bad.name, bad.scenario)
			plan := c.awaitFailure(t, bad.name, bad.cause)
			assert.NotContains(t, plan.phases(), "ImagePreloading")
			clauses := strings.Split(plan.condition("Degraded").Message, ": ")
			assert.Equal(t, slices.Compact(slices.Clone(clauses)), clauses, "the message repeats itself")
			assertUntouched(t)
		})
	}
	// Nothing but the missing profile stands in this release's way.
	const unknownLine = `release: {harvester: v1.99.0, kubernetes: v1.35.2+rke2r1, minUpgradableVersion: v1.7.0}`
	stage(t, "a target with no profile", func(t *testing.T) {
		c.offer(t, "no-profile", unknownLine)
		plan := c.awaitFailure(t, "no-profile", "spec.upgrade")
		assert.Regexp(t, `v1\.7.* v1\.8.* v1\.9`, plan.condition("Degraded").Message)
		assert.NotContains(t, plan.phases(), "ImagePreloading")
		assertUntouched(t)
	})
	stage(t, "so far no host has run a command", func(t *testing.T) {
		for _, node := range c.nodeNames() {
			assert.Empty(t, c.Host(node).Commands(), node)
		}
	})

	stage(t, "spec.force lets a downgrade through to the preload", func(t *testing.T) {
		defer c.FailPods("", "preload", 1)()
		finishImport := c.HoldImport()
		defer finishImport()
		c.offer(t, "forced", `release: {harvester: v1.7.0}`)
		c.patch(t, plans, "forced", `spec: {force: true}`)
		finishImport()
		assert.True(t, c.awaitFailure(t, "forced", "image-preload").reached("ImagePreloading"))
		assertUntouched(t)
	})
	stage(t, "a failing preload Job", func(t *testing.T) {
		defer c.FailPods("node-2", "preload", 1)()
		// The first node must not finish, or the next stage would find nothing to import.
		defer c.Host("node-1").Hold("ctr import").Release()
		c.createPlan(t, "preload-fails")
		plan := c.awaitFailure(t, "preload-fails", "node-2")
		assert.Equal(t, "image-preload plan job(s) failed", plan.condition("Progressing").Message)
		assert.Equal(t, "ImagePreloadFailed", plan.state("node-2"))
		assertUntouched(t)
	})
	stage(t, "deletion in mid-preload", func(t *testing.T) {
		hold := c.Host("node-2").Hold("ctr import")
		defer hold.Release()
		c.createPlan(t, "deleted")
		c.awaitSignal(t, "deleted", "an import", hold.Reached())
		c.patch(t, plans, "deleted", `metadata: {annotations: {%sallow-deletion: "true"}}`, ours)
		c.remove(t, plans, "deleted")
		assertUntouched(t)
		c.await(t, "the end of the preload's pods", func() error {
			pods, err := c.client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{LabelSelector: ours + "upgrade-plan=deleted"})
			if err == nil && len(pods.Items) > 0 {
				err = fmt.Errorf("pod %s is left", pods.Items[0].Name)
			}
			return err
		})
		assert.NotNil(t, c.find(t, versions, "v1.8.0"), "the user's Version is kept")
	})

	stage(t, "a target with no profile is handed to the toolkit that its ISO brings", func(t *testing.T) {
		// The sandbox has only today's toolkit to run under that name, so the test ends at the hand-over.
		const brought = "rancher/harvester-upgrade-toolkit:v1.99.0"
		c.offer(t, "own-toolkit", unknownLine+"\niso: {toolkitImage: '"+brought+"'}")
		c.awaitFailure(t, "own-toolkit", "inspect-cluster")
		run := c.imagesRun()["inspect-cluster"]
		require.Len(t, run, 1)
		assert.Equal(t, host.Qualify(brought), host.Qualify(run[0]))
	})
}

// TestLateFailuresHoldAndResume fails one upgrade at each of its Jobs in turn. A new plan takes it up every time.
func TestLateFailuresHoldAndResume(t *testing.T) {
	c := start(t, `
nodes: [{name: node-1, role: management}, {name: node-2, role: worker}]
vms: [{name: vm-1, failedMigrations: 1}, {name: vm-2}]
suc: {backoffLimit: 0}`)
	vms := c.awaitVMs(t, "vm-1", "vm-2")
	source := c.scenario.Source()
	assertHeld := func(t *testing.T, plan *upgradePlan, failedJob string) {
		held := []string{"ConfigMap " + recordName, "VirtualMachineImage first-iso", "Deployment first-repo", "Service first-repo"}
		assert.Subset(t, c.helperObjects(t), held)
		named := fmt.Sprint(plan.Status.Blockers)
		for _, name := range []string{"first-iso", "first-repo", failedJob} {
			assert.Contains(t, named, name)
		}
		assert.Contains(t, c.field(t, jobs, failedJob, "status.conditions"), `"type":"Failed"`, "the Job is kept for its log")
		assert.Equal(t, vms, c.vmIDs(t))
	}

	stage(t, "the cluster Job fails after its first changes", func(t *testing.T) {
		hold := c.Host("node-1").Hold("systemctl restart")
		defer hold.Release()
		c.createPlan(t, "first")
		c.awaitSignal(t, "first", "the agent's drop-in", hold.Reached())
		defer c.FailPods("", "cluster-upgrade", permanentFailure)()
		runs := c.PodRuns()
		pod := runs[slices.IndexFunc(runs, func(run kubelet.PodRun) bool { return slices.Contains(run.Command, "cluster-upgrade") })]
		require.NoError(t, c.KillPod(pod.Namespace, pod.Name))

		plan := c.awaitFailure(t, "first", "cluster-upgrade job failed")
		assert.Equal(t, "cluster-upgrade job failed", plan.condition("Progressing").Message)
		assertHeld(t, plan, "first-cluster-upgrade")
		assert.Equal(t, strings.Join(pausableCharts, " "), c.temporaryFields(t)[pausedCharts])
	})
	stage(t, "pre-drain fails", func(t *testing.T) {
		defer c.FailPods("node-1", "pre-drain", permanentFailure)()
		c.createPlan(t, "second")
		plan := c.awaitFailure(t, "second", "node node-1 upgrade failed: ")
		assert.Equal(t, "PreDrainFailed", plan.state("node-1"))
		assertHeld(t, plan, "second-node-upgrade-pre-drain-node-1")
		shown := c.succeed(t, "status", "second")
		assert.Contains(t, shown, "Node node-1: it stays cordoned")
		assert.NotContains(t, shown, "Node node-2")
		c.assertNodePhaseChanges(t)
		assert.Equal(t, source.KubeletVersion(), c.field(t, nodes, "node-1", "status.nodeInfo.kubeletVersion"))
	})
	stage(t, "post-drain fails on the second node", func(t *testing.T) {
		defer c.FailPods("node-2", "post-drain", permanentFailure)()
		c.createPlan(t, "third")
		plan := c.awaitFailure(t, "third", "node node-2 upgrade failed: ")
		assert.Equal(t, "PostDrained", plan.state("node-1"))
		assert.Equal(t, "PostDrainFailed", plan.state("node-2"))
		assertHeld(t, plan, "third-node-upgrade-post-drain-node-2")
		c.assertNodePhaseChanges(t)
		assert.Equal(t, source.OS, c.Host("node-2").OS())
		assert.Equal(t, "true", c.field(t, nodes, "node-2", "spec.unschedulable"))
	})
	stage(t, "deleting the failed plans takes their Jobs and nothing that is held", func(t *testing.T) {
		held := c.helperObjects(t)
		for _, name := range []string{"first", "second", "third"} {
			c.remove(t, plans, name)
		}
		c.await(t, "the removal of their Jobs", func() error {
			if left := c.names(t, jobs, ours+"upgrade-plan"); len(left) > 0 {
				return fmt.Errorf("these are left: %v", left)
			}
			return nil
		})
		assert.Equal(t, held, c.helperObjects(t))
		c.assertNodePhaseChanges(t)
	})
	stage(t, "a node that was uncordoned meanwhile holds its reboot; then cleanup fails, and everything is put back all the same", func(t *testing.T) {
		defer c.FailPods("node-2", "cleanup", 1)()
		c.patch(t, nodes, "node-2", `spec: {unschedulable: false}`)
		c.createPlan(t, "fourth")
		assert.Contains(t, c.awaitBlocker(t, "fourth", "NodeInService"), "node-2 Node node-2: the node was uncordoned")
		assert.Zero(t, c.Host("node-2").Reboots())
		c.patch(t, nodes, "node-2", `spec: {unschedulable: true}`)
		plan := c.awaitFailure(t, "fourth", "image-cleanup plan job(s) failed")
		assert.Equal(t, []string{"node-2"}, plan.nodesIn("ImageCleanFailed"))
		assert.Equal(t, source.Harvester, plan.Status.PreviousVersion)
		assert.Empty(t, c.names(t, jobs, ours+"upgrade-component=cluster-upgrade"), "the cluster is not upgraded again")
		c.assertOnRelease(t, c.scenario.Release)
		c.assertNothingLeft(t)
		c.assertHostsUpgradedOnce(t)
		assert.Equal(t, vms, c.vmIDs(t))
	})
	t.Run("one report spans the four plans, of which three are deleted", func(t *testing.T) {
		report := c.report(t, "second")
		assert.Equal(t, []string{"first Failed", "second Failed", "third Failed", "fourth Failed"}, report.plans())
		assert.Equal(t, []string{"node-1", "node-2"}, report.timedNodes())
		assert.Subset(t, report.vms(), []string{"default/vm-1 node-2 to node-1", "default/vm-2 node-2 to node-1"})
		assert.Regexp(t, `default/vm-1 node-\d to node-\d failed`, report.vms())
		assert.Empty(t, report.Gaps)
	})
}

func TestOneNodeFailsAndResumes(t *testing.T) {
	c := start(t, `{nodes: [{}], plan: {restoreVM: true}}`)
	stage(t, "its Job fails", func(t *testing.T) {
		defer c.FailPods("", "single-node-upgrade", permanentFailure)()
		c.createPlan(t, "first")
		plan := c.awaitFailure(t, "first", "node node-1 upgrade failed: ")
		assert.Equal(t, "SingleNodeUpgradeFailed", plan.state("node-1"))
		assert.Contains(t, c.helperObjects(t), "Deployment first-repo")
	})
	stage(t, "the next plan finishes the upgrade, and inherits the deleted one's restoreVM", func(t *testing.T) {
		c.remove(t, plans, "first")
		hold := c.Host("node-1").Hold("systemctl restart")
		defer hold.Release()
		c.create(t, plans, "second", `spec: {version: v1.8.0}`)
		c.awaitSignal(t, "second", "the node's Job", hold.Reached())
		// This is how an abort that is taken back leaves the Job.
		const job = "second-node-upgrade-single-node-upgrade-node-1"
		c.patch(t, jobs, job, `spec: {suspend: true}`)
		c.awaitPlan(t, "second", "the Job to go on", func(*upgradePlan) bool { return c.field(t, jobs, job, "spec.suspend") == "false" })
		hold.Release()
		c.assertCleanEnd(t, "second")
		c.assertHostsUpgradedOnce(t)
		c.awaitVMs(t, "vm-1")
	})
}
