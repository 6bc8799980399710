package upgrade

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// showStoppedVMs copies the record's list into the status, where it stays if the record is lost.
func showStoppedVMs(p *Pass) {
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

// warnOfVMsLeftOff leaves word of the VMs that nothing will start, as the plan may be about to go.
func warnOfVMsLeftOff(p *Pass) {
	for _, node := range slices.Sorted(maps.Keys(p.Record.StoppedVMs)) {
		if decide.OwesVMs(p.Plan, p.Record) {
			p.Warn("VMsLeftStopped", fmt.Sprintf("These VMs were stopped for node %s, and are still off: %s", node, strings.Join(p.Record.StoppedVMs[node], ", ")))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.Record.Notes)) {
		if node, found := strings.CutPrefix(key, record.LeftOffNote); found {
			p.Warn("VMsLeftStopped", fmt.Sprintf("These VMs were stopped for node %s, and the upgrade does not start them: %s", node, p.Record.Notes[key]))
		}
	}
}
