package checks

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/room"
)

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
		var needed, available room.Room
		var others []room.Room
		for _, other := range hosts {
			if other != node {
				others, available = append(others, free[other.Name]), available.Plus(free[other.Name])
			}
		}
		moving := movers[node.Name]
		for _, vm := range moving {
			needed = needed.Plus(vm.Room)
		}
		tooBig := slices.IndexFunc(moving, func(vm room.VM) bool {
			return !slices.ContainsFunc(others, func(other room.Room) bool { return other.Holds(vm.Room) })
		})
		switch {
		case !available.Holds(needed):
			found = append(found, blocker(nodeRef(node), remedy,
				"the VMs of node %q request %s, and the other nodes have %s free", node.Name, needed, available))
		case tooBig >= 0:
			vm := moving[tooBig]
			found = append(found, blocker(nodeRef(node), remedy,
				"VM %s/%s on node %q requests %s, and no other node has that much free", vm.Namespace, vm.Name, node.Name, vm.Room))
		case room.Leftover(moving, others) != nil:
			found = append(found, warning(nodeRef(node), remedy,
				"the VMs of node %q may not all fit: the room for them is spread over too many nodes", node.Name))
		}
	}
	return found
}

// freeRoomAndMovers gives, by node, what is left of it and the VMs that will migrate.
func (s *snapshot) freeRoomAndMovers(hosts []*corev1.Node) (free map[string]room.Room, movers map[string][]room.VM) {
	free, movers = map[string]room.Room{}, map[string][]room.VM{}
	for _, node := range hosts {
		free[node.Name] = room.Of(node.Status.Allocatable)
	}
	for _, p := range s.pods {
		for _, container := range p.Spec.Containers {
			free[p.Spec.NodeName] = free[p.Spec.NodeName].Minus(room.Of(container.Resources.Requests))
		}
	}
	stays := map[*foreign.VMI]bool{}
	for _, verdict := range s.stuck() {
		stays[verdict.VMI] = verdict.Lasting()
	}
	for _, vmi := range s.runningInstances() {
		request := vmi.Spec.Domain.Resources.Requests.Room()
		free[vmi.Node()] = free[vmi.Node()].Minus(request)
		if !stays[vmi] {
			movers[vmi.Node()] = append(movers[vmi.Node()], room.VM{Namespace: vmi.Namespace, Name: vmi.Name, Room: request})
		}
	}
	return free, movers
}
