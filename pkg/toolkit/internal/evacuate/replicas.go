package evacuate

import (
	"context"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// waitForReplicas has no limit: only the operator may accept the risk to a volume.
func waitForReplicas(ctx context.Context, job *step.Job) error {
	return job.Wait(ctx, step.Wait{
		On: []kube.Source{
			kube.WatchAll(foreign.Volumes, contract.LonghornNamespace),
			kube.WatchAll(foreign.Engines, contract.LonghornNamespace),
			kube.WatchAll(foreign.Replicas, contract.LonghornNamespace),
			kube.WatchAll(kube.Nodes, ""),
			kube.WatchOne(kube.UpgradePlans, "", job.PlanName),
			kube.WatchOne(kube.ConfigMaps, contract.HarvesterNamespace, record.Name),
		},
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			plan, err := job.Plan(ctx)
			if err != nil {
				return nil, err
			}
			current, err := job.Record(ctx)
			if err != nil {
				return nil, err
			}
			storage, err := replicas.Read(ctx, job.Client)
			if err != nil {
				return nil, err
			}
			return storage.Blockers(job.NodeName, nodestate.Busy(current), contract.WaivedVolumes(plan)), nil
		},
	})
}
