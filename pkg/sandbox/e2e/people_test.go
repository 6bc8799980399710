package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
)

var ownersVMs = kind{"kubevirt.io/v1", "VirtualMachine", "default"}

// askKubeVirt does what virtctl does, such as start or stop a VM.
func (c *cluster) askKubeVirt(t *testing.T, resource, name, action string) {
	t.Helper()
	require.NoError(t, c.client.Discovery().RESTClient().Put().AbsPath("/apis/subresources.kubevirt.io/v1/namespaces/default", resource, name, action).
		Body([]byte("{}")).Do(t.Context()).Error())
}

func (c *cluster) annotate(t *testing.T, plan, key, value string) {
	t.Helper()
	c.patch(t, plans, plan, `metadata: {annotations: {%s: %q}}`, ours+key, value)
}

// holdNodeJobAt creates a plan, and returns when its single node's Job has come to a host command.
func (c *cluster) holdNodeJobAt(t *testing.T, plan, command string, create func()) *host.Hold {
	t.Helper()
	pods := c.HoldPods("", "single-node-upgrade", "", "")
	defer pods.Release()
	create()
	c.awaitSignal(t, plan, "the node's Job", pods.Reached())
	hold := c.Host("node-1").Hold(command)
	t.Cleanup(hold.Release)
	pods.Release()
	c.awaitSignal(t, plan, command, hold.Reached())
	return hold
}

func (p *upgradePlan) stoppedVMs() (names []string) {
	for _, vm := range p.Status.StoppedVMs {
		names = append(names, vm.Name)
	}
	return names
}

// waitsFor gives the plan's blockers as "Reason name".
func (p *upgradePlan) waitsFor() (lines []string) {
	for _, blocker := range p.Status.Blockers {
		lines = append(lines, blocker.Reason+" "+blocker.Object.Name)
	}
	return lines
}

// TestPeopleMeddleWithOneNode takes one upgrade, with default options, through several plans.
func TestPeopleMeddleWithOneNode(t *testing.T) {
	c := start(t, `
nodes: [{name: node-1}]
vms: [{name: db}, {name: frozen, paused: true}, {name: late, stopped: true}, {name: retired}, {name: unwanted}, {name: web}]`)
	running := []string{"db", "frozen", "retired", "unwanted", "web"}
	before := c.awaitVMs(t, running...)
	node := c.Host("node-1")
	create := func(t *testing.T, name string) func() {
		return func() { c.create(t, plans, name, `spec: {version: v1.8.0}`) }
	}

	stage(t, "a paused VM is refused", func(t *testing.T) {
		assert.ErrorContains(t, c.CreatePlan(t.Context(), "refused"), "unpause the VM")
		c.askKubeVirt(t, "virtualmachineinstances", "frozen", "unpause")
	})

	stage(t, "a plan whose record is deleted stops its Jobs", func(t *testing.T) {
		hold := c.HoldPods("", "inspect-cluster", "", "")
		defer hold.Release()
		c.await(t, "the plan to be admitted", func() error { return c.CreatePlan(t.Context(), "orphan") })
		c.awaitSignal(t, "orphan", "the inspection", hold.Reached())
		c.remove(t, configMaps, recordName)
		c.awaitFailure(t, "orphan", "the upgrade record is gone")
		assert.Equal(t, "true", c.field(t, jobs, "orphan-inspect-cluster", "spec.suspend"))
		assert.Empty(t, c.names(t, hostPlans, ours+"upgrade-plan"))
		c.remove(t, plans, "orphan")
	})

	stage(t, "an abort before any VM is stopped stops none", func(t *testing.T) {
		c.holdNodeJobAt(t, "early", "systemctl", create(t, "early"))
		c.annotate(t, "early", "abort", "true")
		assert.Empty(t, c.awaitFailure(t, "early", "aborted").stoppedVMs())
		assert.Equal(t, before, c.vmIDs(t))
		assert.Zero(t, node.ElementalRuns())
	})

	stage(t, "an abort in the write finishes the write, does not reboot, and starts the VMs", func(t *testing.T) {
		hold := c.holdNodeJobAt(t, "writing", "elemental upgrade", create(t, "writing"))
		c.awaitPlan(t, "writing", "the step to show", func(p *upgradePlan) bool { return strings.Contains(fmt.Sprint(p.Status.Blockers), "write-os") })
		c.annotate(t, "writing", "abort", "true")
		assert.Contains(t, c.awaitBlocker(t, "writing", "JobStopping"), "writing the node's OS")
		assert.Equal(t, running, c.plan(t, "writing").stoppedVMs())
		hold.Release()

		assert.Empty(t, c.awaitFailure(t, "writing", "aborted").stoppedVMs())
		assert.Len(t, c.vmIDs(t), len(running))
		assert.Equal(t, 1, node.ElementalRuns())
		assert.Zero(t, node.Reboots())
	})

	stage(t, "a plan that resumes obeys its pause and its window", func(t *testing.T) {
		ids := c.vmIDs(t)
		day := time.Now().UTC().AddDate(0, 0, 3).Weekday()
		c.create(t, plans, "held", `spec: {version: v1.8.0, nodeUpgradeOption: {pauseNodes: [node-1], window: {days: [%s], start: "01:00", end: "02:00"}}}`, day)
		c.awaitBlocker(t, "held", "NodePaused")
		assert.Equal(t, "UpgradePaused", c.plan(t, "held").state("node-1"))
		c.patch(t, plans, "held", `spec: {nodeUpgradeOption: {pauseNodes: []}}`)
		c.awaitPlan(t, "held", "only the window", func(p *upgradePlan) bool { return slices.Equal(p.waitsFor(), []string{"OutsideWindow node-1"}) })
		assert.Empty(t, c.names(t, jobs, ours+"upgrade-plan=held"))
		assert.Equal(t, ids, c.vmIDs(t))
	})

	stage(t, "a VM that starts at the last moment calls the reboot off, and the failed plan names those that are off", func(t *testing.T) {
		restore := c.HoldPods("", "restore-vm", "", "")
		defer restore.Release()
		hold := c.holdNodeJobAt(t, "held", "crictl inspect", func() { c.patch(t, plans, "held", `spec: {nodeUpgradeOption: {window: null}}`) })
		c.askKubeVirt(t, "virtualmachines", "late", "start")
		c.awaitVMs(t, "late")
		hold.Release()
		c.await(t, "the host's refusal", func() error {
			log, err := os.ReadFile(filepath.Join(c.dir, "logs", "hosts", "node-1.log"))
			if err == nil && !strings.Contains(string(log), "Not rebooting") {
				err = errors.New("the reboot unit has not decided")
			}
			return err
		})
		c.askKubeVirt(t, "virtualmachines", "late", "stop")
		// With the VM gone again, only the time tells that the host has given up. That time is cut
		// short only now, so that the moves above need not beat it.
		c.annotate(t, "held", "patience", "3s")

		plan := c.awaitFailure(t, "held", "did not reboot")
		assert.Zero(t, node.Reboots())
		assert.Equal(t, running, plan.stoppedVMs())
		assert.Equal(t, "VMStopped db", plan.waitsFor()[0])
		assert.Equal(t, plan.Status.StoppedVMs[0].Since, *plan.Status.Blockers[0].Since)
		restore.Release()
		c.awaitVMs(t, running...)
	})

	stage(t, "the plan succeeds only when each VM runs, or its owner or the operator has taken it over", func(t *testing.T) {
		restore := c.HoldPods("", "restore-vm", "ImagePullBackOff", "Back-off pulling image")
		defer restore.Release()
		hold := c.holdNodeJobAt(t, "last", "nproc", create(t, "last"))
		c.askKubeVirt(t, "virtualmachines", "late", "start")
		c.awaitVMs(t, "late")
		c.patch(t, ownersVMs, "web", `spec: {runStrategy: Halted}`)
		template := c.field(t, ownersVMs, "retired", "spec.template")
		c.remove(t, ownersVMs, "retired")
		c.create(t, ownersVMs, "retired", `spec: {runStrategy: Halted, template: %s}`, template)
		hold.Release()

		want := []string{"VMNotRunning db", "VMNotRunning frozen", "VMNotRunning late", "VMNotRunning unwanted", "PodNotRunning last-node-upgrade-restore-vm-node-1"}
		plan := c.awaitPlan(t, "last", "a wait for the VMs", func(p *upgradePlan) bool { return p.reached("CleanedUp") && len(p.waitsFor()) == len(want) })
		assert.ElementsMatch(t, want, plan.waitsFor())
		c.annotate(t, "last", "release-vms", "default/unwanted")
		c.awaitPlan(t, "last", "the release", func(p *upgradePlan) bool { return slices.Equal(p.stoppedVMs(), []string{"db", "frozen", "late"}) })
		restore.Release()

		assert.Empty(t, c.assertCleanEnd(t, "last").stoppedVMs())
		assert.ElementsMatch(t, []string{"db", "frozen", "late"}, slices.Collect(maps.Keys(c.vmIDs(t))))
		c.assertHostsUpgradedOnce(t)
	})

	stage(t, "a plan to the release that runs does nothing", func(t *testing.T) {
		ids := c.vmIDs(t)
		create(t, "again")()
		plan := c.awaitPlan(t, "again", "success", func(p *upgradePlan) bool { return p.finished() && p.reached("Succeeded") })
		assert.NotContains(t, plan.phases(), "ImagePreloading")
		assert.Empty(t, c.names(t, jobs, ours+"upgrade-plan=again"))
		assert.Equal(t, ids, c.vmIDs(t))
		c.assertNothingLeft(t)
	})
}

func TestPeopleMeddleWithThreeNodes(t *testing.T) {
	// With a digest of five digits, the pre-drain Jobs of these two workers would have one name.
	const name, first, second = "hvst-upgrade-dpw72", "harvester-prod-node-055", "harvester-prod-node-086"
	c := start(t, `
nodes: [{name: harvester-prod-node-001, role: management}, {name: `+first+`, role: worker}, {name: `+second+`, role: worker}]
vms: [{name: gpu-a, node: `+first+`, hostDevice: true}, {name: gpu-b, node: `+second+`, hostDevice: true}]`)
	before := c.awaitVMs(t, "gpu-a", "gpu-b")
	c.patch(t, settings, "upgrade-config", `value: '{"imagePreloadOption":{"strategy":{"type":"parallel"}},"nodeUpgradeOption":{"strategy":{"mode":"manual","pauseNodes":["%s","%s"]}},"restoreVM":true}'`, first, second)
	c.create(t, versions, "signed", `spec: {isoURL: %q}`, strings.Replace(c.ISOURL(), "://", "://user:hunter2@", 1)+"?signature=hunter2")
	c.create(t, plans, name, `spec: {version: signed}`)
	c.awaitBlocker(t, name, "NodePaused")

	t.Run("the status keeps the URL's secrets to itself", func(t *testing.T) {
		assert.Equal(t, c.ISOURL(), c.plan(t, name).Status.Version.ISOURL)
		assert.Contains(t, c.field(t, images, name+"-iso", "spec.url"), "hunter2")
	})

	stage(t, "a plan that is replaced gets its finalizer and its defaults back", func(t *testing.T) {
		c.await(t, "the replacement", func() error {
			manifest := &unstructured.Unstructured{}
			require.NoError(t, manifest.UnmarshalJSON(flow(t, `apiVersion: %s, kind: UpgradePlan, metadata: {name: %s, resourceVersion: %q}, spec: {version: signed}`,
				plans.apiVersion, name, c.plan(t, name).ResourceVersion)))
			_, err := c.resource(plans).Update(t.Context(), manifest, metav1.UpdateOptions{})
			return err
		})
		plan := c.awaitPlan(t, name, "the finalizer", func(p *upgradePlan) bool { return len(p.Finalizers) > 0 })
		assert.Equal(t, []string{first, second}, plan.Spec.NodeUpgradeOption.PauseNodes)
		assert.Equal(t, before, c.vmIDs(t))
	})

	editRecord := func(t *testing.T, change func(map[string]json.RawMessage)) {
		c.await(t, "an edit of the record", func() error {
			stored, err := c.client.CoreV1().ConfigMaps(harvesterSystem).Get(t.Context(), recordName, metav1.GetOptions{})
			require.NoError(t, err)
			var fields map[string]json.RawMessage
			require.NoError(t, json.Unmarshal([]byte(stored.Data["record.json"]), &fields))
			change(fields)
			edited, err := json.Marshal(fields)
			require.NoError(t, err)
			stored.Data["record.json"] = string(edited)
			_, err = c.client.CoreV1().ConfigMaps(harvesterSystem).Update(t.Context(), stored, metav1.UpdateOptions{})
			return err
		})
	}
	stage(t, "a damaged record is repaired from the plan, or else the status says so", func(t *testing.T) {
		var generation json.RawMessage
		editRecord(t, func(fields map[string]json.RawMessage) {
			generation = fields["generation"]
			delete(fields, "generation")
			delete(fields, "release")
		})
		assert.Contains(t, c.awaitBlocker(t, name, "RequestRefused"), "damage to the plan or to ConfigMap "+recordName)
		editRecord(t, func(fields map[string]json.RawMessage) {
			assert.Contains(t, fields, "release")
			fields["generation"] = generation
		})
	})

	stage(t, "each worker gets its own Jobs, and both VMs run at the end", func(t *testing.T) {
		c.patch(t, plans, name, `spec: {nodeUpgradeOption: {pauseNodes: []}}`)
		c.assertCleanEnd(t, name)
		c.assertHostsUpgradedOnce(t)
		assert.Len(t, c.vmIDs(t), 2)
		assert.Len(t, c.names(t, jobs, ours+"job-type=pre-drain"), 3)
	})
}

func TestAPlanThatLosesItsRecordWhileVMsAreOffDoesNotSucceed(t *testing.T) {
	testenv.SoakOnly(t)
	c := start(t, `{nodes: [{}], vms: [{name: db}]}`)
	c.HoldPods("", "restore-vm", "", "")
	c.createPlan(t, "up")
	c.awaitPlan(t, "up", "a wait for the VM", func(p *upgradePlan) bool {
		return p.reached("CleanedUp") && slices.Contains(p.waitsFor(), "VMNotRunning db")
	})
	c.remove(t, configMaps, recordName)
	assert.Equal(t, []string{"VMStopped db"}, c.awaitFailure(t, "up", "record was deleted").waitsFor())
}
