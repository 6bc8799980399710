package phases

import (
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/window"
)

const reasonOutsideWindow = "OutsideWindow"

// windowHolding keeps a node from starting outside the plan's maintenance window.
func (p *Pass) windowHolding(n *node) []v1beta1.Blocker {
	option := p.Plan.Spec.NodeUpgradeOption
	if option == nil || option.Window == nil {
		return nil
	}
	blocker := v1beta1.Blocker{Object: kube.Nodes.Ref("", n.Name), Node: n.Name, Remedy: "change or remove spec.nodeUpgradeOption.window"}
	allowed, err := window.Parse(*option.Window)
	if err != nil {
		blocker.Reason, blocker.Message = "WindowInvalid", err.Error()
		return []v1beta1.Blocker{blocker}
	}
	now := time.Now()
	if allowed.Open(now) {
		return nil
	}
	opens := allowed.NextOpen(now)
	// A timer stands still while the machine sleeps, and knows nothing of a clock that is set.
	p.recheckIn(min(opens.Sub(now), time.Minute))
	blocker.Reason, blocker.Message = reasonOutsideWindow, "the node is next, and the maintenance window opens at "+opens.Format(time.RFC3339)
	return []v1beta1.Blocker{blocker}
}
