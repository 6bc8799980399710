package clusterupgrade

import (
	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// untyped reads a kind whole, for a change inside a list, which a patch replaces whole.
func untyped[T any](k kube.Kind[T]) kube.Kind[kube.Untyped] {
	return kube.Kind[kube.Untyped](k)
}

// Four kinds are called Cluster, so these go by the names that kubectl takes.
var (
	localFleetCluster        = v1beta1.ObjectReference{Kind: "clusters.fleet.cattle.io", Namespace: contract.FleetNamespace, Name: foreign.LocalCluster}
	localProvisioningCluster = v1beta1.ObjectReference{Kind: "clusters.provisioning.cattle.io", Namespace: contract.FleetNamespace, Name: foreign.LocalCluster}
	localManagementCluster   = v1beta1.ObjectReference{Kind: "clusters.management.cattle.io", Name: foreign.LocalCluster}
)
