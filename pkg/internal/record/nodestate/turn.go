package nodestate

import (
	"slices"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
)

// OutOfTurn reports whether Rancher must finish with an earlier tier before it gives the node its
// new plan. A request that an earlier rollout left is such, and with a slot the node would keep out
// the very nodes that it waits for. working is the tier that Rancher says it is at, if any.
func (o Observation) OutOfTurn(all []Observation, working rancher.Tier) bool {
	// The manager asks for a worker's drain itself, and may be ahead of Rancher.
	if o.Tier == rancher.Worker && working != 0 && working < rancher.Worker {
		return true
	}
	return working < o.Tier && slices.ContainsFunc(all, func(other Observation) bool {
		return other.Tier != 0 && other.Tier < o.Tier && (!Done(other.Progress) || other.PreRequested)
	})
}
