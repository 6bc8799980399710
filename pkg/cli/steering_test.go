package cli

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

func (b bench) pausedNodes(plan string) []string {
	return b.get(plan).Spec.NodeUpgradeOption.PauseNodes
}

func testSteeringFlags(b bench) {
	b.start("one", "--prepare-only", "--soak", "90m", "--skip-health-gate", "--pause", "ALL", "--window", "mon – Fri, Sun 22:00-04:00")
	plan := b.get("one")
	spec, err := json.Marshal(plan.Spec)
	require.NoError(b, err)
	assert.JSONEq(b, `{"version": "v1.8.0", "prepareOnly": true, "nodeUpgradeOption": {"pauseNodes": ["node-1", "node-2", "node-3"],
		"soak": "1h30m0s", "window": {"days": ["mon-Fri", "Sun"], "start": "22:00", "end": "04:00"}}}`, string(spec))
	assert.True(b, options.SkipHealthGate.On(plan))
	b.expect(0, "pauses no node", "resume all")
	b.expect(0, "pauses node-1, node-2, node-3.", "pause all")

	require.NoError(b, controlplane.Apply(b.Context(), b.plane.Config(), []byte(`{apiVersion: v1, kind: Node, metadata: {name: all, labels: {kubernetes.io/hostname: all}}}`)))
	defer func() { require.NoError(b, kube.Nodes.In(b.client, "").Delete(b.Context(), "all", "")) }()
	b.start("only", "--pause", "node/all")
	assert.Equal(b, []string{"all"}, b.pausedNodes("only"))
	b.start("every", "--pause", "all")
	assert.Len(b, b.pausedNodes("every"), 4)
	b.expect(0, "pauses node-1, node-2, node-3.", "resume all --plan every")
}

func testWholePlan(b bench) {
	closed := time.Now().UTC().Add(48*time.Hour).Format("Mon") + " 10:00-11:00"
	b.start("one", "--prepare-only", "--pause", "node-2", "--window", closed)
	b.expect(0, "Plan one is paused", "pause")
	assert.True(b, options.OrdersOf(b.get("one")).Paused)
	b.expect(0, "is resumed. What still holds it: - the plan only prepares", "resume")
	assert.True(b, b.get("one").Spec.PrepareOnly, "it was paused while it prepared")
	assert.Equal(b, "false", b.get("one").Annotations[options.Paused.Key])

	b.move("one", v1beta1.PhaseImagePreloaded)
	b.expect(0, "", "pause")
	b.expect(0, "What still holds it: - the plan is paused", "resume node-1")
	b.expect(0, "is resumed. What still holds it: - the plan only prepares", "resume")
	said := b.expect(0, "is approved", "resume")
	assert.Contains(b, said, "maintenance window")
	assert.Contains(b, said, "these nodes are paused: node-2\n    kubectl upgradeplan resume --next\n")
	plan := b.get("one")
	assert.False(b, plan.Spec.PrepareOnly || options.OrdersOf(plan).Paused)
	for _, entry := range plan.ManagedFields {
		assert.True(b, entry.Subresource == "status" || entry.Manager == fieldManager, entry.Manager)
	}
	b.expect(0, "awaits no approval", "resume")
	b.move("one", v1beta1.PhaseCleaningUp)
	b.expect(1, "too late", "pause")
	b.move("one", v1beta1.PhaseFailed)
	b.expect(1, "kubectl upgradeplan retry", "resume")
}

func TestLiftingAManifestsPauseWarns(t *testing.T) {
	// The order is the plugin's, and no manifest brings it back.
	for order, warns := range map[string]bool{"": true, "node-1": false} {
		plan := &v1beta1.UpgradePlan{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: "{}", contract.PausedNodesAnnotation: order}},
			Spec:       v1beta1.UpgradePlanSpec{NodeUpgradeOption: &v1beta1.NodeUpgradeOption{PauseNodes: []string{"node-1", "node-2"}}},
		}
		before := plan.DeepCopy()
		assert.Empty(t, pausesWarning(before, plan))
		options.SetPausedNodes(plan, sets.New("node-2"))
		assert.Equal(t, warns, pausesWarning(before, plan) != "", order)
	}
}

func testNext(b bench) {
	for _, node := range []string{"node-1", "node-2", "node-3"} {
		_, err := kube.Nodes.In(b.client, "").MergePatch(b.Context(), node, json.RawMessage(fmt.Sprintf(`{"metadata":{"labels":{%q:"true"}}}`, foreign.ManagedLabel)))
		require.NoError(b, err)
	}
	b.start("one", "--pause", "all")
	b.expect(0, "node-1 is next, and is now approved", "resume --next")
	b.expect(0, "node-1 is next, and is approved already", "resume --next")
	b.leaveHalfUpgraded("one")
	b.move("one", v1beta1.PhaseNodeUpgrading)
	b.editRecord(func(r *record.Record) { r.SetNode("node-1", record.Node{State: v1beta1.NodeWaitingReboot}) })
	b.expect(1, "still being upgraded: node-1", "resume --next")
	assert.Equal(b, []string{"node-2", "node-3"}, b.pausedNodes("one"))

	b.editRecord(func(r *record.Record) { r.SetNode("node-1", record.Node{State: v1beta1.NodePostDrained}) })
	b.expect(0, "node-2 is next, and is now approved", "resume --next")
	assert.Equal(b, []string{"node-3"}, b.pausedNodes("one"))
	b.expect(0, "", "resume node-3")
	b.expect(0, "need no approval, because they are not paused: node-3", "resume --next")
	b.move("one", v1beta1.PhaseNodeUpgraded)
	b.expect(1, "no node is left", "resume --next")
}

func TestTheNextNode(t *testing.T) {
	const asks = "asks"
	done, left := record.Node{State: v1beta1.NodePostDrained}, record.Node{State: v1beta1.NodePreDrained, Interrupted: true}
	for name, test := range map[string]struct {
		asked, outOfTurn, want string
		progress               map[string]record.Node
	}{
		"the bootstrap node is first":      {want: "init"},
		"then etcd":                        {want: "etcd", progress: map[string]record.Node{"init": done}},
		"workers go by Machine":            {want: "worker-b", progress: map[string]record.Node{"init": done, "etcd": done}},
		"Rancher's request decides":        {want: "worker-a", asked: "worker-a", progress: map[string]record.Node{"init": done, "etcd": done}},
		"but not one of an old rollout":    {want: "init", asked: "worker-a", outOfTurn: "worker-a"},
		"a finished node is asked again":   {want: "init", asked: "init", progress: map[string]record.Node{"init": done}},
		"an earlier plan left it mid-turn": {want: "worker-a", asked: "init", progress: map[string]record.Node{"worker-a": left}},
		"none is left":                     {progress: map[string]record.Node{"init": done, "etcd": done, "worker-a": done, "worker-b": done}},
	} {
		var nodes, secrets []*metav1.PartialObjectMetadata
		for i, node := range [][2]string{{"worker-a", "worker-role"}, {"worker-b", "worker-role"}, {"etcd", "etcd-role"}, {"init", "init-node"}} {
			machine := fmt.Sprint("custom-", []int{2, 1, 3, 4}[i])
			nodes = append(nodes, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: node[0], Annotations: map[string]string{foreign.MachineAnnotation: machine}}})
			secret := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{foreign.MachineNameLabel: machine, "rke.cattle.io/" + node[1]: "true"}}}
			if test.asked == node[0] {
				secret.Annotations = map[string]string{foreign.PreDrainAnnotation: asks}
			}
			secrets = append(secrets, secret)
		}
		plan := midway().plan
		plan.Status.Blockers = []v1beta1.Blocker{{Reason: reasons.DrainRequestOutOfTurn, Node: test.outOfTurn}}
		assert.Equal(t, test.want, append(nodesLeft(plan, &record.Record{Nodes: test.progress}, nodes, secrets), "")[0], name)
	}
}

func testSet(b bench) {
	b.start("one")
	b.expect(0, "Plan one has the new --soak, --window.", "set --soak 10m --window 22:00-04:00")
	assert.Equal(b, &v1beta1.NodeUpgradeOption{
		PauseNodes: []string{"node-3"}, Soak: &metav1.Duration{Duration: 10 * time.Minute}, Window: &v1beta1.MaintenanceWindow{Start: "22:00", End: "04:00"},
	}, b.get("one").Spec.NodeUpgradeOption, "the setting's pauses are kept")
	b.expect(0, "--window is empty", "set one --soak 0 --window= --force --waive-volumes pvc-b")
	assert.Equal(b, &v1beta1.NodeUpgradeOption{PauseNodes: []string{"node-3"}}, b.get("one").Spec.NodeUpgradeOption)
	b.expect(0, "", "set --order Node-3,node/node-2")
	assert.Equal(b, []string{"node-3", "node-2"}, b.get("one").Spec.NodeUpgradeOption.Order)
	b.expect(0, "--order is empty", "set --order=")
	assert.Empty(b, b.get("one").Spec.NodeUpgradeOption.Order)
	b.expect(0, "", "set --waive-volumes PVC-a")
	assert.Equal(b, "pvc-a,pvc-b", b.get("one").Annotations[contract.WaiveVolumesAnnotation])
	b.expect(0, "", "set --waive-volumes=")
	assert.NotContains(b, b.get("one").Annotations, contract.WaiveVolumesAnnotation)
	b.expect(2, "a list of VMs such as", "set --release-vms db")
	b.expect(2, "does not exist", "set --annotation "+contract.Prefix+"patiense=1h")
	b.expect(1, "at most 7", "set --window Mon,Tue,Wed,Thu,Fri,Sat,Sun,Mon22:00-04:00")

	b.move("one", v1beta1.PhaseImagePreloading, v1beta1.PhaseClusterUpgrading, v1beta1.PhaseNodeUpgrading)
	for _, flag := range []string{"--force", "--preload-concurrency 1", "--prepare-only", "--suspend-backup-schedules"} {
		b.expect(1, "has no effect any more", "set --soak 1m "+flag)
	}
	assert.Nil(b, b.get("one").Spec.NodeUpgradeOption.Soak)
	b.expect(0, "", "set --max-unavailable 2 --skip-health-gate --restore-vm --patience 1h")
	b.move("one", v1beta1.PhaseCleaningUp)
	b.expect(1, "the nodes are done", "set --soak 1m")

	b.setStatus("one", func(status *v1beta1.UpgradePlanStatus) { status.CurrentPhase = v1beta1.PhaseFailed })
	b.expect(1, "is not running", "set --patience 2h")
	b.expect(0, "", "set --release-vms default/db")
	assert.Equal(b, "default/db", b.get("one").Annotations[contract.ReleaseVMsAnnotation])
	b.move("one", v1beta1.PhaseFailed)
	b.expect(1, "is not running", "set --release-vms default/db")
}

func testDeclared(b bench) {
	const manifest = `{apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, metadata: {name: declared}, spec: {version: v1.8.0}}`
	require.NoError(b, controlplane.Apply(b.Context(), b.plane.Config(), []byte(manifest)))
	b.move("declared", v1beta1.PhaseImagePreloaded)
	b.expect(0, "comes from a manifest", "set --soak 1m")
	b.expect(0, "", "pause node-1")
	b.expect(0, "", "pause")
	// As after kubectl replace, only the status is left with the orders.
	orders := options.OrdersOf(b.get("declared"))
	b.setStatus("declared", func(status *v1beta1.UpgradePlanStatus) { status.Orders = orders })
	_, err := b.plans.MergePatch(b.Context(), "declared", json.RawMessage(`{"metadata":{"annotations":null},"spec":{"nodeUpgradeOption":null}}`))
	require.NoError(b, err)

	b.expect(0, "It stays, as Failed", "abort --wait=false")
	plan := b.get("declared")
	require.NotNil(b, plan)
	assert.True(b, plan.DeletionTimestamp == nil && options.Abort.On(plan))

	b.move("declared", v1beta1.PhaseFailed)
	b.expect(0, "", "retry --name again", unchecked...)
	assert.Equal(b, []string{"node-1"}, b.pausedNodes("again"))
	assert.Zero(b, options.OrdersOf(b.get("again")))
}
