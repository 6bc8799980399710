package upgrade

import (
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// showPauses marks the paused nodes, and those that have been resumed and await their turn. It
// gives the note for the plan's condition.
func showPauses(p *Pass, nodes []*decide.Node) (note string) {
	listed, err := options.PausedNodes(p.Plan)
	var paused []string
	for _, n := range nodes {
		switch {
		case n.Progress.State != "" && !n.Progress.Interrupted:
		case listed.Has(n.Name):
			paused = append(paused, n.Name)
			p.showNode(n.Name, v1beta1.NodeUpgradeStatus{
				State: v1beta1.NodeUpgradePaused, Reason: "AdministrativelyPaused", Message: "Node upgrade paused as requested by the user",
			})
		case err == nil && p.Plan.Status.NodeUpgradeStatuses[n.Name].State == v1beta1.NodeUpgradePaused:
			p.showNode(n.Name, v1beta1.NodeUpgradeStatus{
				State: v1beta1.NodeUpgradePaused, Reason: "Resumed", Message: "Node upgrade resumed; waiting for its turn",
			})
		}
	}
	if paused == nil {
		return ""
	}
	slices.Sort(paused)
	return "node upgrade paused: " + strings.Join(paused, ", ")
}
