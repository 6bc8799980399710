package upgrade

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/explain"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
)

// longhornLag is how long Longhorn gets to drop an engine, and then the budget, by itself.
const longhornLag = 5 * time.Second

// deleteDeadBudgets deletes the disruption budgets that Longhorn keeps for dead engines on a node
// that Rancher is draining, where that is provably safe. It returns a blocker for each that stays.
func deleteDeadBudgets(ctx context.Context, p *Pass, n *decide.Node) []v1beta1.Blocker {
	if n.Progress.State != v1beta1.NodePreDrained || !n.Ready || !n.Evicting() {
		return nil
	}
	key := "Longhorn's budgets on " + n.Name
	overdue := p.Timers.Lasted(key, longhornLag)
	staying := timers.Poll(p.Timers, key, timers.Slow, func() (blockers []v1beta1.Blocker, _ error) {
		for _, manager := range p.Cluster.InstanceManagersOn(n.Name) {
			blocker, err := deleteBudgetIfDead(ctx, p, manager, overdue)
			if err != nil {
				return nil, err
			}
			blockers = append(blockers, blocker...)
		}
		return blockers, nil
	})
	return explain.Since(p.Timers.Began(key), staying)
}

// deleteBudgetIfDead returns a blocker if the instance manager still has a budget for engines afterwards.
func deleteBudgetIfDead(ctx context.Context, p *Pass, manager *foreign.InstanceManager, overdue bool) ([]v1beta1.Blocker, error) {
	if len(manager.Status.Engines) == 0 {
		return nil, nil
	}
	budget, err := p.Cluster.BlockingBudget(ctx, manager)
	if budget == nil {
		return nil, err
	}
	cached := p.Cluster.Storage()
	stays := func(objection string) ([]v1beta1.Blocker, error) {
		return []v1beta1.Blocker{explain.EngineBudget(manager, cached, objection)}, nil
	}
	switch objection := decide.ObjectionToEvicting(manager, cached, p.Record); {
	case objection != "":
		return stays(objection)
	case p.DisableHealing:
		return stays("healing is switched off")
	case !overdue:
		return stays("")
	}

	objection, err := liveObjectionToEvicting(ctx, p, manager.Name)
	if err != nil {
		return stays("Longhorn's objects cannot be read: " + err.Error())
	}
	if objection != "" {
		return stays(objection)
	}
	if err := p.confirm(ctx); err != nil {
		return nil, err
	}
	if err := kube.DisruptionBudgets.In(p.Cluster.Client, budget.Namespace).Delete(ctx, budget.Name, budget.UID); err != nil {
		return []v1beta1.Blocker{explain.UndeletedBudget(manager, cached, err)}, nil
	}
	p.tell("DisruptionBudgetDeleted", fmt.Sprintf("Deleted %s (%s), which Longhorn kept on node %s for dead engine %s",
		kube.DisruptionBudgets.Ref(budget.Namespace, budget.Name), budget.UID, manager.Spec.NodeID, explain.EnginesOf(manager)))
	return nil, nil
}

// liveObjectionToEvicting asks the API server: a cache is no proof that an engine is dead.
func liveObjectionToEvicting(ctx context.Context, p *Pass, name string) (string, error) {
	managers, err := foreign.InstanceManagers.In(p.Cluster.Client, contract.LonghornNamespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	if err != nil || len(managers) == 0 {
		return "its instance manager has gone", err
	}
	storage, err := replicas.Read(ctx, p.Cluster.Client)
	return decide.ObjectionToEvicting(managers[0], storage, p.Record), err
}
