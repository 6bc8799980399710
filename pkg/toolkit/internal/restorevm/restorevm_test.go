package restorevm_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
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

const list = "{apiVersion: v1, kind: ConfigMap, metadata: {name: hvst-restore-vm, namespace: harvester-system}, data: {node-1: %q, node-2: default/c}}"

func TestKilledAtAnyPointItStartsEachVMOnce(t *testing.T) {
	for writes := 1; writes <= 3; writes++ {
		t.Run(fmt.Sprint(writes), func(t *testing.T) {
			cluster, kubeVirt, spec := stopped(t)
			cluster.Put(list, "default/b, ,nonsense,a/b/c,default/a,default/b")
			steptest.Delete(cluster, kube.ConfigMaps, contract.HarvesterNamespace, record.Name)

			killed := spec
			killed.KillAfter = writes
			_ = cluster.Start(killed, restorevm.Steps()...).Result()
			assert.Len(t, kubeVirt.Granted(), min(writes, 2))
			cluster.Start(spec, restorevm.Steps()...).Succeeds()

			assert.Equal(t, []string{"start a", "start b"}, kubeVirt.Granted())
			assert.Equal(t, []string{
				"Normal RestoreVMCompleted restore-vm: Restored 2 VMs for node node-1 during upgrade hvst, success: 2, failed: 0",
			}, cluster.Events())
		})
	}
}

func TestItOutlastsKubeVirtAndReportsWhatWillNotStart(t *testing.T) {
	cluster, kubeVirt, spec := stopped(t)
	cluster.Put(list, "default/a,default/b,default/c,default/d,default/gone")
	// A stop leaves this strategy as it is.
	cluster.Put(`{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: d, namespace: default},
  spec: {runStrategy: RerunOnFailure, template: {spec: {domain: {devices: {}}}}}}`)
	once := map[string]int{
		"healthz": http.StatusServiceUnavailable, "start a": http.StatusInternalServerError,
		"start b": http.StatusBadRequest, "start c": http.StatusConflict, "start d": http.StatusConflict,
	}
	kubeVirt.Refuse = func(request string) int {
		defer delete(once, request)
		return once[request]
	}
	cluster.Start(spec, restorevm.Steps()...).Succeeds()

	assert.Equal(t, []string{"start a", "start c", "start d"}, kubeVirt.Granted())
	events := fmt.Sprint(cluster.Events())
	assert.Contains(t, events, "Restored 5 VMs for node node-1 during upgrade hvst, success: 3, failed: 2")
	for _, name := range []string{"b", "gone"} {
		assert.Contains(t, events, "Warning RestoreVMFailed restore-vm: Failed to restore VM default/"+name+" for node node-1 during upgrade hvst: ")
	}
}

func TestALaterPlanStartsWhatAnEarlierOneStopped(t *testing.T) {
	cluster, kubeVirt, spec := stopped(t)
	cluster.UpdateRecord(func(r *record.Record) { r.AddStoppedVMs("node-1", "default/a") })
	cluster.HandOver("second")
	cluster.Start(spec, restorevm.Steps()...).Succeeds()
	assert.Equal(t, []string{"start a"}, kubeVirt.Granted())
}

func TestAMissingListIsAWarning(t *testing.T) {
	cluster, kubeVirt, spec := stopped(t)
	cluster.Start(spec, restorevm.Steps()...).Succeeds()
	assert.Empty(t, kubeVirt.Granted())
	assert.Equal(t, []string{"Warning RestoreVMFailed restore-vm: ConfigMap not found"}, cluster.Events())
}
