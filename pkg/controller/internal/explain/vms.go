package explain

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

// VMNotRunning says why a VM that should run by now does not.
func (e Explainer) VMNotRunning(vm vms.Stopped, job jobs.Status) v1beta1.Blocker {
	ref := vm.Ref()
	blocker := v1beta1.Blocker{
		Reason: reasons.VMNotRunning, Object: ref, Node: vm.Node,
		Message: "the upgrade stopped the VM, and it is " + cmp.Or(vm.Says, "not running"),
		Remedy:  fmt.Sprintf("remove what keeps it from running: kubectl describe vm,vmi -n %s %s", ref.Namespace, ref.Name),
	}
	switch {
	case vm.Fate == vms.Unknown:
		blocker.Message = "the upgrade stopped the VM, and cannot read it: " + vm.Says
	case vm.Fate == vms.OverQuota:
		blocker.Message, blocker.Remedy = "the upgrade stopped the VM, and Harvester has halted it: "+vm.Says, "make room in the quota, and start the VM"
	case vm.Fate == vms.Off && job == jobs.Active:
		blocker.Remedy = "see what Job " + vm.Stop.Job + " waits for, or start the VM yourself"
	case vm.Fate == vms.Off:
		blocker.Remedy = fmt.Sprintf("start the VM yourself, or have its Job run again: kubectl delete job -n %s %s", contract.HarvesterNamespace, vm.Stop.Job)
	}
	blocker.Remedy += "; or go on without it: kubectl upgradeplan set --release-vms " + vm.ID
	return blocker
}

// StoppedVMs names the VMs that are off, for the top of a failed plan's status.
func StoppedVMs(stopped []v1beta1.StoppedVM) (blockers []v1beta1.Blocker) {
	for _, vm := range stopped {
		blockers = append(blockers, v1beta1.Blocker{
			Reason: reasons.VMStopped, Object: foreign.VMs.Ref(vm.Namespace, vm.Name), Node: vm.Node, Since: &metav1.Time{Time: vm.Since.Time},
			Message: "the upgrade stopped the VM, and has not seen it run again",
			Remedy:  "start the VM yourself; or, if it needs a node that is in mid-upgrade, finish that: kubectl upgradeplan retry",
		})
	}
	return FirstFew(blockers)
}

// FirstFew keeps blockers about VMs from crowding out the others.
func FirstFew(blockers []v1beta1.Blocker) []v1beta1.Blocker {
	const most = 10
	if more := len(blockers) - most; more > 0 {
		blockers = blockers[:most]
		blockers[most-1].Message += fmt.Sprintf("; status.stoppedVMs lists %d more", more)
	}
	return blockers
}
