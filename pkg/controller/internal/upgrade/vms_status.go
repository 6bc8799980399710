package upgrade

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// showStoppedVMs copies the record's list into the status, where it stays if the record is lost.
func (p *Pass) showStoppedVMs() {
	var shown []v1beta1.StoppedVM
	for _, node := range slices.Sorted(maps.Keys(p.Record.StoppedVMs)) {
		for _, id := range p.Record.StoppedVMs[node] {
			namespace, name, _ := strings.Cut(id, "/")
			since := cmp.Or(p.Record.Stops[id].Since, p.Plan.CreationTimestamp)
			shown = append(shown, v1beta1.StoppedVM{Namespace: namespace, Name: name, Node: node, Since: since})
		}
	}
	p.Plan.Status.StoppedVMs = shown
}

// StoppedVMBlockers names the VMs that are off, for the top of a failed plan's status.
func (p *Pass) StoppedVMBlockers() (blockers []v1beta1.Blocker) {
	for _, vm := range p.Plan.Status.StoppedVMs {
		blockers = append(blockers, v1beta1.Blocker{
			Reason: reasons.VMStopped, Object: foreign.VMs.Ref(vm.Namespace, vm.Name), Node: vm.Node, Since: &metav1.Time{Time: vm.Since.Time},
			Message: "the upgrade stopped the VM, and has not seen it run again",
			Remedy:  "start the VM yourself; or, if it needs a node that is in mid-upgrade, finish that: kubectl upgradeplan retry",
		})
	}
	return firstFew(blockers)
}

// firstFew keeps blockers about VMs from crowding out the others.
func firstFew(blockers []v1beta1.Blocker) []v1beta1.Blocker {
	const most = 10
	if more := len(blockers) - most; more > 0 {
		blockers = blockers[:most]
		blockers[most-1].Message += fmt.Sprintf("; status.stoppedVMs lists %d more", more)
	}
	return blockers
}

// warnOfVMsLeftOff leaves word of the VMs that nothing will start, as the plan may be about to go.
func (p *Pass) warnOfVMsLeftOff() {
	for _, node := range slices.Sorted(maps.Keys(p.Record.StoppedVMs)) {
		if p.owesVMs() {
			p.Warn("VMsLeftStopped", fmt.Sprintf("These VMs were stopped for node %s, and are still off: %s", node, strings.Join(p.Record.StoppedVMs[node], ", ")))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.Record.Notes)) {
		if node, found := strings.CutPrefix(key, record.LeftOffNote); found {
			p.Warn("VMsLeftStopped", fmt.Sprintf("These VMs were stopped for node %s, and the upgrade does not start them: %s", node, p.Record.Notes[key]))
		}
	}
}
