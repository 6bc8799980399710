package operator

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

var web = types.NamespacedName{Namespace: "default", Name: "web"}

const (
	runningVM = "status: {phase: Running}"
	pausedVM  = "status: {phase: Running, conditions: [{type: Paused, status: 'True'}]}"
	owed      = "stoppedVMs: [{namespace: default, name: web}]"
	ended     = "conditions: [{type: Available, status: 'False'}]"
)

// seeing gives the owner of one VM and a view of it. The VM has no instance if that text is empty.
func seeing(t *testing.T, wanted wish, planText, instanceText string) (*Operator, *view) {
	m := &machine{Spec: map[string]any{"runStrategy": "RerunOnFailure"}}
	v := &view{machines: map[types.NamespacedName]*machine{web: m}, instances: map[types.NamespacedName]*instance{}}
	require.NoError(t, yaml.Unmarshal([]byte("{metadata: {name: up}, "+planText+"}"), &v.plan))
	if instanceText != "" {
		v.instances[web] = &instance{}
		require.NoError(t, yaml.Unmarshal([]byte(instanceText), v.instances[web]))
	}
	return &Operator{
		opts:      Options{Nodes: []string{"a", "b"}, OS: "new", Kubernetes: "v2"},
		planNames: []string{"up"}, vms: []*ownedVM{{NamespacedName: web, original: m, wish: wanted}},
	}, v
}

func TestComplaintsAboutVMs(t *testing.T) {
	const leftOff, started = "VM default/web does not run, though its owner wants it running", "VM default/web was started, though its owner wants it off"
	for name, test := range map[string]struct {
		wish           wish
		plan, instance string
		want           []string
	}{
		"running":              {wish: on, instance: runningVM},
		"off":                  {wish: off},
		"left off":             {wish: on, plan: "status: {" + owed + "}", want: []string{leftOff}},
		"left pending":         {wish: on, instance: "status: {phase: Scheduling}", want: []string{leftOff}},
		"left off on request":  {wish: on, plan: "spec: {restoreVM: false}, status: {" + owed + "}"},
		"left off and unnamed": {wish: on, plan: "spec: {restoreVM: false}", want: []string{leftOff}},
		"started":              {wish: off, instance: runningVM, want: []string{started}},
	} {
		o, v := seeing(t, test.wish, test.plan, test.instance)
		assert.Equal(t, test.want, o.complaints(v, nil), name)
	}
}

func TestComplaintAboutAnOldNode(t *testing.T) {
	o, v := seeing(t, off, "", "")
	nodes := make([]corev1.Node, 2)
	nodes[0].Name, nodes[0].Status.NodeInfo = "a", corev1.NodeSystemInfo{OSImage: "new", KubeletVersion: "v2"}
	nodes[1].Name, nodes[1].Status.NodeInfo = "b", corev1.NodeSystemInfo{OSImage: "old", KubeletVersion: "v2"}
	assert.Equal(t, []string{"node b runs old and v2"}, o.complaints(v, nodes))
}

func TestOnlyAnAcceptedRequestChangesAWish(t *testing.T) {
	for want, answer := range map[wish]error{
		off:    nil,
		on:     apierrors.NewConflict(machines.GroupResource(), web.Name, assert.AnError),
		either: apierrors.NewServiceUnavailable("restarting"),
	} {
		vm := &ownedVM{wish: on}
		assert.Equal(t, answer, vm.asked(off, answer))
		assert.Equal(t, want, vm.wish)
	}
}

func TestChoresLiftHoldsAndStartNoVM(t *testing.T) {
	for _, test := range []struct {
		plan, instance string
		want           []string
	}{
		{plan: "status: {currentPhase: NodeUpgrading, " + owed + "}"},
		{plan: "status: {currentPhase: Failed}"},
		{plan: "status: {currentPhase: Failed, " + ended + ", " + owed + "}", want: []string{"kubectl upgradeplan retry --name=up-2 --pause= --window="}},
		{
			plan: "spec: {nodeUpgradeOption: {pauseNodes: [a], window: {start: '1:00', end: '2:00'}}}", instance: pausedVM,
			want: []string{"unpause VM default/web", "kubectl upgradeplan resume --all", "open the window"},
		},
	} {
		o, v := seeing(t, on, test.plan, test.instance)
		var got []string
		for _, chore := range o.chores(v, rand.New(rand.NewPCG(1, 1))) {
			got = append(got, chore.what)
		}
		assert.Equal(t, test.want, got, test.plan)
	}
}

func TestTheLastNodeGetsItsShareOfTheBudget(t *testing.T) {
	o, first := seeing(t, on, "status: {nodeUpgradeStatuses: {a: {state: PreDraining}}}", "")
	_, second := seeing(t, on, "status: {nodeUpgradeStatuses: {a: {state: PostDrained}}}", "")
	o.spent = 10
	assert.False(t, o.mayMeddle(first))
	assert.True(t, o.mayMeddle(second))
	o.spent = 20
	assert.False(t, o.mayMeddle(second))
}
