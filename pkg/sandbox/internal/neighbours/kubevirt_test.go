package neighbours

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func instance(vm string) string {
	return kubevirtPath + "virtualmachineinstances/" + vm
}

// confine leaves the scheduler one node for VMs, until release is called.
func (c *cluster) confine(only string) (release func()) {
	allow := func(allowed func(node string) bool) {
		for _, node := range c.scenario.StorageNodes() {
			c.patch(nodes+node, `{"metadata":{"labels":{"kubevirt.io/schedulable":"%t"}}}`, allowed(node))
		}
		c.awaitScheduler()
	}
	allow(func(node string) bool { return node == only })
	return func() { allow(func(string) bool { return true }) }
}

// start runs VMs on node-4 for the length of the test.
func (c *cluster) start(vms ...string) {
	defer c.confine("node-4")()
	for _, vm := range vms {
		require.Equal(c.t, http.StatusAccepted, c.power(vm, "start"))
	}
	c.t.Cleanup(func() {
		for _, vm := range vms {
			c.power(vm, "stop")
		}
		c.heal()
	})
	c.settle("kubevirt", "longhorn")
}

func (c *cluster) nodeOf(vm string) string {
	return c.get(instance(vm)).GetLabels()["kubevirt.io/nodeName"]
}

func (c *cluster) migrationPhases(vm string) []string {
	var phases []string
	for _, migration := range c.list(kubevirtPath + "virtualmachineinstancemigrations?labelSelector=kubevirt.io/created-by=" + string(c.get(instance(vm)).GetUID())) {
		phases = append(phases, migration.at("status", "phase"))
	}
	return phases
}

func (c *cluster) taint(node string) {
	c.patch(nodes+node, `{"spec":{"taints":[{"key":"kubevirt.io/drain","value":"draining","effect":"NoSchedule"}]}}`)
}

func (c *cluster) evict(vm string) error {
	pods := c.list("/api/v1/namespaces/default/pods?labelSelector=harvesterhci.io/vmName=" + vm)
	require.Len(c.t, pods, 1)
	return c.client.PolicyV1().Evictions("default").Evict(c.t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: pods[0].GetName()}})
}

func TestStartAndStop(t *testing.T) {
	c := open(t, "")

	assert.Equal(t, http.StatusNotFound, c.power("missing", "start"))
	assert.Equal(t, http.StatusConflict, c.power("mover", "stop"))
	c.start("mover")
	assert.Equal(t, http.StatusConflict, c.power("mover", "start"))

	assert.Equal(t, http.StatusAccepted, c.power("mover", "stop"))
	assert.Equal(t, "Running", c.get(instance("mover")).at("status", "phase"), "the answer comes before the work")
	assert.Equal(t, "Halted", c.get(kubevirtPath+"virtualmachines/mover").at("spec", "runStrategy"))
	c.settle("kubevirt")
	assert.False(t, c.exists(instance("mover")))

	t.Log("RerunOnFailure keeps its strategy, and stays down all the same")
	defer c.confine("node-1")()
	assert.Equal(t, http.StatusAccepted, c.power("web", "stop"))
	c.settle("kubevirt")
	assert.False(t, c.exists(instance("web")))
	assert.Equal(t, http.StatusAccepted, c.power("web", "start"))
	c.settle("kubevirt")
	assert.Equal(t, "Running", c.get(instance("web")).at("status", "phase"))
}

func TestAVMsStatusFollowsItsRequestsAndItsInstance(t *testing.T) {
	c := open(t, "")
	const web = kubevirtPath + "virtualmachines/web"
	defer c.confine("node-1")()
	shows := func(printable, reason string) {
		t.Helper()
		c.settle("kubevirt")
		vm := c.get(web)
		assert.Equal(t, []string{printable, reason, ""}, []string{vm.at("status", "printableStatus"), vm.condition("Ready").Reason, vm.at("status", "stateChangeRequests")})
	}

	assert.Equal(t, http.StatusConflict, c.power("web", "unpause"))
	assert.Equal(t, http.StatusOK, c.power("web", "pause"))
	shows("Paused", "ReadinessGatesNotReady")
	assert.Equal(t, http.StatusOK, c.power("web", "unpause"))
	shows("Running", "")

	c.patch(web+"/status", `{"status":{"stateChangeRequests":[{"action":"Stop","uid":"of-an-earlier-instance"}]}}`)
	shows("Running", "")

	c.power("web", "stop")
	assert.Contains(t, c.get(web).at("status", "stateChangeRequests"), c.get(instance("web")).GetUID())
	shows("Stopped", "VMINotExists")

	t.Log("A start that never came to run still moves the transition time")
	const longAgo = "2020-01-01T00:00:00Z"
	c.patch(web+"/status", `{"status":{"conditions":[{"type":"Ready","status":"False","reason":"VMINotExists","lastTransitionTime":%q}]}}`, longAgo)
	shows("Stopped", "VMINotExists")
	assert.Equal(t, longAgo, c.get(web).condition("Ready").LastTransitionTime)
	c.scenario.KubeVirt.StartDelay.Duration = time.Hour
	c.power("web", "start")
	assert.Equal(t, http.StatusInternalServerError, c.power("web", "start"), "one is under way")
	shows("Starting", "GuestNotRunning")
	c.power("web", "stop")
	shows("Stopped", "VMINotExists")
	assert.NotEqual(t, longAgo, c.get(web).condition("Ready").LastTransitionTime)

	c.scenario.KubeVirt.StartDelay.Duration = 0
	c.power("web", "start")
	shows("Running", "")
	c.heal()
}

func TestAVMLeavesHaltedWithTheStrategyThatItHad(t *testing.T) {
	c := open(t, "")
	const web = kubevirtPath + "virtualmachines/web"
	defer c.confine("node-1")()
	t.Cleanup(c.heal)
	c.run(nil, "kubevirt")

	for _, strategy := range []string{"Always", "RerunOnFailure"} {
		c.patch(web, `{"spec":{"runStrategy":%q}}`, strategy)
		c.await(web, strategy, "metadata", "annotations", "harvesterhci.io/vmRunStrategy")
		c.patch(web, `{"spec":{"runStrategy":"Halted"}}`)
		c.await(web, "Halted", "status", "runStrategy")
		c.until("the instance is gone and the mutator answers", func() bool {
			reply, err := c.rest().Patch(types.MergePatchType).RequestURI(web + "?dryRun=All").Body([]byte(`{"spec":{"runStrategy":"Manual"}}`)).DoRaw(t.Context())
			return err == nil && !strings.Contains(string(reply), "Manual") && !c.exists(instance("web"))
		})

		assert.Equal(t, http.StatusAccepted, c.power("web", "start"))

		assert.Equal(t, strategy, c.get(web).at("spec", "runStrategy"))
		c.await(web, "Running", "status", "printableStatus")
	}
}

func TestNoVMComesToRunOnANodeThatIsDown(t *testing.T) {
	c := open(t, "")
	c.scenario.KubeVirt.StartDelay.Duration = time.Hour
	c.start("pinned")
	c.until("the pod runs", func() bool {
		c.settle("kubevirt")
		return c.get(instance("pinned")).at("status", "phase") == "Scheduled"
	})
	setReady := func(status string) {
		c.patch(nodes+"node-4/status", `{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, status)
	}
	c.scenario.KubeVirt.StartDelay.Duration = time.Nanosecond

	setReady("Unknown")
	c.settle("kubevirt")
	assert.Equal(t, "Scheduled", c.get(instance("pinned")).at("status", "phase"))

	setReady("True")
	c.run(nil, "kubevirt")
	c.await(instance("pinned"), "Running", "status", "phase")
}

func TestTheTaintEvacuatesWhatCanMove(t *testing.T) {
	c := open(t, "")
	c.start("mover", "pinned", "fixed", "card")
	before := c.get(instance("mover")).GetUID()

	c.cordon("node-4", true)
	c.settle("kubevirt")
	assert.Empty(t, c.migrationPhases("mover"), "a cordon starts no migration")

	c.cordon("node-5", true)
	c.taint("node-4")
	c.settle("kubevirt", "longhorn")

	assert.Contains(t, []string{"node-1", "node-2"}, c.nodeOf("mover"))
	assert.Equal(t, before, c.get(instance("mover")).GetUID())
	assert.Equal(t, []string{"Succeeded"}, c.migrationPhases("mover"))
	assert.Equal(t, c.nodeOf("mover"), c.get(longhornPath+"volumes/pvc-default-mover").at("status", "currentNodeID"))
	assert.Equal(t, metav1.ConditionTrue, c.get(instance("pinned")).condition("LiveMigratable").Status)
	assert.Equal(t, []string{"Scheduling"}, c.migrationPhases("pinned"))
	assert.Empty(t, c.migrationPhases("fixed"))
	assert.Empty(t, c.migrationPhases("card"))
}

func TestAFailedMigrationIsTriedAgain(t *testing.T) {
	c := open(t, "")
	c.scenario.VMs[len(c.scenario.VMs)-1].FailedMigrations = 1
	c.start("mover")
	c.run(nil, "kubevirt")

	c.taint("node-4")

	c.until("the second migration has ended", func() bool {
		phases := c.migrationPhases("mover")
		return len(phases) == 2 && (phases[0] == "Succeeded" || phases[1] == "Succeeded")
	})
	assert.Contains(t, c.migrationPhases("mover"), "Failed")
	assert.NotEmpty(t, c.list("/api/v1/namespaces/default/events?fieldSelector=reason=FailedMigration,type=Warning"))
}

func TestMigrationsOnRequestKeepToTheLimitsAndAreNotTriedAgain(t *testing.T) {
	c := open(t, "")
	c.start("mover", "pinned", "fixed", "card")
	c.run(nil, "kubevirt")
	const migrations = kubevirtPath + "virtualmachineinstancemigrations"
	migrate := func(name, vm string) error {
		return c.client.Discovery().RESTClient().Post().AbsPath(migrations).SetHeader("Content-Type", "application/json").
			Body(fmt.Appendf(nil, `{"apiVersion":"kubevirt.io/v1","kind":"VirtualMachineInstanceMigration","metadata":{"name":%q},
				"spec":{"vmiName":%q,"addedNodeSelector":{"example.com/nowhere":"true"}}}`, name, vm)).Do(t.Context()).Error()
	}
	remove := func(name string) error {
		return c.client.Discovery().RESTClient().Delete().AbsPath(migrations, name).Do(context.Background()).Error()
	}
	reaches := func(name, phase string) {
		c.until(name+" is "+phase, func() bool { return c.get(migrations+"/"+name).at("status", "phase") == phase })
	}
	c.until("the webhook answers", func() bool {
		err := migrate("trial", "card")
		if err == nil {
			require.NoError(t, remove("trial"))
		}
		return apierrors.IsBadRequest(err)
	})

	for _, vm := range []string{"mover", "pinned"} {
		require.NoError(t, migrate(vm, vm))
		reaches(vm, "Scheduling")
	}
	assert.ErrorContains(t, migrate("second", "mover"), "in-flight migration detected")
	require.NoError(t, migrate("fixed", "fixed"), "the eviction strategy is not consulted")
	reaches("fixed", "Pending")

	require.NoError(t, remove("mover"))
	reaches("fixed", "Scheduling")
	assert.Empty(t, c.migrationPhases("mover"))
	require.NoError(t, errors.Join(remove("pinned"), remove("fixed")))
}

func TestATargetPodNeedsQuotaAndRoom(t *testing.T) {
	c := open(t, "")
	c.start("mover")
	const (
		quota     = "/api/v1/namespaces/default/resourcequotas/budget"
		ballast   = longhornPods + "ballast"
		migration = kubevirtPath + "virtualmachineinstancemigrations/move"
	)
	t.Cleanup(func() {
		for _, path := range []string{quota, ballast, migration} {
			c.remove(path)
		}
	})
	// With 1Gi free, node-5 has room for the guest, but not for its pod.
	c.apply(`{apiVersion: v1, kind: Pod, metadata: {namespace: longhorn-system, name: ballast},
  spec: {nodeName: node-5, containers: [{name: c, image: i, resources: {requests: {memory: 127Gi}}}]}}`)
	c.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: budget}, spec: {hard: {requests.memory: 5Gi}}}`)
	c.await(quota, "3912Mi", "status", "used", "requests.memory")
	c.apply(`{apiVersion: kubevirt.io/v1, kind: VirtualMachineInstanceMigration,
  metadata: {name: move, labels: {kubevirt.io/created-by: %q}}, spec: {vmiName: mover, addedNodeSelector: {kubernetes.io/hostname: node-5}}}`, c.get(instance("mover")).GetUID())
	c.run(nil, "kubevirt")

	c.until("the quota refuses the pod", func() bool {
		return c.get(migration).condition("migrationRejectedByResourceQuota").Status == metav1.ConditionTrue
	})
	assert.Equal(t, "Pending", c.get(migration).at("status", "phase"))

	c.patch(quota, `{"spec":{"hard":{"requests.memory":"6Gi"}}}`)
	c.until("KubeVirt says that the pod is unschedulable", func() bool {
		return len(c.list("/api/v1/namespaces/default/events?fieldSelector=reason=migrationTargetPodUnschedulable,involvedObject.name=move")) > 0
	})
	target := c.list("/api/v1/namespaces/default/pods?labelSelector=kubevirt.io/migrationJobUID=" + string(c.get(migration).GetUID()))
	require.Len(t, target, 1)
	assert.Contains(t, target[0].condition("PodScheduled").Message, "1 Insufficient memory")
	c.await(migration, "Scheduling", "status", "phase")

	c.remove(ballast)
	c.await(migration, "Succeeded", "status", "phase")
	assert.Equal(t, "node-5", c.nodeOf("mover"))
	assert.Equal(t, "mover", c.get(migration).GetLabels()["kubevirt.io/vmi-name"])
	assert.Contains(t, target[0].at("spec", "nodeSelector"), "node-5")
	assert.Empty(t, c.get(instance("mover")).at("spec", "nodeSelector"))
}

func TestEvictionFollowsTheStrategy(t *testing.T) {
	c := open(t, "")
	c.start("mover", "card", "strict-card", "fixed")
	c.run(nil, "kubevirt")
	c.until("the webhook answers", func() bool {
		pods := c.list("/api/v1/namespaces/default/pods?labelSelector=harvesterhci.io/vmName=strict-card")
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: pods[0].GetName()}}
		eviction.DeleteOptions = &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
		return apierrors.IsTooManyRequests(c.client.PolicyV1().Evictions("default").Evict(t.Context(), eviction))
	})

	assert.ErrorContains(t, c.evict("strict-card"), "not live-migratable")
	assert.ErrorContains(t, c.evict("mover"), "triggered evacuation")
	c.until("the VM has moved", func() bool { return c.nodeOf("mover") != "node-4" })
	for _, vm := range []string{"card", "fixed"} {
		before := c.get(instance(vm)).GetUID()
		require.NoError(t, c.evict(vm))
		c.until(vm+" is killed", func() bool { return c.get(instance(vm)).GetUID() != before })
	}
}

func TestARebootKillsTheVMsThatAreStillThere(t *testing.T) {
	c := open(t, "")
	c.start("pinned")
	before := c.get(instance("pinned")).GetUID()

	c.cordon("node-4", true)
	c.reboot("node-4")
	c.settle("kubevirt")

	assert.NotEqual(t, before, c.get(instance("pinned")).GetUID())
	assert.Equal(t, "Scheduling", c.get(instance("pinned")).at("status", "phase"))
	assert.Contains(t, c.get(instance("pinned")).condition("PodScheduled").Message, "1 node(s) were unschedulable")
}
