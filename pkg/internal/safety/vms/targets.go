package vms

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/capacity"
)

const (
	// mostAims is how many targets are chosen for one VM before the scheduler has its way.
	mostAims = 2
	// compared is how many nodes are looked at for a VM, unless none of them has room.
	compared = 3
	// fullFor is how long a node that had no room is not looked at again.
	fullFor = time.Minute
)

// Targets chooses upgraded nodes for the VMs that leave one node, so that they need not move again.
// It only prefers: the scheduler still judges each choice.
type Targets struct {
	// rooms is by hostname label. promises and aims are by VM.
	rooms    map[string]room
	promises map[string]promise
	aims     map[string]int
}

type room struct {
	free capacity.Room
	seen time.Time
}

// promise is the room for a VM whose target pod has yet to show on its node.
type promise struct {
	hostname string
	requests capacity.Room
}

// NewTargets knows of no room yet.
func NewTargets() *Targets {
	return &Targets{rooms: map[string]room{}, promises: map[string]promise{}, aims: map[string]int{}}
}

// Choose returns the hostname label of an upgraded node with room for the VM, or "" to leave it to the scheduler.
func (t *Targets) Choose(ctx context.Context, client *kube.Client, c Cluster, vm Verdict, upgraded func(*corev1.Node) bool) (string, error) {
	delete(t.promises, vm.Name())
	// A cause is a failed try, or a reason to expect one.
	if t.aims[vm.Name()] >= mostAims || len(vm.Causes) > 0 || hasPreferences(vm.VMI) {
		return "", nil
	}
	needed := vm.Guest.Requests
	chosen, looked := "", 0
	for _, node := range c.candidates(vm, upgraded) {
		if chosen != "" && looked >= compared {
			break
		}
		hostname := node.Labels[corev1.LabelHostname]
		if known := t.rooms[hostname]; time.Since(known.seen) < fullFor && !known.holds(needed) {
			continue
		}
		free, err := t.measure(ctx, client, node)
		if err != nil {
			return "", err
		}
		looked++
		t.rooms[hostname] = room{free, time.Now()}
		if best := t.rooms[chosen].free; t.rooms[hostname].holds(needed) && slices.Compare(free[:], best[:]) > 0 {
			chosen = hostname
		}
	}
	if chosen != "" {
		t.aims[vm.Name()]++
		t.promises[vm.Name()] = promise{chosen, needed}
	}
	return chosen, nil
}

// Refused notes that a node would not take a VM after all. It counts as full for a while.
func (t *Targets) Refused(hostname string) { t.rooms[hostname] = room{seen: time.Now()} }

func (r room) holds(needed capacity.Room) bool {
	return r.free != capacity.Room{} && r.free.Holds(needed)
}

// hasPreferences reports rules that only the scheduler can weigh, and that a chosen target would override.
func hasPreferences(vmi *foreign.VMI) bool {
	nodes, near, apart := vmi.Spec.Affinity.NodeAffinity, vmi.Spec.Affinity.PodAffinity, vmi.Spec.Affinity.PodAntiAffinity
	return len(vmi.Spec.Spread) > 0 ||
		nodes != nil && len(nodes.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		near != nil && len(near.PreferredDuringSchedulingIgnoredDuringExecution)+len(near.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		apart != nil && len(apart.PreferredDuringSchedulingIgnoredDuringExecution) > 0
}

// candidates are the upgraded nodes that admit the VM. The last to have rebooted, which is the emptiest, comes first.
func (c Cluster) candidates(vm Verdict, upgraded func(*corev1.Node) bool) (nodes []*corev1.Node) {
	rivals, err := newPeers(c).rivalries(vm.VMI)
	if err != nil {
		return nil
	}
	for _, h := range c.Placement().hosts {
		shunned := slices.ContainsFunc(h.Spec.Taints, func(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectPreferNoSchedule })
		if upgraded(h.Node) && h.Name != vm.VMI.Node() && h.Labels[corev1.LabelHostname] != "" &&
			h.closed == "" && !shunned && vm.Guest.reach.admits(h) && rivalNear(h.Node, rivals) == "" {
			nodes = append(nodes, h.Node)
		}
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int {
		return cmp.Or(foreign.ReadyCondition(b).LastTransitionTime.Compare(foreign.ReadyCondition(a).LastTransitionTime.Time), cmp.Compare(a.Name, b.Name))
	})
	return nodes
}

// measure reads the API server's cache, which is good enough for a preference.
func (t *Targets) measure(ctx context.Context, client *kube.Client, node *corev1.Node) (capacity.Room, error) {
	pods, err := list(ctx, client, foreign.PodLoads, metav1.ListOptions{ResourceVersion: "0", FieldSelector: "spec.nodeName=" + node.Name + "," + foreign.LivePods})
	hostname, free := node.Labels[corev1.LabelHostname], capacity.Of(node.Status.Allocatable)
	for _, pod := range pods {
		free = free.Minus(pod.Requests)
		if vm := pod.Namespace + "/" + pod.VM; t.promises[vm].hostname == hostname {
			delete(t.promises, vm)
		}
	}
	for _, promised := range t.promises {
		if promised.hostname == hostname {
			free = free.Minus(promised.requests)
		}
	}
	return free, err
}
