package caches

import (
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
