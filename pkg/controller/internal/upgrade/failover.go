package upgrade

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// FailoverSuspended reports whether Harvester leaves the VMs of a dead node where they are, because of this plan.
func (p *Pass) FailoverSuspended() bool {
	mirrored := slices.ContainsFunc(p.Cluster.Upgrades.List(), func(u *foreign.Upgrade) bool { return u.Active() && foreign.MirrorsPlan(u) })
	return decide.FailoverSuspended(p.Plan, p.Record, mirrored)
}

// UntaintRecoveredNodes takes Harvester's taints off nodes that were down and are Ready again. Harvester does not
// while its failover is suspended, and with them a node gets no storage pods, for which the next node waits.
func (p *Pass) UntaintRecoveredNodes(ctx context.Context) error {
	if !p.Record.HeldBy(p.Plan) || !p.FailoverSuspended() {
		return nil
	}
	for _, node := range p.nodes {
		if !foreign.IsReady(node) || !slices.ContainsFunc(node.Spec.Taints, marksNodeDown) {
			continue
		}
		if err := p.confirm(ctx); err != nil {
			return err
		}
		_, err := kube.Nodes.In(p.Cluster.Client, "").EditSeen(ctx, node, func(node *corev1.Node) error {
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, marksNodeDown)
			return nil
		})
		if kube.IgnoreNotFound(err) != nil {
			return fmt.Errorf("remove Harvester's taints from node %s: %w", node.Name, err)
		}
		p.tell("NodeBackInService", fmt.Sprintf("Node %s is Ready again: removed the taints that it got while it was down", node.Name))
	}
	return nil
}

// marksNodeDown tells Harvester's drain taint, which has no value, from one that asks for an evacuation.
func marksNodeDown(taint corev1.Taint) bool {
	return taint.Key == corev1.TaintNodeOutOfService || taint.Key == "kubevirt.io/drain" && taint.Value == ""
}
