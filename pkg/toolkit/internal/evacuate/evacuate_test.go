package evacuate_test

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/evacuate"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step/steptest"
)

func TestMain(m *testing.M) { steptest.Main(m) }

const (
	pinned = "nodeSelector: {kubernetes.io/hostname: node-1}"

	planWith  = "{apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, metadata: {name: %s, %s}, %s}"
	nodeWith  = "{apiVersion: v1, kind: Node, metadata: {name: %s, %s}, %s}"
	vmiWith   = "{apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, metadata: {name: %s, namespace: default, %s}, %s}"
	migration = `{apiVersion: kubevirt.io/v1, kind: VirtualMachineInstanceMigration, metadata: {name: %s, namespace: default,
  labels: {kubevirt.io/vmi-name: %s}}, spec: {vmiName: %[2]s}, status: {%s}}`
)

// world is a cluster whose node-1 is to be emptied.
type world struct {
	*steptest.Cluster
	t          *testing.T
	kubeVirt   *steptest.KubeVirt
	transition profile.Transition
}

func newWorld(t *testing.T, nodes int) *world {
	transition, err := profile.For("v1.7.1", "v1.8.0")
	require.NoError(t, err)
	w := &world{Cluster: steptest.New(t), t: t, transition: transition}
	w.kubeVirt = w.KubeVirt()
	w.Sweep(foreign.Migrations.GVR(), "default")
	for i := 1; i <= nodes; i++ {
		name := fmt.Sprint("node-", i)
		w.Put(nodeWith, name, `labels: {harvesterhci.io/managed: "true", kubernetes.io/hostname: `+name+"}",
			`status: {conditions: [{type: Ready, status: "True"}]}`)
	}
	return w
}

func (w *world) preDrain() []step.Step {
	return append(evacuate.Steps(w.transition), evacuate.LastCheck(w.transition))
}

func (w *world) start(steps ...step.Step) *steptest.Pod {
	return w.Start(steptest.PodSpec{Node: "node-1", Intercept: w.kubeVirt.Intercept}, steps...)
}

func (w *world) consent() { w.Put(planWith, w.PlanName, "", "spec: {restoreVM: true}") }

func (w *world) move(vm, node string) {
	w.Put(vmiWith, vm, "labels: {kubevirt.io/nodeName: "+node+"}", "status: {nodeName: "+node+"}")
}

func (w *world) node() *corev1.Node { return steptest.Get(w.Cluster, kube.Nodes, "", "node-1") }

func (w *world) draining() bool {
	return w.node().Labels["management.harvesterhci.io/draining"] == "true"
}

func (w *world) restoreList() map[string]string {
	return steptest.Get(w.Cluster, kube.ConfigMaps, contract.HarvesterNamespace, w.PlanName+"-restore-vm").Data
}

// requireRecordedFirst fails the test if a stop arrives for a VM that is not written down.
func (w *world) requireRecordedFirst() {
	w.kubeVirt.Refuse = func(request string) int {
		vm := "default/" + strings.TrimPrefix(request, "stop ")
		current, err := record.NewStore(w.Client).Load(context.Background())
		list, listErr := kube.ConfigMaps.In(w.Client, contract.HarvesterNamespace).Get(context.Background(), w.PlanName+"-restore-vm")
		if assert.NoError(w.t, err) && assert.NoError(w.t, listErr) {
			assert.Contains(w.t, current.StoppedVMs["node-1"], vm)
			assert.Contains(w.t, list.Data["node-1"], vm)
		}
		return 0
	}
}

func (w *world) seedPinnedVMs() {
	w.consent()
	w.requireRecordedFirst()
	w.RunVM("gpu", "node-1", "evictionStrategy: None")
	w.RunVM("pinned", "node-1", pinned)
	w.RunVM("elsewhere", "node-2", "evictionStrategy: None")
	w.RunVM("crashed", "node-1", pinned)
	w.Put(vmiWith, "crashed", "", "status: {phase: Failed}")
}

func (w *world) assertPinnedVMsStopped() {
	assert.Equal(w.t, []string{"stop gpu", "stop pinned"}, w.kubeVirt.Granted())
	assert.Equal(w.t, map[string]string{"node-1": "default/gpu,default/pinned"}, w.restoreList())
	assert.Equal(w.t, map[string][]string{"node-1": {"default/gpu", "default/pinned"}}, w.Record().StoppedVMs)
	assert.Equal(w.t, steptest.Get(w.Cluster, foreign.VMs, "default", "gpu").UID, w.Record().Stops["default/gpu"].VM)
	assert.True(w.t, w.draining())
}

func TestStopsPinnedVMsAndWaitsForTheOthers(t *testing.T) {
	w := newWorld(t, 3)
	w.seedPinnedVMs()
	w.RunVM("web", "node-1", "")
	const leftByAnEarlierRelease = "spec: {taints: [{key: own, effect: NoSchedule}, {key: kubevirt.io/drain, value: draining, effect: NoSchedule}]}"
	own := []corev1.Taint{{Key: "own", Effect: corev1.TaintEffectNoSchedule}}
	w.Put(nodeWith, "node-1", "", leftByAnEarlierRelease)
	pod := w.start(w.preDrain()...)
	w.awaitMigrations(pod, "web")
	assert.Equal(t, own, w.node().Spec.Taints)

	w.move("web", "node-2")
	pod.Succeeds()
	w.assertPinnedVMsStopped()
	assert.Empty(t, w.Report().Warnings)
	assert.ElementsMatch(t, []string{
		"Normal RestoreVMConfigMapCreated vm-live-migrate-detector: ConfigMap harvester-system/hvst-restore-vm created",
		"Normal VMShutdownCompleted vm-live-migrate-detector: Shutdown completed for 2 VM(s) on node node-1, success: 2, failed: 0",
	}, w.Events())

	w.Put(nodeWith, "node-1", "", leftByAnEarlierRelease)
	w.start(evacuate.Untaint(), evacuate.Untaint()).Succeeds()
	assert.Equal(t, own, w.node().Spec.Taints)
}

func TestKilledAfterAnyWriteItLosesNoVM(t *testing.T) {
	for writes, killed := 1, true; killed; writes++ {
		killed = false
		t.Run(fmt.Sprint(writes), func(t *testing.T) {
			w := newWorld(t, 2)
			w.seedPinnedVMs()
			killed = w.Start(steptest.PodSpec{Node: "node-1", Intercept: w.kubeVirt.Intercept, KillAfter: writes}, w.preDrain()...).Result() != nil
			require.True(t, killed || writes > 5, "the run made too few writes")
			if writes%2 == 0 {
				w.HandOver("second")
				w.consent()
			}
			w.start(w.preDrain()...).Succeeds()
			w.assertPinnedVMsStopped()
		})
	}
}

func TestWithoutConsentTheNodeIsHeldUntilItComes(t *testing.T) {
	w := newWorld(t, 3)
	w.requireRecordedFirst()
	w.RunVM("pinned", "node-1", pinned)
	pod := w.start(w.preDrain()...)
	blocker := pod.Blocker("VMNotMigratable")
	assert.Equal(t, "VirtualMachine default/pinned", blocker.Object.String())
	assert.Contains(t, blocker.Remedy, "spec.restoreVM")
	assert.Empty(t, w.kubeVirt.Granted())
	assert.Empty(t, w.migrations())

	w.consent()
	pod.Succeeds()
	assert.Equal(t, "default/pinned", w.restoreList()["node-1"])
}

func TestNoVMIsTouchedOnceThePlanIsCalledOff(t *testing.T) {
	for name, plan := range map[string][2]string{
		"failed":  {"", "status: {currentPhase: Failed}"},
		"aborted": {`annotations: {management.harvesterhci.io/abort: "true"}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2)
			w.consent()
			w.Put(planWith, w.PlanName, plan[0], plan[1])
			w.RunVM("pinned", "node-1", pinned)
			w.RunVM("web", "node-1", "")
			w.start(w.preDrain()...).Logs("the plan has been called off")
			assert.Empty(t, w.kubeVirt.Granted())
			assert.Empty(t, w.migrations())
		})
	}
}

func TestAntiAffinitySeesPeersOnOtherNodes(t *testing.T) {
	w := newWorld(t, 2)
	w.consent()
	for vm, node := range map[string]string{"db-1": "node-1", "db-2": "node-2"} {
		w.RunVM(vm, node, `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
  {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}}`)
		w.Put(vmiWith, vm, "labels: {app: db}", "")
	}
	w.start(w.preDrain()...).Succeeds()
	assert.Equal(t, []string{"stop db-1"}, w.kubeVirt.Granted())
}

func TestAVMThatItsOwnerIsStoppingIsNotListed(t *testing.T) {
	w := newWorld(t, 2)
	w.consent()
	w.RunVM("pinned", "node-1", pinned)
	w.Put("{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: pinned, namespace: default}, spec: {runStrategy: Halted}}")
	pod := w.start(w.preDrain()...)
	pod.Logs("the VM is shutting down")
	steptest.Delete(w.Cluster, foreign.VMIs, "default", "pinned")
	pod.Succeeds()
	assert.Equal(t, map[string]string{"node-1": ""}, w.restoreList())
}

func TestARefusedStopIsNamedAndTriedAgain(t *testing.T) {
	w := newWorld(t, 2)
	w.consent()
	w.RunVM("pinned", "node-1", pinned)
	var refusal atomic.Int64
	refusal.Store(http.StatusConflict)
	w.kubeVirt.Refuse = func(string) int { return int(refusal.Load()) }
	pod := w.start(w.preDrain()...)
	pod.Logs("KubeVirt refuses to stop the VM")
	assert.Contains(t, fmt.Sprint(w.Events()),
		"Normal VMShutdownFailed vm-live-migrate-detector: Shutdown failed for VM default/pinned on node node-1, error: ")

	refusal.Store(0)
	w.Put(nodeWith, "node-1", "annotations: {wake: up}", "")
	pod.Succeeds()
	assert.Equal(t, []string{"stop pinned"}, w.kubeVirt.Granted())
}

func TestASingleNodeStopsEveryVMUnasked(t *testing.T) {
	w := newWorld(t, 1)
	w.UpdateRecord(func(r *record.Record) { r.OneVMHost = true })
	w.requireRecordedFirst()
	w.RunVM("web", "node-1", "")
	w.start(evacuate.SingleNodeSteps(w.transition)...).Succeeds()
	assert.Equal(t, []string{"stop web"}, w.kubeVirt.Granted())
	assert.False(t, w.draining())
}

func TestLosingTheOtherHostIsNoConsent(t *testing.T) {
	w := newWorld(t, 1)
	w.RunVM("web", "node-1", "")
	assert.Contains(t, w.start(w.preDrain()...).Blocker("VMNotMigratable").Remedy, "spec.restoreVM")
	assert.Empty(t, w.kubeVirt.Granted())
}

func TestAPausedVMHoldsItsNodeBeforeAnyVMIsStopped(t *testing.T) {
	w := newWorld(t, 2)
	w.consent()
	w.RunVM("awake", "node-1", pinned)
	w.RunVM("paused", "node-1", pinned)
	w.Put(vmiWith, "paused", "", `status: {conditions: [{type: Paused, status: "True"}]}`)

	pod := w.start(w.preDrain()...)
	assert.Equal(t, "paused", pod.Blocker("VMPaused").Object.Name)
	assert.Len(t, w.Report().Waiting, 1)
	assert.Empty(t, w.kubeVirt.Granted())

	w.Put(vmiWith, "paused", "", "status: {conditions: []}")
	pod.Succeeds()
	assert.Equal(t, []string{"stop awake", "stop paused"}, w.kubeVirt.Granted())
}

func TestAPauseHoldsANodeUntilItsVMsBeginToLeave(t *testing.T) {
	w := newWorld(t, 2)
	w.consent()
	w.RunVM("pinned", "node-1", pinned)
	w.RunVM("web", "node-1", "")
	pause := func(nodes string) {
		w.Put(planWith, w.PlanName, "", "spec: {nodeUpgradeOption: {pauseNodes: ["+nodes+"]}}")
	}

	pause("node-1")
	pod := w.start(w.preDrain()...)
	pod.Logs("the plan pauses it")
	assert.Empty(t, w.kubeVirt.Granted())
	assert.Empty(t, w.migrations())

	pause("")
	w.awaitMigrations(pod, "web")
	pause("node-1")
	w.move("web", "node-2")
	pod.Succeeds()
}

func TestAnAbortComesBetweenTwoStops(t *testing.T) {
	w := newWorld(t, 2)
	w.consent()
	w.RunVM("a", "node-1", pinned)
	w.RunVM("b", "node-1", pinned)
	w.kubeVirt.Refuse = func(string) int {
		assert.NoError(t, w.TryPut(planWith, w.PlanName, `annotations: {management.harvesterhci.io/abort: "true"}`, ""))
		return 0
	}
	w.start(w.preDrain()...).Logs("the plan has been called off")
	assert.Equal(t, []string{"stop a"}, w.kubeVirt.Granted())
	assert.Equal(t, []string{"default/a"}, w.Record().StoppedVMs["node-1"])
}

func TestAWitnessHasNothingToEvacuate(t *testing.T) {
	w := newWorld(t, 3)
	w.Put(nodeWith, "node-1", `labels: {node-role.harvesterhci.io/witness: "true"}`, "")
	w.volume("null", "RW", "WO")
	w.start(w.preDrain()...).Succeeds()
	assert.False(t, w.draining())
}

// volume puts an attached volume with a replica in the given mode on each node. "null" means none.
func (w *world) volume(modes ...string) {
	const object = "{apiVersion: longhorn.io/v1beta2, kind: %s, metadata: {name: %s, namespace: longhorn-system, labels: {%s}}, %s}"
	var modeMap []string
	for i, mode := range modes {
		if name := fmt.Sprint("node-", i+1); mode != "null" {
			w.Put(object, "Replica", name, "longhornvolume: data, longhornnode: "+name, "spec: {volumeName: data, nodeID: "+name+"}")
			modeMap = append(modeMap, name+": "+mode)
		}
	}
	w.Put(object, "Volume", "data", "longhornvolume: data", "spec: {numberOfReplicas: 3}, status: {state: attached}")
	w.Put(object, "Engine", "data-e", "longhornvolume: data", "spec: {volumeName: data}, status: {currentState: running, replicaModeMap: {"+strings.Join(modeMap, ", ")+"}}")
}

func TestReplicasAreCheckedFirstAndLast(t *testing.T) {
	w := newWorld(t, 3)
	w.consent()
	w.RunVM("pinned", "node-1", pinned)
	w.RunVM("web", "node-1", "")
	w.volume("RW", "RW", "WO")
	pod := w.start(w.preDrain()...)
	pod.Logs("would keep 1 of its 3 replicas")
	assert.Empty(t, w.kubeVirt.Granted())
	assert.False(t, w.draining())

	w.volume("RW", "RW", "RW")
	w.awaitMigrations(pod, "web")
	w.volume("RW", "ERR", "ERR")
	w.move("web", "node-2")
	pod.Logs("would keep 0 of its 3 replicas")

	w.Put(planWith, w.PlanName, "annotations: {management.harvesterhci.io/waive-volumes: data}", "")
	pod.Succeeds()
}

func TestAVolumeWithoutItsLabelStillHoldsTheNode(t *testing.T) {
	w := newWorld(t, 3)
	w.volume("RW", "RW", "WO")
	w.Put("{apiVersion: longhorn.io/v1beta2, kind: Volume, metadata: {name: data, namespace: longhorn-system, labels: null}}")
	w.start(w.preDrain()...).Logs("would keep 1 of its 3 replicas")
}

func TestNothingIsReadOfVolumesAndVMsThatAreElsewhere(t *testing.T) {
	w := newWorld(t, 3)
	w.volume("RW", "RW", "WO")
	w.RunVM("web", "node-1", `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
  {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}`)
	collections := []string{"volumes", "engines", "replicas", "pods", foreign.VMIs.Resource, foreign.Migrations.Resource}
	pod := w.Start(steptest.PodSpec{Node: "node-1", Intercept: func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if query := request.URL.Query(); request.Method == http.MethodGet && slices.Contains(collections, path.Base(request.URL.Path)) {
			assert.NotEmpty(t, query.Get("labelSelector")+query.Get("fieldSelector"), "%s", request.URL)
			assert.True(t, query.Has("watch") || !query.Has("resourceVersion"), "%s may be stale", request.URL)
		}
		return next.RoundTrip(request)
	}}, w.preDrain()...)
	pod.Logs("would keep 1 of its 3 replicas")
	w.volume("RW", "RW", "RW")
	w.awaitMigrations(pod, "web")
	w.move("web", "node-2")
	pod.Succeeds()
}

func TestReplicasOnAnotherBusyNodeDoNotCount(t *testing.T) {
	w := newWorld(t, 3)
	w.volume("RW", "RW", "RW")
	setState := func(state v1beta1.NodeState) {
		w.UpdateRecord(func(r *record.Record) { r.SetNode("node-2", record.Node{State: state}) })
	}
	setState(v1beta1.NodeWaitingReboot)
	pod := w.start(evacuate.LastCheck(w.transition))
	pod.Logs("Waiting for Volume longhorn-system/data")
	setState(v1beta1.NodePostDrained)
	pod.Succeeds()
}

func TestALateVMsPodMustEndBeforeTheReboot(t *testing.T) {
	w := newWorld(t, 1)
	w.UpdateRecord(func(r *record.Record) { r.OneVMHost = true })
	w.RunVM("late", "node-1", "")
	w.launcher("virt-launcher-late", "late", "node-1", "")

	pod := w.start(evacuate.StopLateVMs(w.transition))
	pod.Logs("the pod of VM late has yet to end")
	assert.Equal(t, []string{"stop late"}, w.kubeVirt.Granted())
	w.Put("{apiVersion: v1, kind: Pod, metadata: {name: virt-launcher-late, namespace: default}, status: {phase: Succeeded}}")
	pod.Succeeds()
}
