package evacuate

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// shortage is a quota that has no room for a migration's target pod.
type shortage struct {
	message, remedy string
	ranchers        bool
}

// findShortage returns the quota that keeps a VM from migrating, Rancher's before others, or nil.
// The remedy makes room for all of the node's VMs, one after the other.
func findShortage(ctx context.Context, job *step.Job, v view, vm vms.Verdict) (found *shortage, _ error) {
	quotas, err := kube.Quotas.In(job.Client, vm.VMI.Namespace).List(ctx, metav1.ListOptions{})
	var guests []*vms.Guest
	for _, other := range v.here {
		if other.WorthTrying() {
			guests = append(guests, other.Guest)
		}
	}
	stays := func(*vms.Guest) bool { return false }
	for _, quota := range quotas {
		if own, _ := vms.QuotaShortage(quota, []*vms.Guest{vm.Guest}, stays); own == "" || found != nil && !vms.IsRanchers(quota) {
			continue
		}
		message, remedy := vms.QuotaShortage(quota, append(guests, vm.Guest), stays)
		found = &shortage{message: message, remedy: remedy + "; or stop the VM yourself", ranchers: vms.IsRanchers(quota)}
	}
	return found, err
}
