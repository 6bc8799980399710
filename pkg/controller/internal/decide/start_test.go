package decide

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

func TestWhoMayStart(t *testing.T) {
	type progress = record.Node
	node := func(name string, tier rancher.Tier, asked bool, at progress) *Node {
		return &Node{Object: &corev1.Node{}, Secret: annotated(nil), Observation: nodestate.Observation{
			Name: name, Tier: tier, Etcd: tier != rancher.Worker, PreRequested: asked, Progress: at,
		}}
	}
	asks := func(name string) *Node { return node(name, rancher.Worker, true, progress{}) }
	away := func(name string) *Node {
		return node(name, rancher.Worker, false, progress{State: v1beta1.NodePostDraining})
	}
	interrupted := func(name string) *Node {
		return node(name, rancher.Worker, true, progress{State: v1beta1.NodePreDraining, Interrupted: true})
	}
	type option = v1beta1.NodeUpgradeOption
	two := ptr.To(intstr.FromInt32(2))
	night := &v1beta1.MaintenanceWindow{Start: "22:00", End: "02:00"}

	const starts = "starts"
	for name, c := range map[string]struct {
		option option
		tier   rancher.Tier
		after  time.Duration
		nodes  []*Node
		// want has an entry for each waiting node.
		want map[string]string
	}{
		"nobody whom Rancher has not asked for": {nodes: []*Node{node("a", rancher.Worker, false, progress{})}, want: map[string]string{}},
		"one worker at a time":                  {nodes: []*Node{asks("a"), asks("b")}, want: map[string]string{"a": starts, "b": reasons.NodeQueued}},
		"not while another is away":             {nodes: []*Node{asks("a"), away("b")}, want: map[string]string{"a": reasons.NodeQueued}},
		"as many workers as allowed": {
			option: option{MaxUnavailable: two}, nodes: []*Node{asks("a"), asks("b"), asks("c")},
			want: map[string]string{"a": starts, "b": starts, "c": reasons.NodeQueued},
		},
		"a member of etcd goes alone": {
			option: option{MaxUnavailable: two}, nodes: []*Node{away("a"), node("m", rancher.Etcd, true, progress{}), node("c", rancher.Worker, false, progress{})},
			want: map[string]string{"m": reasons.NodeQueued},
		},
		"an old request waits for the earlier tier": {
			tier: rancher.Etcd, nodes: []*Node{asks("a"), node("m", rancher.Etcd, true, progress{})},
			want: map[string]string{"a": reasons.DrainRequestOutOfTurn, "m": starts},
		},
		"a paused node leaves the slot free": {
			option: option{PauseNodes: []string{"a"}}, nodes: []*Node{asks("a"), asks("b")},
			want: map[string]string{"a": reasons.NodePaused, "b": starts},
		},
		"a finished node's next round is paused too": {
			option: option{PauseNodes: []string{"a"}}, nodes: []*Node{node("a", rancher.Worker, true, progress{State: v1beta1.NodePostDrained})},
			want: map[string]string{"a": reasons.NodePaused},
		},
		"not before the window": {option: option{Window: night}, nodes: []*Node{asks("a")}, want: map[string]string{"a": reasons.OutsideWindow}},
		"in the window":         {option: option{Window: night}, after: 10 * time.Hour, nodes: []*Node{asks("a")}, want: map[string]string{"a": starts}},
		"not after the window":  {option: option{Window: night}, after: 14 * time.Hour, nodes: []*Node{asks("a")}, want: map[string]string{"a": reasons.OutsideWindow}},
		"an interrupted turn has kept its slot": {
			nodes: []*Node{asks("a"), interrupted("b")}, want: map[string]string{"a": reasons.NodeQueued, "b": starts},
		},
		"an interrupted turn obeys a pause": {
			option: option{PauseNodes: []string{"b"}}, nodes: []*Node{asks("a"), interrupted("b")},
			want: map[string]string{"a": reasons.NodeQueued, "b": reasons.NodePaused},
		},
		"an interrupted turn obeys the window": {option: option{Window: night}, nodes: []*Node{interrupted("a")}, want: map[string]string{"a": reasons.OutsideWindow}},
	} {
		t.Run(name, func(t *testing.T) {
			clock, timers := stoppedClock()
			clock.SetTime(noon.Add(c.after))
			queue := NewQueue(&v1beta1.UpgradePlan{Spec: v1beta1.UpgradePlanSpec{NodeUpgradeOption: &c.option}}, c.nodes, c.tier, timers)
			got := map[string]string{}
			for _, n := range c.nodes {
				if !n.Waiting() {
					continue
				}
				if got[n.Name] = strings.Join(reasonsOf(queue.Blockers(n)), ","); got[n.Name] != "" {
					continue
				}
				got[n.Name] = starts
				queue.Start(n)
				assert.Equal(t, progress{State: v1beta1.NodePreDraining}, n.Progress)
				assert.Contains(t, queue.Away(), n.Name)
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestAClosedWindowIsLookedAtEveryMinuteAndWhenItOpens(t *testing.T) {
	for opens, want := range map[string]time.Duration{"22:00": time.Minute, "12:01": 20 * time.Second} {
		clock, timers := stoppedClock()
		clock.SetTime(noon.Add(40 * time.Second))
		window := &v1beta1.MaintenanceWindow{Start: opens, End: "23:00"}
		plan := &v1beta1.UpgradePlan{Spec: v1beta1.UpgradePlanSpec{NodeUpgradeOption: &v1beta1.NodeUpgradeOption{Window: window}}}
		NewQueue(plan, nil, 0, timers).Blockers(&Node{})
		assert.Equal(t, want, timers.EndPass(), opens)
	}
}

func TestAllowedWorkers(t *testing.T) {
	for _, c := range []struct {
		maxUnavailable intstr.IntOrString
		workers, want  int
	}{
		{intstr.FromInt32(3), 10, 3},
		{intstr.FromString("3"), 10, 3},
		{intstr.FromInt32(30), 10, 10},
		{intstr.FromString("25%"), 10, 2},
		{intstr.FromString("5%"), 10, 1},
		{intstr.FromInt32(3), 0, 1},
	} {
		plan := &v1beta1.UpgradePlan{Spec: v1beta1.UpgradePlanSpec{NodeUpgradeOption: &v1beta1.NodeUpgradeOption{MaxUnavailable: &c.maxUnavailable}}}
		assert.Equal(t, c.want, upgradeplan.AllowedWorkers(plan, c.workers), "%s of %d", c.maxUnavailable.String(), c.workers)
	}
}
