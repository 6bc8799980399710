package restorevm_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/restorevm"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step/steptest"
)

func TestMain(m *testing.M) { steptest.Main(m) }

// stopped gives a cluster with the stopped VMs a, b and c, and a pod spec for node-1.
func stopped(t *testing.T) (*steptest.Cluster, *steptest.KubeVirt, steptest.PodSpec) {
	cluster := steptest.New(t)
	for _, name := range []string{"a", "b", "c"} {
		cluster.Put(`{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: %s, namespace: default},
  spec: {runStrategy: Halted, template: {spec: {domain: {devices: {}}}}}}`, name)
	}
	kubeVirt := cluster.KubeVirt()
	return cluster, kubeVirt, steptest.PodSpec{Node: "node-1", Intercept: kubeVirt.Intercept}
}

func list(cluster *steptest.Cluster, names ...string) {
	cluster.UpdateRecord(func(r *record.Record) {
		for _, name := range names {
			r.AddStoppedVM("node-1", "default/"+name, record.Stop{Instance: "stopped", RunStrategy: "Always"})
		}
	})
}

func TestKilledAtAnyPointItStartsEachVMOnce(t *testing.T) {
	for writes := 1; writes <= 3; writes++ {
		t.Run(fmt.Sprint(writes), func(t *testing.T) {
			cluster, kubeVirt, spec := stopped(t)
			list(cluster, "a", "b")
			killed := spec
			killed.KillAfter = writes
			_ = cluster.Start(killed, restorevm.Steps()...).Result()

			cluster.Start(spec, restorevm.Steps()...).Succeeds()
			assert.ElementsMatch(t, []string{"start a", "start b"}, kubeVirt.Granted())
			assert.Equal(t, []string{
				"Normal RestoreVMCompleted restore-vm: Restored 2 VMs for node node-1 during upgrade hvst, success: 2, failed: 0",
			}, cluster.Events())
		})
	}
}

func TestItOutlastsKubeVirtAndReportsARefusal(t *testing.T) {
	cluster, kubeVirt, spec := stopped(t)
	list(cluster, "a", "b", "c", "gone")
	once := map[string]int{
		"healthz": http.StatusServiceUnavailable, "start a": http.StatusInternalServerError, "start b": http.StatusBadRequest, "start c": http.StatusConflict,
	}
	kubeVirt.Refuse = func(request string) int {
		defer delete(once, request)
		return once[request]
	}
	cluster.Start(spec, restorevm.Steps()...).Succeeds()

	assert.ElementsMatch(t, []string{"start a", "start b", "start c"}, kubeVirt.Granted())
	events := fmt.Sprint(cluster.Events())
	assert.Contains(t, events, "Restored 4 VMs for node node-1 during upgrade hvst, success: 3, failed: 1")
	assert.Contains(t, events, "Warning RestoreVMFailed restore-vm: Failed to restore VM default/b for node node-1 during upgrade hvst: ")
}

func TestItLeavesAloneWhatOwnersHaveTouched(t *testing.T) {
	cluster, kubeVirt, spec := stopped(t)
	list(cluster, "a")
	cluster.UpdateRecord(func(r *record.Record) {
		r.AddStoppedVM("node-1", "default/b", record.Stop{VM: "an earlier VM of that name"})
		r.AddStoppedVM("node-1", "default/c", record.Stop{RunStrategy: "RerunOnFailure"})
	})
	cluster.HandOver("second")
	cluster.Start(spec, restorevm.Steps()...).Succeeds()
	assert.Equal(t, []string{"start a"}, kubeVirt.Granted())
}

func TestItWaitsWhileTheNodeIsInMidTurn(t *testing.T) {
	cluster, kubeVirt, spec := stopped(t)
	list(cluster, "a")
	turn := record.Node{State: v1beta1.NodePreDraining}
	cluster.UpdateRecord(func(r *record.Record) { r.SetNode("node-1", turn) })
	pod := cluster.Start(spec, restorevm.Steps()...)
	pod.Logs("its node's turn is not over")
	assert.Empty(t, kubeVirt.Granted())

	turn.Interrupted = true
	cluster.UpdateRecord(func(r *record.Record) { r.SetNode("node-1", turn) })
	pod.Succeeds()
	assert.Equal(t, []string{"start a"}, kubeVirt.Granted())
}

func TestWithTheRecordGoneNoVMIsStarted(t *testing.T) {
	cluster, kubeVirt, spec := stopped(t)
	cluster.Put("{apiVersion: v1, kind: ConfigMap, metadata: {name: hvst-restore-vm, namespace: harvester-system}, data: {node-1: %q, node-2: default/c}}",
		"default/b, ,nonsense,a/b/c,default/a,default/b")
	steptest.Delete(cluster, kube.ConfigMaps, contract.HarvesterNamespace, record.Name)
	cluster.Start(spec, restorevm.Steps()...).Succeeds()
	assert.Empty(t, kubeVirt.Granted())
}

const vmWith = "{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: %s, namespace: default, %s}, %s}"

func TestAVMThatWasStillUpIsStartedOnceItHasBeenStopped(t *testing.T) {
	cluster, kubeVirt, spec := stopped(t)
	cluster.RunVM("up", "node-1", "")
	list(cluster, "a")
	cluster.UpdateRecord(func(r *record.Record) {
		r.AddStoppedVM("node-1", "default/up", record.Stop{Instance: steptest.Get(cluster, foreign.VMIs, "default", "up").UID})
	})
	var refusing atomic.Bool
	refusing.Store(true)
	kubeVirt.Refuse = func(request string) int {
		if request == "start a" && refusing.Load() {
			return http.StatusBadRequest
		}
		return 0
	}
	pod := cluster.Start(spec, restorevm.Steps()...)
	pod.Logs("Waiting for VirtualMachine default/a")

	cluster.Put(vmWith, "up", "", "spec: {runStrategy: Halted}")
	steptest.Delete(cluster, foreign.VMIs, "default", "up")
	refusing.Store(false)
	pod.Succeeds()
	assert.ElementsMatch(t, []string{"start a", "start up"}, kubeVirt.Granted())
}

func TestAVMThatHarvesterHaltedForItsQuotaIsTriedAgain(t *testing.T) {
	cluster, kubeVirt, spec := stopped(t)
	cluster.Put(vmWith, "a", "annotations: {harvesterhci.io/insufficient-resource-quota: full}", "")
	cluster.UpdateRecord(func(r *record.Record) {
		r.AddStoppedVM("node-1", "default/a", record.Stop{RunStrategy: "RerunOnFailure"})
	})
	cluster.Start(spec, restorevm.Steps()...).Succeeds()
	assert.Equal(t, []string{"start a"}, kubeVirt.Granted())
}

func TestItWaitsForTheManagersNoteOnlyWhileThePlanIsUnfinished(t *testing.T) {
	cluster, kubeVirt, spec := stopped(t)
	const condition = "status: {conditions: [{type: %s, status: 'False', reason: %s, message: '', lastTransitionTime: '2027-01-01T12:00:00Z'}]}"
	cluster.Put(vmWith, "a", "", fmt.Sprintf(condition, "Ready", "VMINotExists"))
	list(cluster, "a")
	pod := cluster.Start(spec, restorevm.Steps()...)
	pod.Logs("the manager has yet to note")
	assert.Empty(t, kubeVirt.Granted())

	cluster.Put("{apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, metadata: {name: hvst}, "+condition+"}", "Available", "Executed")
	pod.Succeeds()
	assert.Equal(t, []string{"start a"}, kubeVirt.Granted())
}
