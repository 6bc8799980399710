package node

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// requestRKE2 has Rancher upgrade a single node. With no new generation, it does so only once.
func (w *Work) requestRKE2() step.Step {
	return step.Step{Name: "request-rke2", Run: func(ctx context.Context, job *step.Job) error {
		if _, err := job.Record(ctx); err != nil {
			return err
		}
		clusters := foreign.ProvisioningClusters.In(job.Client, contract.FleetNamespace)
		_, err := clusters.Edit(ctx, foreign.LocalCluster, func(cluster *foreign.ProvisioningCluster) error {
			cluster.Spec.KubernetesVersion = w.iso.Kubernetes
			// Rancher manages no node of a cluster that has no rkeConfig.
			if cluster.Spec.RKEConfig == nil {
				cluster.Spec.RKEConfig = &foreign.RKEConfig{}
			}
			return nil
		})
		if kube.IsGone(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			return step.Permanent(err)
		}
		return err
	}}
}

// waitForRKE2 is needed after a drain too: Rancher may ask for post-drain before RKE2 has restarted.
func (w *Work) waitForRKE2() step.Step {
	return step.Step{Name: "wait-for-rke2", Run: func(ctx context.Context, job *step.Job) error {
		return job.Wait(ctx, step.Wait{
			On: []kube.Source{kube.WatchOne(kube.Nodes, "", job.NodeName)},
			Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
				node, err := kube.Nodes.In(job.Client, "").Get(ctx, job.NodeName)
				if err != nil || foreign.RunsKubelet(node, w.iso.Kubernetes) {
					return nil, err
				}
				return []v1beta1.Blocker{{
					Reason:  reasons.KubeletNotUpgraded,
					Object:  kube.Nodes.Ref("", job.NodeName),
					Message: fmt.Sprintf("the kubelet is %s and not yet %s", node.Status.NodeInfo.KubeletVersion, w.iso.Kubernetes),
					Remedy:  "if this lasts, read the journals of rancher-system-agent and RKE2 on the node",
				}}, nil
			},
		})
	}}
}

// removeRKE2Archives spares RKE2 from loading them again at each start.
func (w *Work) removeRKE2Archives() step.Step {
	return w.step("remove-rke2-archives", func(context.Context, *step.Job) error {
		return w.removeRKE2Files(w.dir)
	})
}
