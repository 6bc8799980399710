package rancher

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// Place is a node's place in a rollout.
type Place struct {
	Node, Machine string
	// Tier is zero for a node that Rancher has no plan for.
	Tier Tier
}

// Compare orders places as the planner does: by tier, and within one by the Machine's name.
// Those that it does not know come last.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(cmp.Or(p.Tier, Worker+1), cmp.Or(other.Tier, Worker+1)), cmp.Compare(p.Machine, other.Machine), cmp.Compare(p.Node, other.Node))
}

// Order returns the nodes as the planner takes them.
func Order(nodes []string, machines []*foreign.Machine, machinePlans []*metav1.PartialObjectMetadata) []Place {
	tiers, known := map[string]Tier{}, map[string]Place{}
	for _, secret := range machinePlans {
		tiers[secret.Labels[foreign.MachineNameLabel]] = TierOf(secret)
	}
	for _, machine := range machines {
		known[machine.Status.NodeRef.Name] = Place{Machine: machine.Name, Tier: tiers[machine.Name]}
	}
	places := make([]Place, len(nodes))
	for i, node := range nodes {
		places[i] = known[node]
		places[i].Node = node
	}
	slices.SortFunc(places, Place.Compare)
	return places
}
