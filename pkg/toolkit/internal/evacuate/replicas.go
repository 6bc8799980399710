package evacuate

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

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
	check := func(ctx context.Context) ([]v1beta1.Blocker, error) {
		plan, err := job.Plan(ctx)
		if err != nil {
			return nil, err
		}
		current, err := job.Record(ctx)
		if err != nil {
			return nil, err
		}
		storage, err := replicas.ReadNode(ctx, job.Client, job.NodeName)
		if err != nil {
			return nil, err
		}
		return storage.Blockers(job.NodeName, nodestate.Busy(current), contract.WaivedVolumes(plan)), nil
	}
	// The wait reports an error that lasts.
	blockers, err := check(ctx)
	if err == nil && len(blockers) == 0 {
		return nil
	}
	// Only the volumes that are short now are watched. Any that falls short later is polled.
	short := sets.New[string]()
	for _, blocker := range blockers {
		short.Insert(blocker.Object.Name)
	}
	on := []kube.Source{
		kube.WatchAll(kube.Nodes, ""),
		kube.WatchOne(kube.UpgradePlans, "", job.PlanName),
		kube.WatchOne(kube.ConfigMaps, contract.HarvesterNamespace, record.Name),
	}
	for _, some := range kube.Among(foreign.EngineVolumeLabel, short) {
		on = append(on, kube.WatchAll(foreign.Volumes, contract.LonghornNamespace, some),
			kube.WatchAll(foreign.Engines, contract.LonghornNamespace, some), kube.WatchAll(foreign.Replicas, contract.LonghornNamespace, some))
	}
	return job.Wait(ctx, step.Wait{On: on, Every: 5 * time.Second, Check: check})
}
