package upgrade

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// ignoresPlans matches the versions of Harvester whose node-down controller knows only the built-in Upgrade.
var ignoresPlans = regexp.MustCompile(`^[vV]?1\.([0-8]\b|9\.0-rc[123]\b)`)

// FailoverSuspended reports whether Harvester leaves the VMs of a dead node where they are, because of this plan.
func (p *Pass) FailoverSuspended() bool {
	if p.Plan.Status.CurrentPhase.Terminal() {
		return false
	}
	running := p.Plan.Status.PreviousVersion
	// The target's controller takes over at some moment of the cluster's upgrade.
	if p.Record != nil && p.Record.Release != nil && p.Record.Steps[record.StepCommitted] {
		running = p.Record.Release.Harvester
	} else if p.Record == nil && p.Plan.Status.ReleaseMetadata != nil {
		running = p.Plan.Status.ReleaseMetadata.Harvester
	}
	return running != "" && !ignoresPlans.MatchString(running) ||
		slices.ContainsFunc(p.Cluster.Upgrades.List(), func(u *foreign.Upgrade) bool { return u.Active() && checks.MirrorsPlan(u) })
}

// WelcomeBack takes Harvester's taints off nodes that were down and are Ready again. Harvester does not
// while its failover is suspended, and with them a node gets no storage pods, for which the next node waits.
func (p *Pass) WelcomeBack(ctx context.Context) error {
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
