package judge

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Rule 9: only what the upgrade created is deleted, and elemental completes at most once per boot.

// lastingKinds are the kinds of which no neighbour deletes an object by itself.
var lastingKinds = []*source{
	images.source, versions.source, clusterVersions.source, deployments.source, services.source, configMaps.source,
	hostPlans.source, addons.source, managedCharts.source, machines.source, volumes.source, nodes.source,
}

func newDeletionCheck() check {
	// An object must be marked as it is created: labelling somebody else's does not make it the upgrade's.
	created := map[types.UID]bool{}
	return func(w *world, e *event, complain complain) {
		if !slices.Contains(lastingKinds, e.source) {
			return
		}
		if e.created() && (e.object.planLabel != "" || e.object.ownedByUpgrade || e.key == recordKey) {
			created[e.object.uid] = true
		}
		if !w.deletedByUpgrade(e) || created[e.before.uid] {
			return
		}
		// What is owned by a plan or the record goes only after them.
		if w.upgrade != nil || len(w.objects[plans.source]) > 0 || e.before.ownedByUpgrade {
			complain("%s %s was deleted, and the upgrade did not create it", e.source.resource, e.key)
		}
	}
}

func newElementalCheck() check {
	written := map[osWrite]bool{}
	return func(_ *world, e *event, complain complain) {
		write, ok := e.fact.(osWrite)
		if !ok {
			return
		}
		if written[write] {
			complain("elemental completed twice on %s in boot %s", write.node, write.bootID)
		}
		written[write] = true
	}
}
