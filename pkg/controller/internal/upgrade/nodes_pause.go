package upgrade

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// showPauses marks the paused nodes, and those that have been resumed and await their turn. It
// gives the note for the plan's condition.
func (p *Pass) showPauses(nodes []*node) (note string) {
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

// operatorHolding gives the pause or the window that keeps a node's turn from beginning.
func (p *Pass) operatorHolding(n *node) []v1beta1.Blocker {
	blockers, opens := upgradeplan.Holds(p.Plan, n.Name, time.Now())
	if !opens.IsZero() {
		// A timer stands still while the machine sleeps, and knows nothing of a clock that is set.
		p.recheckIn(min(time.Until(opens), time.Minute))
	}
	return blockers
}

// takeUp goes on with a turn that an earlier plan left, if the operator lets it. The node has kept its slot.
func (p *Pass) takeUp(ctx context.Context, n *node) ([]v1beta1.Blocker, error) {
	if held := p.operatorHolding(n); held != nil {
		return held, nil
	}
	n.Progress.Interrupted = false
	return nil, p.confirmPlan(ctx)
}
