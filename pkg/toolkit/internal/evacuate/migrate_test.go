package evacuate_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/evacuate"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step/steptest"
)

func (w *world) migrations() []*foreign.Migration {
	all, err := foreign.Migrations.In(w.Client, "default").List(w.t.Context(), metav1.ListOptions{})
	require.NoError(w.t, err)
	return all
}

// awaitMigrations waits until exactly these VMs have one unfinished migration each, and gives those by VM.
func (w *world) awaitMigrations(pod *steptest.Pod, vms ...string) map[string]*foreign.Migration {
	w.t.Helper()
	byVM := map[string]*foreign.Migration{}
	pod.Until("migrations of "+strings.Join(vms, ", "), func() bool {
		var found []string
		for _, m := range slices.DeleteFunc(w.migrations(), (*foreign.Migration).Finished) {
			found, byVM[m.VMIName()] = append(found, m.VMIName()), m
		}
		slices.Sort(found)
		return slices.Equal(found, vms)
	})
	return byVM
}

func (w *world) progress(m *foreign.Migration, status string) {
	w.Put(migration, m.Name, m.VMIName(), status)
}

// launcher puts a pod of a VM. An empty node leaves it unschedulable.
func (w *world) launcher(name, vm, node string, migration types.UID) {
	status := ""
	if node == "" {
		status = `conditions: [{type: PodScheduled, status: "False", message: 1 Insufficient memory}]`
	}
	w.Put(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: default, labels: {kubevirt.io: virt-launcher, kubevirt.io/migrationJobUID: %q},
  ownerReferences: [{apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, name: %s, uid: %q}]},
  spec: {nodeName: %q, containers: [{name: compute, image: launcher, resources: {requests: {memory: 1Gi}}}]}, status: {%s}}`,
		name, migration, vm, steptest.Get(w.Cluster, foreign.VMIs, "default", vm).UID, node, status)
}

func (w *world) warn(object types.UID, reason, message string) {
	w.Put(`{apiVersion: v1, kind: Event, metadata: {name: e%s, namespace: default}, type: Warning, reason: %s, message: %q,
  lastTimestamp: "2100-01-01T00:00:00Z", involvedObject: {namespace: default, uid: %[1]q}}`, object, reason, message)
}

func TestVMsMigrateTwoAtATimeAndARerunAdoptsTheMigrations(t *testing.T) {
	w := newWorld(t, 2)
	for _, vm := range []string{"a", "b", "c", "d"} {
		w.RunVM(vm, "node-1", "")
	}
	w.Put(migration, "by-its-owner", "d", "phase: Running")
	first := w.start(w.preDrain()...)
	first.Logs("default/c: the VM waits for its turn")
	ours := w.awaitMigrations(first, "a", "d")["a"]
	assert.Empty(t, ours.OwnerReferences)
	first.Kill()

	pod := w.start(w.preDrain()...)
	pod.Logs("default/c: the VM waits for its turn")
	assert.Len(t, w.migrations(), 2)
	for _, turn := range [][]string{{"a", "d"}, {"b", "c"}} {
		for vm, m := range w.awaitMigrations(pod, turn...) {
			if slices.Contains(turn, vm) {
				w.move(vm, "node-2")
				w.progress(m, "phase: Succeeded")
			}
		}
	}
	pod.Succeeds()
	assert.Len(t, w.migrations(), 4)
	assert.Empty(t, w.node().Spec.Taints)
	assert.ElementsMatch(t, []string{"default/a", "default/b", "default/c"}, w.reportedMigrations(), "the first pod's too, and not the owner's")
}

func (w *world) reportedMigrations() (lines []string) {
	for _, m := range w.Report().Evacuation.Migrations {
		lines = append(lines, m.VM+map[bool]string{true: " failed"}[m.Failed])
	}
	return lines
}

func TestTheReportListsEachTryEvenBeforeKubeVirtHasEndedIt(t *testing.T) {
	w := newWorld(t, 2)
	w.RunVM("a", "node-1", "")
	pod := w.start(w.preDrain()...)
	w.progress(w.awaitMigrations(pod, "a")["a"], `phase: Failed, migrationState: {targetNode: node-3, endTimestamp: "2100-01-01T00:00:00Z"}`)
	w.awaitMigrations(pod, "a")
	w.move("a", "node-2")
	pod.Succeeds()
	require.Equal(t, []string{"default/a", "default/a failed"}, w.reportedMigrations())
	tries := w.Report().Evacuation.Migrations
	assert.Equal(t, []any{"node-2", "node-3", 2100}, []any{tries[0].To, tries[1].To, tries[1].Ended.UTC().Year()})
}

func TestAMigrationThatFailsOrIsAbortedIsTriedAgainAndStopsNothing(t *testing.T) {
	w := newWorld(t, 2)
	w.consent()
	w.RunVM("aborted", "node-1", "")
	w.RunVM("failed", "node-1", "")
	pod := w.start(w.preDrain()...)
	first := w.awaitMigrations(pod, "aborted", "failed")
	w.warn(first["failed"].UID, "FailedMigration", "no space left")
	w.progress(first["failed"], "phase: Failed")
	steptest.Delete(w.Cluster, foreign.Migrations, "default", first["aborted"].Name)
	pod.Logs("failed (no space left)")

	for vm, m := range w.awaitMigrations(pod, "aborted", "failed") {
		assert.NotEqual(t, first[vm].UID, m.UID)
	}
	assert.Empty(t, w.kubeVirt.Granted())
}

func TestAGuestCPUMismatchIsALastingCause(t *testing.T) {
	w := newWorld(t, 2)
	w.RunVM("wide", "node-1", "")
	pod := w.start(w.preDrain()...)
	w.progress(w.awaitMigrations(pod, "wide")["wide"],
		`phase: Failed, migrationState: {sourceNode: node-1, failureReason: "guest CPU doesn't match specification: extra features: ht"}`)
	assert.Contains(t, pod.Blocker("VMNotMigratable").Message, "extra features: ht")
	assert.Empty(t, w.kubeVirt.Granted())

	w.consent()
	pod.Succeeds()
	assert.Equal(t, []string{"stop wide"}, w.kubeVirt.Granted())
	assert.Len(t, w.migrations(), 1)
}

func TestAQuotaThatRefusesAMigrationIsNamed(t *testing.T) {
	w := newWorld(t, 2)
	w.Put(nodeWith, "node-2", "", "status: {allocatable: {memory: 8Gi}}")
	for _, vm := range []string{"a", "b", "c"} {
		w.RunVM(vm, "node-1", "")
		w.launcher(vm, vm, "node-1", "")
	}
	w.warn(steptest.Get(w.Cluster, foreign.VMIs, "default", "a").UID, "FailedCreate", "exceeded quota: scoped")
	pod := w.start(w.preDrain()...)
	for _, m := range w.awaitMigrations(pod, "a", "b") {
		w.progress(m, `phase: Pending, conditions: [{type: migrationRejectedByResourceQuota, status: "True"}]`)
	}
	pod.Logs("KubeVirt says: exceeded quota: scoped")

	w.Put(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: budget, namespace: default},
  spec: {hard: {requests.memory: 3Gi}}, status: {hard: {requests.memory: 3Gi}, used: {requests.memory: 3Gi}}}`)
	pod.Until("the quota's name", func() bool {
		return strings.Contains(pod.Blocker("VMCannotMove").Message, "ResourceQuota default/budget")
	})
	assert.Contains(t, pod.Blocker("VMCannotMove").Remedy, `kubectl patch resourcequota budget -n default --type merge -p '{"spec":{"hard":{"requests.memory":"4Gi"}}}'`)
	assert.Len(t, w.migrations(), 2, "no more pile up")
}

func TestNoMigrationKeepsRanchersQuotaFromBeingRaised(t *testing.T) {
	const quota = `{apiVersion: v1, kind: ResourceQuota, metadata: {name: project, namespace: default, labels: {resourcequota.management.cattle.io/default-resource-quota: "true"}},
  spec: {hard: {requests.memory: %[1]s}}, status: {hard: {requests.memory: %[1]s}, used: {requests.memory: 1Gi}}}`
	w := newWorld(t, 2)
	w.Put(nodeWith, "node-2", "", "status: {allocatable: {memory: 8Gi}}")
	w.RunVM("web", "node-1", "")
	w.launcher("web", "web", "node-1", "")
	w.Put(quota, "1Gi")
	pod := w.start(w.preDrain()...)
	assert.Contains(t, pod.Blocker("VMCannotMove").Remedy, "raise the quota of namespace default to requests.memory:2Gi in Rancher")
	assert.Empty(t, w.migrations())

	w.Put(migration, "by-hand", "web", `phase: Pending, conditions: [{type: migrationRejectedByResourceQuota, status: "True"}]`)
	pod.Until("the advice to end the migration", func() bool {
		return strings.Contains(pod.Blocker("VMCannotMove").Remedy, "kubectl delete vmim -n default by-hand; then raise")
	})
	w.Put(quota, "2Gi")
	steptest.Delete(w.Cluster, foreign.Migrations, "default", "by-hand")
	w.awaitMigrations(pod, "web")
}

func TestTheSchedulerHasTheLastWordOnPassingCauses(t *testing.T) {
	w := newWorld(t, 2)
	w.consent()
	w.Put(nodeWith, "node-2", "", "spec: {unschedulable: true}")
	w.RunVM("big", "node-1", "")
	pod := w.start(w.preDrain()...)
	m := w.awaitMigrations(pod, "big")["big"]
	w.launcher("target", "big", "", m.UID)
	// One with hot-plugged volumes gets no further than Pending.
	for _, phase := range []string{"Pending", "Scheduling"} {
		w.progress(m, "phase: "+phase)
		pod.Logs("no node can take it now (cordoned: node-2); migration " + m.Name + " is " + phase + "; the scheduler says of its target pod: 1 Insufficient memory")
	}
	w.progress(m, "phase: Failed")
	pod.Logs("the scheduler said of its target pod: 1 Insufficient memory")
	assert.Empty(t, w.kubeVirt.Granted())
	assert.Empty(t, w.Record().StoppedVMs)
}

func TestARefusedMigrationIsNamedAndTriedAgain(t *testing.T) {
	w := newWorld(t, 2)
	w.RunVM("web", "node-1", "")
	var admit atomic.Bool
	pod := w.Start(steptest.PodSpec{Node: "node-1", Intercept: func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method != http.MethodPost || !strings.HasSuffix(request.URL.Path, foreign.Migrations.Resource) || admit.Load() {
			return next.RoundTrip(request)
		}
		reply := httptest.NewRecorder()
		http.Error(reply, "a webhook says no", http.StatusForbidden)
		return reply.Result(), nil
	}}, w.preDrain()...)
	pod.Logs("its migration is refused: a webhook says no")
	admit.Store(true)
	w.awaitMigrations(pod, "web")
}

func TestAVMThatHasJustLeftIsNotMovedAgain(t *testing.T) {
	w := newWorld(t, 2)
	w.RunVM("web", "node-1", "")
	leave := sync.OnceValue(func() error {
		return w.TryPut(vmiWith, "web", "labels: {kubevirt.io/nodeName: node-2}", "status: {nodeName: node-2}")
	})
	w.Start(steptest.PodSpec{Node: "node-1", Intercept: func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(request.URL.Path, "/virtualmachineinstances/web") {
			assert.NoError(t, leave())
		}
		return next.RoundTrip(request)
	}}, w.preDrain()...).Succeeds()
	assert.Empty(t, w.migrations())
}

func TestAVMOnItsWayInMustLeaveAgain(t *testing.T) {
	w := newWorld(t, 2)
	w.RunVM("starting", "node-2", "")
	w.Put(vmiWith, "starting", "labels: {kubevirt.io/nodeName: null}", "status: {phase: Scheduling, nodeName: null}")
	w.launcher("starting", "starting", "node-1", "")
	w.RunVM("web", "node-2", "")
	w.Put(migration, "by-hand", "web", "phase: Running")
	w.launcher("web", "web", "node-1", steptest.Get(w.Cluster, foreign.Migrations, "default", "by-hand").UID)
	pod := w.start(w.preDrain()...)
	pod.Logs("VM web is migrating to this node")
	pod.Logs("VM starting is starting on this node")

	steptest.Delete(w.Cluster, foreign.VMIs, "default", "starting")
	w.move("web", "node-1")
	w.Put(migration, "by-hand", "web", "phase: Succeeded")
	w.awaitMigrations(pod, "web")
	w.move("web", "node-2")
	// Both pods are still there, and run nothing.
	pod.Succeeds()
}

func TestTheLastCheckMovesAVMThatCameLate(t *testing.T) {
	w := newWorld(t, 2)
	w.RunVM("late", "node-1", "")
	pod := w.start(evacuate.LastCheck(w.transition))
	w.awaitMigrations(pod, "late")
	w.move("late", "node-2")
	pod.Succeeds()
}

func TestNoDisruptionBudgetIsAwaited(t *testing.T) {
	w := newWorld(t, 2)
	w.Put(migration, "kubevirt-evacuation-old", "web", "phase: Succeeded, migrationState: {sourceNode: node-1}")
	w.Put(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: kubevirt-migration-pdb-kubevirt-evacuation-old, namespace: default}}`)
	w.start(w.preDrain()...).Succeeds()
}
