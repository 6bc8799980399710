package planner

import (
	"context"
	"errors"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// provisioning copies the Cluster's spec to the control plane, and the control plane's readiness back.
type provisioning struct {
	loop          *standin.Loop
	behaviour     scenario.Rancher
	clusters      *standin.Store[provisioningCluster]
	controlPlanes *standin.Store[controlPlane]
}

func registerProvisioning(cluster *standin.Cluster, behaviour scenario.Rancher) {
	p := &provisioning{behaviour: behaviour}
	p.loop = cluster.NewLoop("provisioning", p.sync)
	p.clusters = standin.Watch[provisioningCluster](p.loop, clusterKind)
	p.controlPlanes = standin.Watch[controlPlane](p.loop, controlPlaneKind)
}

func (p *provisioning) sync(ctx context.Context) error {
	cluster := p.clusters.Get(standin.FleetLocal, standin.LocalCluster)
	if cluster == nil || cluster.Spec.RKEConfig == nil {
		return nil
	}
	spec := specFor(cluster.Spec.KubernetesVersion, *cluster.Spec.RKEConfig)
	plane, err := p.controlPlanes.Ensure(ctx, &controlPlane{ObjectMeta: standin.Named(cluster.Namespace, cluster.Name), Spec: spec})
	if err != nil {
		return err
	}
	_, specErr := p.controlPlanes.Update(ctx, plane, func(plane *controlPlane) { plane.Spec = spec })

	ready := plane.Status.Conditions.Get("Ready")
	const lag = "conditions"
	if ready.Status == cluster.Status.Conditions.Get("Updated").Status {
		p.loop.Forget(lag)
	} else if !p.loop.Elapsed(lag, p.behaviour.ConditionDelay.Duration) {
		ready = standin.Condition{}
	}
	_, err = p.clusters.UpdateStatus(ctx, cluster, func(cluster *provisioningCluster) {
		// The generation counts as observed long before anything has been rolled out.
		cluster.Status.ObservedGeneration = cluster.Generation
		cluster.Status.ClusterName = standin.LocalCluster
		if ready.Status == "" {
			return
		}
		// Neither of these goes back: they tell of the cluster's agent, and not of the planner.
		cluster.Status.Ready = true
		cluster.Status.Conditions.Set("Ready", true, "", "")
		for _, ready.Type = range []string{"Updated", "Provisioned"} {
			cluster.Status.Conditions.Put(ready)
		}
	})
	return errors.Join(specErr, err)
}
