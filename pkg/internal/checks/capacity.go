package checks

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

// checkVMCapacity goes by the pods' requests, as the scheduler does, but leaves out their rules
// about each other. So a shortfall that it finds is certain, and a pass is no promise.
func checkVMCapacity(s *snapshot) (found Findings) {
	const remedy = "stop or shrink some VMs, or add a node"
	stays := s.staying()
	for _, node := range s.hosts() {
		switch fit := s.placement().Fit(node.Name, stays); {
		case !fit.Free.Holds(fit.Needed):
			found = append(found, blocker(nodeRef(node), remedy,
				"the VMs of node %q request %s, and the other nodes have %s free", node.Name, fit.Needed, fit.Free))
		case fit.TooBig != nil:
			found = append(found, blocker(nodeRef(node), remedy,
				"VM %s on node %q requests %s, and no other node that it may run on has that much free", fit.TooBig.ID(), node.Name, fit.TooBig.Requests))
		case fit.Leftover != nil:
			found = append(found, warning(nodeRef(node), remedy,
				"the VMs of node %q may not all fit: the room for them is spread over too many nodes", node.Name))
		}
	}
	return found
}

func checkVMQuotas(s *snapshot) (found Findings) {
	guests, stays := s.placement().Guests(), s.staying()
	for _, quota := range s.quotas {
		if message, remedy := vms.QuotaShortage(quota, guests, stays); message != "" {
			found = append(found, warning(kube.Quotas.Ref(quota.Namespace, quota.Name), remedy, "a VM may be unable to migrate, or to start again. %s", message))
		}
	}
	return found
}

// staying tells the VMs that will not migrate.
func (s *snapshot) staying() func(*vms.Guest) bool {
	stays := sets.New[*vms.Guest]()
	for _, verdict := range s.stuck() {
		if verdict.Lasting() {
			stays.Insert(verdict.Guest)
		}
	}
	return stays.Has
}
