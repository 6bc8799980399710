package checks

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
)

// room is an amount of memory, in bytes, and of CPU, in thousandths of a core.
type room struct{ memory, cpu int64 }

func roomOf(resources corev1.ResourceList) room {
	return room{resources.Memory().Value(), resources.Cpu().MilliValue()}
}

func (r room) plus(other room) room { return room{r.memory + other.memory, r.cpu + other.cpu} }
func (r room) minus(other room) room {
	return room{max(0, r.memory-other.memory), max(0, r.cpu-other.cpu)}
}
func (r room) holds(other room) bool { return r.memory >= other.memory && r.cpu >= other.cpu }

func (r room) String() string {
	return fmt.Sprintf("%.1f GiB of memory and %g CPUs", float64(r.memory)/gibibyte, math.Round(float64(r.cpu)/10)/100)
}

// checkVMCapacity goes by requests, as the scheduler does, but without KubeVirt's overhead for each
// VM. So a shortfall that it finds is certain, and a pass is no promise.
func checkVMCapacity(s *snapshot) (found Findings) {
	hosts := s.hosts()
	if len(hosts) < 2 {
		return nil
	}
	free, movers := s.freeRoomAndMovers(hosts)
	const remedy = "stop or shrink some VMs, or add a node"
	for _, node := range hosts {
		var needed, available room
		var others []room
		for _, other := range hosts {
			if other != node {
				others, available = append(others, free[other.Name]), available.plus(free[other.Name])
			}
		}
		for _, vm := range movers[node.Name] {
			needed = needed.plus(vm)
		}
		tooBig := slices.IndexFunc(movers[node.Name], func(vm room) bool { return firstToHold(others, vm) < 0 })
		switch {
		case !available.holds(needed):
			found = append(found, blocker(nodeRef(node), remedy,
				"the VMs of node %q request %s, and the other nodes have %s free", node.Name, needed, available))
		case tooBig >= 0:
			found = append(found, blocker(nodeRef(node), remedy,
				"a VM of node %q requests %s, and no other node has that much free", node.Name, movers[node.Name][tooBig]))
		case !packs(movers[node.Name], others):
			found = append(found, warning(nodeRef(node), remedy,
				"the VMs of node %q may not all fit: the room for them is spread over too many nodes", node.Name))
		}
	}
	return found
}

// freeRoomAndMovers gives, by node, what is left of it and what each VM that will migrate requests.
func (s *snapshot) freeRoomAndMovers(hosts []*corev1.Node) (free map[string]room, movers map[string][]room) {
	free, movers = map[string]room{}, map[string][]room{}
	for _, node := range hosts {
		free[node.Name] = roomOf(node.Status.Allocatable)
	}
	for _, p := range s.pods {
		for _, container := range p.Spec.Containers {
			free[p.Spec.NodeName] = free[p.Spec.NodeName].minus(roomOf(container.Resources.Requests))
		}
	}
	stays := map[*foreign.VMI]bool{}
	for _, verdict := range s.stuck() {
		stays[verdict.VMI] = verdict.Lasting()
	}
	for _, vmi := range s.runningInstances() {
		request := roomOf(vmi.Spec.Domain.Resources.Requests)
		free[vmi.Node()] = free[vmi.Node()].minus(request)
		if !stays[vmi] {
			movers[vmi.Node()] = append(movers[vmi.Node()], request)
		}
	}
	return free, movers
}

func firstToHold(nodes []room, vm room) int {
	return slices.IndexFunc(nodes, func(node room) bool { return node.holds(vm) })
}

// packs places the VMs, largest first, and uses up the nodes' room.
func packs(vms, nodes []room) bool {
	slices.SortFunc(vms, func(a, b room) int { return cmp.Compare(b.memory, a.memory) })
	for _, vm := range vms {
		i := firstToHold(nodes, vm)
		if i < 0 {
			return false
		}
		nodes[i] = nodes[i].minus(vm)
	}
	return true
}
