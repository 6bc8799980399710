package evacuate

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// endedMigrations lists the upgrade's migrations off the node that are over, whichever pod made them.
func endedMigrations(ctx context.Context, job *step.Job, v view) (ended []contract.Migration, _ error) {
	ours, err := vms.Evacuations(ctx, job.Client, job.UpgradeID, job.NodeName)
	for _, m := range ours {
		entry := contract.Migration{
			VM: m.Namespace + "/" + m.VMIName(), To: m.Status.State.TargetNode, Failed: m.Status.Phase == "Failed",
			Started: m.CreationTimestamp, Ended: cmp.Or(m.Status.State.Ended, metav1.Now()),
		}
		if !m.Finished() {
			if slices.ContainsFunc(v.here, func(vm vms.Verdict) bool { return vm.Name() == entry.VM }) {
				continue
			}
			// KubeVirt moves the VMI before it ends the migration, and the node does not wait for that.
			vmi, err := foreign.VMIs.In(job.Client, m.Namespace).Find(ctx, m.VMIName())
			if err != nil || vmi == nil || vmi.Node() == "" || vmi.Node() == job.NodeName {
				continue
			}
			entry.To = vmi.Node()
		}
		ended = append(ended, entry)
	}
	return ended, err
}
