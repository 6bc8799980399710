package vms

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
)

// targets looks for a node that a VM could move to.
type targets struct {
	hosts []*host
	peers *peers
}

type host struct {
	*corev1.Node
	// closed says why the node takes no VM at all for now.
	closed string
	// used counts only VMs, so a node that looks full is certainly full.
	used map[corev1.ResourceName]int64
}

var scarceResources = []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceCPU}

func newTargets(c Cluster) *targets {
	t := &targets{peers: newPeers(c)}
	byName := map[string]*host{}
	for _, node := range c.Hosts() {
		h := &host{Node: node, used: map[corev1.ResourceName]int64{}}
		switch {
		case !foreign.IsReady(node):
			h.closed = "not Ready"
		case node.Spec.Unschedulable:
			h.closed = "cordoned"
		case node.Labels["kubevirt.io/schedulable"] == "false":
			h.closed = "without a working virt-handler"
		}
		t.hosts, byName[node.Name] = append(t.hosts, h), h
	}
	for _, vmi := range c.VMIs {
		if h := byName[vmi.Node()]; h != nil && !vmi.Finished() {
			for _, resource := range scarceResources {
				request := vmi.Spec.Domain.Resources.Requests.Of(resource)
				h.used[resource] += request.MilliValue()
			}
		}
	}
	return t
}

// causes says why no other node can take the VMI, if none can. Only what the VMI's own rules
// exclude is lasting: a node that they allow counts, whatever state it is in.
func (t *targets) causes(vmi *foreign.VMI) []Cause {
	if len(t.hosts) == 1 {
		return []Cause{lasting(OnlyHost, "add a second node that runs VMs", "no other node runs VMs")}
	}
	allowed, err := requiredNodes(vmi)
	var rivals []rivalry
	if err == nil {
		rivals, err = t.peers.rivalries(vmi)
	}
	if err != nil {
		return []Cause{passing(MalformedAffinity, "correct the VM's affinity", "its affinity is not valid: %v", err)}
	}

	rival, obstacles := "", map[string][]string{}
	for _, h := range t.hosts {
		if h.Name == vmi.Node() || allowed != nil && !allowed.Match(h.Node) {
			continue
		}
		if peer := rivalNear(h.Node, rivals); peer != "" {
			rival = peer
			continue
		}
		obstacle := h.obstacle(vmi)
		if obstacle == "" {
			return nil
		}
		obstacles[obstacle] = append(obstacles[obstacle], h.Name)
	}
	switch {
	case len(obstacles) > 0:
		return []Cause{passing(NoTarget, "bring back one of those nodes, or make room on it",
			"no node can take it now (%s)", summarise(obstacles))}
	case rival != "":
		return []Cause{lasting(PodAntiAffinity, "make its anti-affinity preferred instead of required",
			"its required pod anti-affinity excludes every other node, each of which has a peer such as %s", rival)}
	case allowed != nil:
		return []Cause{lasting(NodeAffinity, "widen its node affinity, or label a second node to match",
			"no other node matches its required node affinity")}
	}
	return []Cause{passing(NoTarget, "add a node that runs VMs", "no node runs VMs")}
}

// requiredNodes gives nil for a VMI that any node will do for.
func requiredNodes(vmi *foreign.VMI) (*nodeaffinity.NodeSelector, error) {
	affinity := vmi.Spec.Affinity.NodeAffinity
	if affinity == nil || affinity.RequiredDuringSchedulingIgnoredDuringExecution == nil ||
		len(affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms) == 0 {
		return nil, nil
	}
	return nodeaffinity.NewNodeSelector(affinity.RequiredDuringSchedulingIgnoredDuringExecution)
}

// obstacle says why the node cannot take the VMI for now, and is empty if it can.
func (h *host) obstacle(vmi *foreign.VMI) string {
	if h.closed != "" {
		return h.closed
	}
	for i := range h.Spec.Taints {
		taint := &h.Spec.Taints[i]
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !corehelpers.TolerationsTolerateTaint(vmi.Spec.Tolerations, taint) {
			return "tainted " + taint.Key
		}
	}
	for _, resource := range scarceResources {
		request := vmi.Spec.Domain.Resources.Requests.Of(resource)
		if capacity, known := h.Status.Allocatable[resource]; known && h.used[resource]+request.MilliValue() > capacity.MilliValue() {
			return "short of " + string(resource)
		}
	}
	return ""
}

func summarise(obstacles map[string][]string) string {
	const mostNames = 3
	var parts []string
	for _, obstacle := range slices.Sorted(maps.Keys(obstacles)) {
		nodes := obstacles[obstacle]
		part := obstacle + ": " + strings.Join(nodes[:min(len(nodes), mostNames)], ", ")
		if len(nodes) > mostNames {
			part += fmt.Sprintf(" and %d more", len(nodes)-mostNames)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}
