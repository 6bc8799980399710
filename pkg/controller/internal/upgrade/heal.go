package upgrade

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
)

// longhornLag is how long Longhorn gets to drop an engine, and then the budget, by itself.
const longhornLag = 5 * time.Second

// stuckInstanceManagers says why Longhorn keeps disruption budgets on a draining node, and deletes
// one that it keeps for dead engines when that is provably safe.
func (p *Pass) stuckInstanceManagers(ctx context.Context, n *node) []v1beta1.Blocker {
	if n.secret == nil || n.secret.Annotations[foreign.DrainDoneAnnotation] != "" || n.secret.Annotations[contract.PreHookAnnotation] == "" {
		return nil
	}
	overdue := p.lasted("the drain of "+n.Name, longhornLag)
	return p.diagnose("Longhorn on "+n.Name, func() (blockers []v1beta1.Blocker, _ error) {
		cached := replicas.Storage{Nodes: p.nodes, Volumes: p.Cluster.Volumes.List(), Engines: p.Cluster.Engines.List(), Replicas: p.Cluster.Replicas.List()}
		lastCopies, held := cached.LastCopies(n.Name), false
		for _, manager := range p.Cluster.InstanceManagers.List() {
			if manager.Spec.NodeID != n.Name || len(manager.Status.Engines)+len(lastCopies) == 0 {
				continue
			}
			budget, err := kube.DisruptionBudgets.In(p.Cluster.Client, manager.Namespace).Find(ctx, manager.Name)
			if err != nil {
				return nil, err
			}
			if budget == nil || budget.Status.DisruptionsAllowed > 0 {
				continue
			}
			held = true
			if len(manager.Status.Engines) > 0 {
				blocker, err := p.judgeBudget(ctx, n, manager, budget, cached, overdue)
				if err != nil {
					return nil, err
				}
				blockers = append(blockers, blocker...)
			}
		}
		if !held || len(lastCopies) == 0 {
			return blockers, nil
		}
		last, err := p.lastReplicas(ctx, n, lastCopies)
		return append(last, blockers...), err
	})
}

// lastReplicas names the volumes whose last copy holds the drain, which a waiver does not change.
func (p *Pass) lastReplicas(ctx context.Context, n *node, volumes []*foreign.Volume) (blockers []v1beta1.Blocker, _ error) {
	policy, err := foreign.LonghornSettings.In(p.Cluster.Client, contract.LonghornNamespace).Get(ctx, foreign.DrainPolicySetting)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(volumes, func(a, b *foreign.Volume) int { return strings.Compare(a.Name, b.Name) })
	for _, volume := range volumes {
		if blocker, holds := replicas.LastReplica(volume, n.Name, policy.Value); holds {
			blockers = append(blockers, blocker)
		}
	}
	return blockers, nil
}

func (p *Pass) judgeBudget(ctx context.Context, n *node, manager *foreign.InstanceManager, budget *policyv1.PodDisruptionBudget,
	cached replicas.Storage, overdue bool,
) (_ []v1beta1.Blocker, err error) {
	engines := strings.Join(slices.Sorted(maps.Keys(manager.Status.Engines)), ", ")
	blocker := v1beta1.Blocker{
		Reason:  reasons.InstanceManagerBudget,
		Object:  kube.DisruptionBudgets.Ref(budget.Namespace, budget.Name),
		Node:    n.Name,
		Message: fmt.Sprintf("the budget keeps pod %s from being evicted, because Longhorn lists engine %s in it", manager.Name, engines),
		Remedy:  fmt.Sprintf("once every attached volume has a working replica on another node: kubectl delete pdb -n %s %s", budget.Namespace, budget.Name),
	}
	if live := liveEngines(manager, cached); live != nil {
		blocker.Remedy = fmt.Sprintf("move or stop what uses volume %s on %s, or detach it in Longhorn; deleting the budget would cut it off",
			live[0].VolumeName(), n.Name)
	}
	objection := p.objectionToEvicting(manager, cached)
	if objection == "" && p.DisableHealing {
		objection = "healing is switched off"
	}
	if objection == "" && overdue {
		if objection, err = p.liveObjectionToEvicting(ctx, manager.Name); err != nil {
			return nil, err
		}
	}
	if objection != "" {
		blocker.Message += "; it is not deleted, since " + objection
	}
	if objection != "" || !overdue {
		return []v1beta1.Blocker{blocker}, nil
	}
	if err := p.confirm(ctx); err != nil {
		return nil, err
	}
	if err := kube.DisruptionBudgets.In(p.Cluster.Client, budget.Namespace).Delete(ctx, budget.Name, budget.UID); err != nil {
		return nil, err
	}
	p.tell("DisruptionBudgetDeleted", fmt.Sprintf("Deleted %s (%s), which Longhorn kept on node %s for dead engine %s", blocker.Object, budget.UID, n.Name, engines))
	return nil, nil
}

// liveObjectionToEvicting asks the API server: a cache is no proof that an engine is dead.
func (p *Pass) liveObjectionToEvicting(ctx context.Context, name string) (string, error) {
	managers, err := foreign.InstanceManagers.In(p.Cluster.Client, contract.LonghornNamespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	if err != nil || len(managers) == 0 {
		return "its instance manager has gone", err
	}
	storage, err := replicas.Read(ctx, p.Cluster.Client)
	return p.objectionToEvicting(managers[0], storage), err
}

// liveEngines are those, of the instance manager or its node, that may still serve a volume.
func liveEngines(manager *foreign.InstanceManager, storage replicas.Storage) (live []*foreign.Engine) {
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

// objectionToEvicting says why the instance manager's pod may still be needed, if it may.
func (p *Pass) objectionToEvicting(manager *foreign.InstanceManager, storage replicas.Storage) string {
	var objections []string
	for _, engine := range liveEngines(manager, storage) {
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
	busy := sets.New[string]()
	for name, progress := range p.Record.Nodes {
		if nodestate.InFlight(progress) {
			busy.Insert(name)
		}
	}
	// A waiver lets a node start; it is no consent to override Longhorn's own protection.
	for _, short := range storage.Blockers(manager.Spec.NodeID, busy, nil) {
		objections = append(objections, "volume "+short.Object.Name+" would keep too few replicas")
	}
	if objections == nil {
		return ""
	}
	return slices.Min(objections)
}
