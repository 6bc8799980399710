package phases

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/options"
)

// reasonNodePaused marks a wait that the operator asked for.
const reasonNodePaused = "NodePaused"

// pauses are the nodes that the operator holds back and that have not started.
type pauses struct {
	nodes sets.Set[string]
	// unreadable is set when the operator's wish cannot be read, which holds every node.
	unreadable error
}

// showPauses marks the paused nodes, and those that have been resumed and await their turn.
func (p *Pass) showPauses(nodes []*node) pauses {
	listed, err := options.PausedNodes(p.Plan)
	paused := pauses{nodes: sets.New[string](), unreadable: err}
	for _, n := range nodes {
		switch {
		case n.Progress.State != "":
		case listed.Has(n.Name):
			paused.nodes.Insert(n.Name)
			p.showNode(n.Name, v1beta1.NodeUpgradeStatus{
				State: v1beta1.NodeUpgradePaused, Reason: "AdministrativelyPaused", Message: "Node upgrade paused as requested by the user",
			})
		case err == nil && p.Plan.Status.NodeUpgradeStatuses[n.Name].State == v1beta1.NodeUpgradePaused:
			p.showNode(n.Name, v1beta1.NodeUpgradeStatus{
				State: v1beta1.NodeUpgradePaused, Reason: "Resumed", Message: "Node upgrade resumed; waiting for its turn",
			})
		}
	}
	return paused
}

func (ps pauses) note() string {
	if ps.nodes.Len() == 0 {
		return ""
	}
	return "node upgrade paused: " + strings.Join(sets.List(ps.nodes), ", ")
}

// holding says why a node that could start must not.
func (ps pauses) holding(n *node) []v1beta1.Blocker {
	blocker := v1beta1.Blocker{Object: kube.Nodes.Ref("", n.Name), Node: n.Name}
	switch {
	case ps.nodes.Has(n.Name):
		blocker.Reason, blocker.Message = reasonNodePaused, "the node is next, and the plan pauses it"
		blocker.Remedy = "kubectl upgradeplan resume " + n.Name
	case ps.unreadable != nil && n.Progress.State == "":
		blocker.Reason, blocker.Message = "PauseListUnreadable", ps.unreadable.Error()
		blocker.Remedy = "correct or remove the annotation"
	default:
		return nil
	}
	return []v1beta1.Blocker{blocker}
}
