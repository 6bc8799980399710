package rancher

import (
	"context"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/util/retry"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

var crdKind = standin.Kind{APIVersion: "apiextensions.k8s.io/v1", Name: "CustomResourceDefinition"}

// ServeCAPI makes Cluster API serve the versions that it has in a release: v1beta2 only from v1.8 on.
func ServeCAPI(ctx context.Context, cluster *standin.Cluster, release scenario.Release) error {
	crds := standin.Client[apiextensionsv1.CustomResourceDefinition](cluster, crdKind)
	return standin.Each([]string{"clusters.cluster.x-k8s.io", "machines.cluster.x-k8s.io"}, func(name string) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			crd, err := crds.Fetch(ctx, "", name)
			if err != nil {
				return err
			}
			_, err = crds.Update(ctx, crd, func(crd *apiextensionsv1.CustomResourceDefinition) {
				for i, version := range crd.Spec.Versions {
					if version.Name == "v1beta2" {
						crd.Spec.Versions[i].Served = release.Line() >= 8
					}
				}
			})
			return err
		})
	})
}

// takeOverCAPI gives the cluster a new generation, as every new Rancher does.
func (r *server) takeOverCAPI(ctx context.Context, version string) error {
	// The watch breaks when the CRD changes, so the cache is of no use here.
	cluster, err := r.capiClusters.Fetch(ctx, standin.FleetLocal, standin.LocalCluster)
	if err != nil {
		return err
	}
	if _, err := r.capiClusters.Update(ctx, cluster, func(cluster *standin.CAPICluster) { cluster.Spec.ControlPlaneEndpoint.Port++ }); err != nil {
		return err
	}
	return ServeCAPI(ctx, r.cluster, r.releaseOf(version))
}

// observeCAPICluster leaves the phase at Provisioned even while the cluster is paused.
func (r *server) observeCAPICluster(ctx context.Context, cluster *standin.CAPICluster) error {
	_, err := r.capiClusters.UpdateStatus(ctx, cluster, func(cluster *standin.CAPICluster) {
		cluster.Status.Phase, cluster.Status.ObservedGeneration = "Provisioned", cluster.Generation
	})
	return err
}
