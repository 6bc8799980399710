package upgrade

import (
	"context"
	"slices"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// nodeBlockers says what a node that has started is waiting for.
func (p *Pass) nodeBlockers(ctx context.Context, n *node) []v1beta1.Blocker {
	switch {
	case n.job != nil && !n.Ready:
		return []v1beta1.Blocker{nodeDown(n, reasons.NodeNotReady, "the node is not Ready, so its Job cannot run")}
	case n.job != nil:
		return append(p.jobBlockers(n.job, n.Name), p.repoOutage(n)...)
	case n.Progress.State == v1beta1.NodePreDrained && !n.Ready:
		return []v1beta1.Blocker{nodeDown(n, reasons.NodeNotReady, "the node is not Ready, so Rancher cannot finish with it")}
	case n.Progress.State == v1beta1.NodePreDrained:
		return slices.Concat(p.stuckInstanceManagers(ctx, n), p.drainBlockers(ctx, n))
	case n.Progress.State == v1beta1.NodeWaitingReboot:
		return []v1beta1.Blocker{p.rebootBlocker(n)}
	}
	return nil
}

// repoOutage names the repo when a Job that needs it has none.
func (p *Pass) repoOutage(n *node) []v1beta1.Blocker {
	repo := p.Cluster.Deployments.Get(contract.HarvesterNamespace, p.Record.Repo)
	if n.Progress.State == v1beta1.NodePreDraining || repo != nil && repo.Status.AvailableReplicas > 0 {
		return nil
	}
	blocker := p.repoBlocker()
	blocker.Node = n.Name
	return []v1beta1.Blocker{blocker}
}

func nodeDown(n *node, reason, message string) v1beta1.Blocker {
	if heartbeat := foreign.ReadyCondition(n.object).LastHeartbeatTime; !heartbeat.IsZero() {
		message += "; its last heartbeat was at " + heartbeat.UTC().Format(time.RFC3339)
	}
	if n.Etcd && !n.Single {
		message += "; it is a member of etcd, so losing another one may cost the cluster its quorum"
	}
	remedy := "look at the node's console, and bring it back"
	if !n.Single {
		// Harvester deletes the Machine with the Node.
		remedy += "; if it is dead for good, power it off, and the upgrade goes on without it after: kubectl delete node " + n.Name
	}
	return v1beta1.Blocker{
		Reason:  reason,
		Object:  kube.Nodes.Ref("", n.Name),
		Node:    n.Name,
		Message: message,
		Remedy:  remedy,
	}
}
