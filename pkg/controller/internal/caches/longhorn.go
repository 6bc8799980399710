package caches

import (
	"context"
	"slices"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
)

// Storage returns the cached view of Longhorn.
func (c *Cluster) Storage() replicas.Storage {
	return replicas.Storage{Nodes: c.ManagedNodes(), Volumes: c.Volumes.List(), Engines: c.Engines.List(), Replicas: c.Replicas.List()}
}

// InstanceManagersOn lists a node's instance managers.
func (c *Cluster) InstanceManagersOn(node string) []*foreign.InstanceManager {
	return slices.DeleteFunc(c.InstanceManagers.List(), func(manager *foreign.InstanceManager) bool { return manager.Spec.NodeID != node })
}

// BlockingBudget reads an instance manager's disruption budget from the API server. It returns nil
// unless the budget keeps the pod from being evicted.
func (c *Cluster) BlockingBudget(ctx context.Context, manager *foreign.InstanceManager) (*policyv1.PodDisruptionBudget, error) {
	budget, err := kube.DisruptionBudgets.In(c.Client, manager.Namespace).Find(ctx, manager.Name)
	if budget == nil || budget.Status.DisruptionsAllowed > 0 {
		return nil, err
	}
	return budget, nil
}
