package decide

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
)

// LiveEngines returns, by name, the engines of the instance manager or its node that may still serve a volume.
func LiveEngines(manager *foreign.InstanceManager, storage replicas.Storage) (live []*foreign.Engine) {
	for _, engine := range storage.Engines {
		_, listed := manager.Status.Engines[engine.Name]
		dead := engine.Status.CurrentState == "stopped" && engine.Spec.NodeID == ""
		if !dead && (listed || engine.Spec.NodeID == manager.Spec.NodeID) {
			live = append(live, engine)
		}
	}
	slices.SortFunc(live, func(a, b *foreign.Engine) int { return strings.Compare(a.Name, b.Name) })
	return live
}

// ObjectionToEvicting returns why an instance manager's pod may still be needed, or "" if its
// disruption budget can safely be deleted.
func ObjectionToEvicting(manager *foreign.InstanceManager, storage replicas.Storage, rec *record.Record) string {
	var objections []string
	for _, engine := range LiveEngines(manager, storage) {
		objections = append(objections, "engine "+engine.Name+" is not dead")
	}
	storageNodes := len(slices.DeleteFunc(slices.Clone(storage.Nodes), func(node *corev1.Node) bool { return !foreign.HostsVMs(node) }))
	for _, volume := range storage.Volumes {
		// With more replicas than nodes it is never healthy, and only has to spare the node.
		neverHealthy := volume.Status.Robustness == "degraded" && volume.Spec.NumberOfReplicas > storageNodes
		if volume.Status.State == "attached" && volume.Status.Robustness != "healthy" && !neverHealthy {
			objections = append(objections, "volume "+volume.Name+" is "+volume.Status.Robustness)
		}
	}
	// A waiver lets a node start; it is no consent to override Longhorn's own protection.
	for _, short := range storage.Blockers(manager.Spec.NodeID, nodestate.Busy(rec), nil) {
		objections = append(objections, "volume "+short.Object.Name+" would keep too few replicas")
	}
	if objections == nil {
		return ""
	}
	return slices.Min(objections)
}
