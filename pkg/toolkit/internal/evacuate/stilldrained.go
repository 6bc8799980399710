package evacuate

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// StillDrained holds a reboot until the node is out of service. Days may lie between a failed plan
// and the next, in which the node may have been uncordoned and given VMs and replicas again.
func StillDrained(ctx context.Context, job *step.Job) error {
	err := job.Wait(ctx, step.Wait{
		On: []kube.Source{kube.WatchOne(kube.Nodes, "", job.NodeName), kube.WatchAll(foreign.VMIs, "", vms.OnNode(job.NodeName))},
		Check: func(ctx context.Context) (blockers []v1beta1.Blocker, _ error) {
			node, err := kube.Nodes.In(job.Client, "").Get(ctx, job.NodeName)
			if err != nil {
				return nil, err
			}
			if !node.Spec.Unschedulable {
				blockers = append(blockers, inService(kube.Nodes.Ref("", node.Name), "the node was uncordoned after its drain", "kubectl cordon "+node.Name))
			}
			here, err := foreign.VMIs.In(job.Client, "").List(ctx, metav1.ListOptions{LabelSelector: vms.OnNode(job.NodeName)})
			for _, vmi := range here {
				if !vmi.Finished() {
					blockers = append(blockers, inService(foreign.VMIs.Ref(vmi.Namespace, vmi.Name), "the VM came to the node after its drain", "migrate or stop the VM"))
				}
			}
			return blockers, err
		},
	})
	if err != nil {
		return err
	}
	return waitForReplicas(ctx, job)
}

func inService(object v1beta1.ObjectReference, why, remedy string) v1beta1.Blocker {
	return v1beta1.Blocker{Reason: reasons.NodeInService, Object: object, Message: why + ", so the reboot is held", Remedy: remedy}
}
