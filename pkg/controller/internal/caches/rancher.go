package caches

import (
	"context"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// LocalCluster returns the provisioning Cluster, or nil.
func (c *Cluster) LocalCluster() *foreign.ProvisioningCluster {
	return c.Provisioning.Get(contract.FleetNamespace, foreign.LocalCluster)
}

// ControlPlane returns the RKEControlPlane, or nil.
func (c *Cluster) ControlPlane() *foreign.ControlPlane {
	return c.ControlPlanes.Get(contract.FleetNamespace, foreign.LocalCluster)
}

// CAPICluster reads Cluster API's Cluster from the API server. It has no cache, because its version changes in mid-upgrade.
func (c *Cluster) CAPICluster(ctx context.Context) (*foreign.CAPICluster, error) {
	capi, err := foreign.DiscoverCAPI(ctx, c.Client)
	if err != nil {
		return nil, err
	}
	return capi.Clusters.In(c.Client, contract.FleetNamespace).Get(ctx, foreign.LocalCluster)
}
