package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
)

// lastReplicas names the volumes whose last copy holds a node's drain, which a waiver does not change.
func (e Explainer) lastReplicas(ctx context.Context, n *decide.Node) []v1beta1.Blocker {
	if !n.Evicting() {
		return nil
	}
	return e.diagnose("the last replicas on "+n.Name, func() (blockers []v1beta1.Blocker, _ error) {
		volumes := e.Cluster.Storage().LastCopies(n.Name)
		if len(volumes) == 0 {
			return nil, nil
		}
		if blocked, err := e.longhornBlocksDrain(ctx, n.Name); !blocked {
			return nil, err
		}
		policy, err := foreign.LonghornSettings.In(e.Cluster.Client, contract.LonghornNamespace).Get(ctx, foreign.DrainPolicySetting)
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
	})
}

func (e Explainer) longhornBlocksDrain(ctx context.Context, node string) (bool, error) {
	for _, manager := range e.Cluster.InstanceManagersOn(node) {
		if budget, err := e.Cluster.BlockingBudget(ctx, manager); budget != nil || err != nil {
			return budget != nil, err
		}
	}
	return false, nil
}

// EngineBudget describes the budget that Longhorn keeps on an instance manager for its engines.
// objection, if any, is why the manager does not delete it.
func EngineBudget(manager *foreign.InstanceManager, storage replicas.Storage, objection string) v1beta1.Blocker {
	node := manager.Spec.NodeID
	blocker := v1beta1.Blocker{
		Reason:  reasons.InstanceManagerBudget,
		Object:  kube.DisruptionBudgets.Ref(manager.Namespace, manager.Name),
		Node:    node,
		Message: fmt.Sprintf("the budget keeps pod %s from being evicted, because Longhorn lists engine %s in it", manager.Name, EnginesOf(manager)),
		Remedy:  fmt.Sprintf("once every attached volume has a working replica on another node: kubectl delete pdb -n %s %s", manager.Namespace, manager.Name),
	}
	if live := decide.LiveEngines(manager, storage); live != nil {
		blocker.Remedy = fmt.Sprintf("move or stop what uses volume %s on %s, or detach it in Longhorn; deleting the budget would cut it off",
			live[0].VolumeName(), node)
	}
	if objection != "" {
		blocker.Message += "; it is not deleted, since " + objection
	}
	return blocker
}

// UndeletedBudget describes a budget for dead engines that the API server will not let the manager delete.
func UndeletedBudget(manager *foreign.InstanceManager, storage replicas.Storage, refusal error) v1beta1.Blocker {
	blocker := EngineBudget(manager, storage, "that was refused: "+refusal.Error())
	blocker.Remedy = "remove the cause of the refusal, and the manager tries again; or, " + blocker.Remedy
	return blocker
}

// EnginesOf lists the engines that an instance manager believes it runs.
func EnginesOf(manager *foreign.InstanceManager) string {
	return strings.Join(slices.Sorted(maps.Keys(manager.Status.Engines)), ", ")
}
