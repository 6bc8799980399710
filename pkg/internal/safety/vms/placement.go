package vms

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/capacity"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

// Placement knows where each VM of a Cluster runs and where it could go, as the scheduler would
// judge its launcher pod. What the view lacks counts in the VM's favour.
type Placement struct {
	cluster  Cluster
	hosts    []*host
	byName   map[string]*host
	machines map[string]*foreign.VM
	guests   map[*foreign.VMI]*Guest
	reaches  map[origin]*reach
}

type host struct {
	*corev1.Node
	index int
	// closed says why the node takes no VM at all for now.
	closed string
	free   capacity.Room
	guests []*Guest
}

// Guest is a VM as its launcher pod shows it.
type Guest struct {
	Namespace, Name  string
	Requests, Limits capacity.Room

	host  *host
	reach *reach
	// migrating is set while the VM has its room on two nodes.
	migrating bool
}

// ID is the VM's namespace/name.
func (g *Guest) ID() string { return g.Namespace + "/" + g.Name }

// Placement works the view out.
func (c Cluster) Placement() *Placement {
	p := &Placement{
		cluster: c, byName: map[string]*host{}, machines: map[string]*foreign.VM{},
		guests: map[*foreign.VMI]*Guest{}, reaches: map[origin]*reach{},
	}
	// Unlike foreign.HostsVMs, this counts a node that lacks the managed label. The scheduler may
	// still send a VM there, and leaving it out could have a VM stopped that can migrate.
	for i, node := range slices.DeleteFunc(slices.Clone(c.Nodes), foreign.IsWitness) {
		h := &host{Node: node, index: i, closed: whyClosed(node), free: capacity.Of(node.Status.Allocatable)}
		p.hosts, p.byName[node.Name] = append(p.hosts, h), h
	}
	for _, vm := range c.VMs {
		p.machines[kube.Key(vm)] = vm
	}
	instances, seen := map[string]*foreign.VMI{}, map[string]*Guest{}
	for _, vmi := range c.VMIs {
		instances[kube.Key(vmi)] = vmi
	}
	for _, pod := range c.Pods {
		h := p.byName[pod.Node]
		if h == nil || pod.Ended {
			continue
		}
		h.free = h.free.Minus(pod.Requests)
		if pod.VM == "" {
			continue
		}
		id := pod.Namespace + "/" + pod.VM
		guest := p.newGuest(pod, instances[id])
		if twin := seen[id]; twin != nil {
			twin.migrating, guest.migrating = true, true
		}
		if vmi := instances[id]; vmi != nil && vmi.Node() == pod.Node {
			p.guests[vmi] = guest
		}
		h.guests, seen[id] = append(h.guests, guest), guest
	}
	return p
}

func whyClosed(node *corev1.Node) string {
	switch {
	case !foreign.IsReady(node):
		return "not Ready"
	case node.Spec.Unschedulable:
		return "cordoned"
	case node.Labels[schedulableLabel] == "false":
		return "without a working virt-handler"
	}
	if i := slices.IndexFunc(node.Spec.Taints, isState); i >= 0 {
		return tainted + " " + node.Spec.Taints[i].Key
	}
	return ""
}

// newGuest takes the VMI too, if the view has it.
func (p *Placement) newGuest(pod *foreign.PodLoad, vmi *foreign.VMI) *Guest {
	guest := &Guest{Namespace: pod.Namespace, Name: pod.VM, Requests: pod.Requests, Limits: pod.Limits, host: p.byName[pod.Node]}
	from := origin{pod: pod.Rules, migrated: pod.Migration != ""}
	if vmi != nil {
		own, _ := splitSelector(vmi, p.machines[kube.Key(vmi)])
		from.vmi = foreign.ShareRules(own, vmi.Spec.Affinity.NodeAffinity, vmi.Spec.Tolerations)
		if vmi.Spec.Domain.CPU.Model == "host-model" {
			from.hostModel = guest.host
		}
	}
	if p.reaches[from] == nil {
		p.reaches[from] = from.reach(p.hosts)
	}
	guest.reach = p.reaches[from]
	return guest
}

func (p *Placement) guestOf(vmi *foreign.VMI) *Guest {
	if guest := p.guests[vmi]; guest != nil {
		return guest
	}
	pod := &foreign.PodLoad{VM: vmi.Name, Node: vmi.Node()}
	pod.Namespace = vmi.Namespace
	return p.newGuest(pod, vmi)
}

// Guests lists the VMs that have a launcher pod on a node.
func (p *Placement) Guests() (guests []*Guest) {
	for _, h := range p.hosts {
		guests = append(guests, h.guests...)
	}
	return guests
}

// causes says why no other node can take the VM, if none can. Only what the VM's own rules
// exclude is lasting: a node that they allow counts, whatever state it is in.
func (p *Placement) causes(guest *Guest, vmi *foreign.VMI, peers *peers) []Cause {
	if len(p.hosts) == 1 {
		return []Cause{lasting(OnlyHost, "add a second node that runs VMs", "no other node runs VMs")}
	}
	rivals, err := peers.rivalries(vmi)
	if err = cmp.Or(guest.reach.err, err); err != nil {
		return []Cause{passing(MalformedAffinity, "correct the VM's affinity", "its affinity is not valid: %v", err)}
	}

	rival, obstacles, barred := "", map[string][]string{}, map[bar][]string{}
	for _, h := range p.hosts {
		b := guest.reach.bars[h.index]
		if h == guest.host {
			continue
		}
		if b.reason != "" && b.reason != tainted {
			barred[b] = append(barred[b], h.Name)
			continue
		}
		if peer := rivalNear(h.Node, rivals); peer != "" {
			rival = peer
			continue
		}
		obstacle := h.obstacle(guest)
		if obstacle == "" {
			return nil
		}
		obstacles[obstacle] = append(obstacles[obstacle], h.Name)
	}
	switch {
	case len(obstacles) > 0:
		var parts []string
		for _, obstacle := range slices.Sorted(maps.Keys(obstacles)) {
			parts = append(parts, obstacle+": "+some(obstacles[obstacle]))
		}
		return []Cause{passing(NoTarget, "bring back one of those nodes, or make room on it", "no node can take it now (%s)", strings.Join(parts, "; "))}
	case rival != "":
		return []Cause{lasting(PodAntiAffinity, "make its anti-affinity preferred instead of required",
			"its required pod anti-affinity excludes every other node, each of which has a peer such as %s", rival)}
	case len(barred) > 0:
		return guest.reach.causes(barred)
	}
	return []Cause{passing(NoTarget, "add a node that runs VMs", "no node runs VMs")}
}

// obstacle says why the node cannot take the VM for now, and is empty if it can.
func (h *host) obstacle(guest *Guest) string {
	if h.closed != "" {
		return h.closed
	}
	if b := guest.reach.bars[h.index]; b.reason == tainted {
		return tainted + " " + b.detail
	}
	// One that is on its way has taken its room already.
	if resource := h.free.Lacks(guest.Requests); resource != "" && !guest.migrating {
		return "short of " + string(resource)
	}
	return ""
}

func (r *reach) causes(barred map[bar][]string) (causes []Cause) {
	for b, nodes := range barred {
		switch b.reason {
		case NodeSelector:
			causes = append(causes, lasting(NodeSelector, "remove the node selector and restart the VM",
				"it has the node selector %s, which excludes %s", r.selector, some(nodes)))
		case NodeAffinity:
			causes = append(causes, lasting(NodeAffinity, "widen its node affinity, or label a second node to match",
				"its required node affinity excludes %s", some(nodes)))
		case NodeFeature:
			causes = append(causes, lasting(NodeFeature, "give the VM a CPU model and features that a second node offers too, and restart it",
				"KubeVirt gives its pod the node selector %s, which excludes %s", b.detail, some(nodes)))
		}
	}
	slices.SortFunc(causes, func(a, b Cause) int { return cmp.Compare(a.Message, b.Message) })
	return causes
}

func some(nodes []string) string { return textutil.List(nodes, 3) }
