package evacuate_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step/steptest"
)

// newUpgradedWorld has VMs of 1Gi on node-1, much room on node-2, and after that upgraded nodes with the given memory.
func newUpgradedWorld(t *testing.T, vms []string, upgraded map[string]string) *world {
	w := newWorld(t, 2+len(upgraded))
	w.Put(nodeWith, "node-2", "", "status: {allocatable: {memory: 64Gi}}")
	for node, memory := range upgraded {
		w.Put(nodeWith, node, "", "status: {allocatable: {memory: "+memory+"}}")
		w.UpdateRecord(func(r *record.Record) { r.SetNode(node, record.Node{State: v1beta1.NodePostDrained}) })
	}
	for _, vm := range vms {
		w.RunVM(vm, "node-1", "")
		w.launcher(vm, vm, "node-1", "")
	}
	return w
}

// awaitNext waits for the migration that takes the place of another.
func (w *world) awaitNext(pod *steptest.Pod, last *foreign.Migration) (next *foreign.Migration) {
	pod.Until("another migration", func() bool {
		next = w.awaitMigrations(pod, last.VMIName())[last.VMIName()]
		return next.UID != last.UID
	})
	return next
}

func TestVMsGoToUpgradedNodesWhileThoseHaveRoom(t *testing.T) {
	w := newUpgradedWorld(t, []string{"a", "b"}, map[string]string{"node-3": "2560Mi", "node-4": "64Gi"})
	w.Put(nodeWith, "node-3", "labels: {kubernetes.io/hostname: third}", "")
	w.Put(nodeWith, "node-4", "", "spec: {unschedulable: true}")
	w.RunVM("there", "node-3", "")
	w.launcher("there", "there", "node-3", "")
	migrations := w.awaitMigrations(w.start(w.preDrain()...), "a", "b")
	assert.Equal(t, map[string]string{"kubernetes.io/hostname": "third"}, migrations["a"].Spec.AddedNodeSelector)
	assert.Empty(t, migrations["b"].Spec.AddedNodeSelector, "the room was promised to the first")
}

func TestAVMsOwnRulesComeBeforeAnUpgradedNode(t *testing.T) {
	w := newUpgradedWorld(t, []string{"choosy", "spread"}, map[string]string{"node-3": "64Gi"})
	w.Put(nodeWith, "node-2", "labels: {zone: a}", "")
	w.RunVM("choosy", "node-1", "nodeSelector: {zone: a}")
	w.RunVM("spread", "node-1", `affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
  {weight: 1, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}}]}}`)
	for vm, m := range w.awaitMigrations(w.start(w.preDrain()...), "choosy", "spread") {
		assert.Empty(t, m.Aim(), vm)
	}
}

func TestAChosenNodeThatTheSchedulerRefusesIsGivenUp(t *testing.T) {
	w := newUpgradedWorld(t, []string{"web"}, map[string]string{"node-3": "8Gi", "node-4": "7Gi", "node-5": "6Gi"})
	pod := w.start(w.preDrain()...)
	m := w.awaitMigrations(pod, "web")["web"]
	// With hot-plugged volumes it stays Pending, and KubeVirt never ends it.
	for _, try := range [][2]string{{"node-3", "Scheduling"}, {"node-4", "Pending"}} {
		assert.Equal(t, try[0], m.Aim())
		w.launcher("target-"+try[0], "web", "", m.UID)
		w.progress(m, "phase: "+try[1])
		m = w.awaitNext(pod, m)
	}
	assert.Empty(t, m.Aim())

	w.launcher("target", "web", "", m.UID)
	w.progress(m, "phase: Scheduling")
	pod.Logs("migration " + m.Name + " is Scheduling; the scheduler says")
	assert.True(t, steptest.Exists(w.Cluster, foreign.Migrations, "default", m.Name))
}

func TestAFailureOnAChosenNodeStopsNoVM(t *testing.T) {
	w := newUpgradedWorld(t, []string{"wide"}, map[string]string{"node-3": "8Gi"})
	w.consent()
	pod := w.start(w.preDrain()...)
	m := w.awaitMigrations(pod, "wide")["wide"]
	assert.Equal(t, "node-3", m.Aim())
	w.progress(m, `phase: Failed, migrationState: {sourceNode: node-1, failureReason: "guest CPU doesn't match specification"}`)
	assert.Empty(t, w.awaitNext(pod, m).Aim())
	assert.Empty(t, w.kubeVirt.Granted())
}

func TestAKubeVirtWithoutTheFieldStillMigrates(t *testing.T) {
	for _, treatment := range []string{"pruned", "refused"} {
		t.Run(treatment, func(t *testing.T) {
			w := newUpgradedWorld(t, []string{"web"}, map[string]string{"node-3": "8Gi"})
			field := []byte(`,"addedNodeSelector":{"kubernetes.io/hostname":"node-3"}`)
			pod := w.Start(steptest.PodSpec{Node: "node-1", Intercept: func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
				if request.Method != http.MethodPost {
					return next.RoundTrip(request)
				}
				body, err := io.ReadAll(request.Body)
				if treatment == "refused" && bytes.Contains(body, field) {
					reply := httptest.NewRecorder()
					http.Error(reply, "unknown field", http.StatusBadRequest)
					return reply.Result(), err
				}
				body = bytes.ReplaceAll(body, field, nil)
				request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
				return next.RoundTrip(request)
			}}, w.preDrain()...)
			assert.Empty(t, w.awaitMigrations(pod, "web")["web"].Aim())
			w.move("web", "node-2")
			pod.Succeeds()
			assert.Contains(t, pod.Log(), "to node-3, which is upgraded")
			assert.NotContains(t, pod.Log(), "its migration is refused")
			assert.Len(t, w.migrations(), 1)
		})
	}
}
