package clusterupgrade

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// waitForCAPI waits until Cluster API has been quiet for the whole window, which gives Rancher
// Turtles the time to take it over. Its API version changes meanwhile, so each read asks anew.
func waitForCAPI(ctx context.Context, job *step.Job) error {
	blocker := func(reason, message, remedy string) v1beta1.Blocker {
		object := v1beta1.ObjectReference{Kind: "Cluster.cluster.x-k8s.io", Namespace: contract.FleetNamespace, Name: foreign.LocalCluster}
		return v1beta1.Blocker{Reason: reason, Object: object, Message: message, Remedy: remedy}
	}
	settling := blocker(reasons.ClusterAPISettling, fmt.Sprintf("it must stay Provisioned and unchanged for %s", job.CAPIWindow),
		"none is needed; if this lasts, find out what keeps changing the object")
	var lastGeneration int64
	return job.Wait(ctx, step.Wait{
		On:       []kube.Source{watchCAPICluster},
		Every:    time.Second,
		Steady:   job.CAPIWindow,
		Settling: settling,
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			capi, err := foreign.DiscoverCAPI(ctx, job.Client)
			if err != nil {
				return nil, err
			}
			cluster, err := capi.Clusters.In(job.Client, contract.FleetNamespace).Get(ctx, foreign.LocalCluster)
			if err != nil {
				return nil, err
			}
			changed := lastGeneration != 0 && lastGeneration != cluster.Generation
			lastGeneration = cluster.Generation
			pauses := rancher.Pauses(cluster, nil)
			switch status := cluster.Status; {
			case len(pauses) > 0:
				return []v1beta1.Blocker{blocker(reasons.ClusterAPIPaused, pauses[0].Message, pauses[0].Remedy)}, nil
			case status.Phase != "Provisioned" || status.ObservedGeneration != cluster.Generation:
				return []v1beta1.Blocker{blocker(reasons.ClusterAPINotSettled,
					fmt.Sprintf("its phase is %q, as of generation %d of %d", status.Phase, status.ObservedGeneration, cluster.Generation),
					"look at its conditions and at the pods of capi-controller-manager")}, nil
			case changed:
				// The change came and was dealt with between two checks: the window starts again.
				return []v1beta1.Blocker{settling}, nil
			}
			return nil, nil
		},
	})
}

func watchCAPICluster(ctx context.Context, client *kube.Client) (watch.Interface, error) {
	capi, err := foreign.DiscoverCAPI(ctx, client)
	if err != nil {
		return nil, err
	}
	return kube.WatchOne(capi.Clusters, contract.FleetNamespace, foreign.LocalCluster)(ctx, client)
}
