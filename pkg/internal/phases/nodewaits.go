package phases

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/watched"
)

// nodeBlockers says what a node that has started is waiting for.
func (p *Pass) nodeBlockers(ctx context.Context, n *node) []v1beta1.Blocker {
	switch {
	case n.job != nil && !n.Ready:
		return []v1beta1.Blocker{nodeDown(n, "NodeNotReady", "the node is not Ready, so its Job cannot run")}
	case n.job != nil:
		return append(p.jobBlockers(n.job, n.Name), p.repoOutage(n)...)
	case n.Progress.State == v1beta1.NodePreDrained && !n.Ready:
		return []v1beta1.Blocker{nodeDown(n, "NodeNotReady", "the node is not Ready, so Rancher cannot finish with it"), p.rancherBlocker(n)}
	case n.Progress.State == v1beta1.NodePreDrained:
		return slices.Concat(p.stuckInstanceManagers(ctx, n), p.pausedCluster(ctx), []v1beta1.Blocker{p.rancherBlocker(n)})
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

func (p *Pass) rebootBlocker(n *node) v1beta1.Blocker {
	info := n.object.Status.NodeInfo
	blocker := v1beta1.Blocker{Object: kube.Nodes.Ref("", n.Name), Node: n.Name}
	switch {
	case !n.Ready:
		return nodeDown(n, "NodeNotBack", "the node has not come back from its reboot")
	case n.BootID == n.Progress.BootID:
		blocker.Reason, blocker.Message = "NodeNotRebooted", fmt.Sprintf("%s is installed, and the node has not rebooted yet", p.Record.Release.OS)
		blocker.Remedy = "see journalctl -u upgrade-reboot on the node; it is safe to reboot it by hand"
	default:
		blocker.Reason = "NodeVersionMismatch"
		blocker.Message = fmt.Sprintf("the node shows %s with kubelet %s, and should show %s with %s",
			info.OSImage, info.KubeletVersion, p.Record.Release.OS, p.Record.Release.Kubernetes)
		blocker.Remedy = "see journalctl -u rancher-system-agent on the node"
	}
	return blocker
}

func nodeDown(n *node, reason, message string) v1beta1.Blocker {
	if heartbeat := foreign.ReadyCondition(n.object).LastHeartbeatTime; !heartbeat.IsZero() {
		message += "; its last heartbeat was at " + heartbeat.UTC().Format(time.RFC3339)
	}
	if n.Etcd && !n.Single {
		message += "; it is a member of etcd, so losing another one may cost the cluster its quorum"
	}
	return v1beta1.Blocker{
		Reason:  reason,
		Object:  kube.Nodes.Ref("", n.Name),
		Node:    n.Name,
		Message: message,
		Remedy:  "look at the node's console; if it is dead for good, delete its Node and its Machine, and the upgrade goes on without it",
	}
}

const reasonBootedOldOS = "BootedOldOS"

func (p *Pass) rolledBack(n *node) v1beta1.Blocker {
	return v1beta1.Blocker{
		Reason:  reasonBootedOldOS,
		Object:  kube.Nodes.Ref("", n.Name),
		Node:    n.Name,
		Message: fmt.Sprintf("the node rebooted into %s instead of %s", n.object.Status.NodeInfo.OSImage, p.Record.Release.OS),
		Remedy:  "find out on the console why the new image did not boot (a full state partition is usual), and create a new plan to the same release",
	}
}

// rancherBlocker passes on what Rancher says it is doing, about one node or (with nil) about all.
func (p *Pass) rancherBlocker(n *node) v1beta1.Blocker {
	blocker := v1beta1.Blocker{
		Reason:  "WaitingForRancher",
		Object:  foreign.ControlPlanes.Ref(contract.FleetNamespace, foreign.LocalCluster),
		Message: "Rancher has not asked for the next node, nor finished",
		Remedy:  "see the log of Rancher in " + contract.RancherNamespace,
	}
	if n != nil {
		blocker.Node, blocker.Message = n.Name, "Rancher is draining the node and upgrading RKE2"
		if n.secret != nil && n.secret.Annotations[foreign.DrainErrorAnnotation] != "" {
			blocker.Reason, blocker.Object = "DrainBlocked", kube.Nodes.Ref("", n.Name)
			blocker.Message = "Rancher's drain keeps failing: " + p.withNodeNames(n.secret.Annotations[foreign.DrainErrorAnnotation])
			blocker.Remedy = "move the pods that it names, or relax their disruption budgets; Rancher tries again by itself"
			return blocker
		}
	}
	if plane := p.Cluster.ControlPlanes.Get(contract.FleetNamespace, foreign.LocalCluster); plane != nil {
		if ready := plane.Status.Conditions.Get("Ready"); !ready.True() && ready.Message != "" {
			blocker.Message = "Rancher says: " + p.withNodeNames(ready.Message)
			if strings.Contains(ready.Message, "probes") {
				blocker.Remedy = "if the probes of kube-controller-manager or kube-scheduler keep failing, their certificates have probably expired: rotate them on that node"
			}
		}
	}
	return blocker
}

// rancherBlockers says why nothing is happening while no node is in our hands.
func (p *Pass) rancherBlockers(ctx context.Context, nodes []*node) []v1beta1.Blocker {
	var skipped []v1beta1.Blocker
	finished := p.rancherFinished()
	for _, n := range nodes {
		if n.Progress.State == "" && (finished || p.configuredUnasked(n)) {
			skipped = append(skipped, v1beta1.Blocker{
				Reason: "NodeUpgradedWithoutHooks",
				Object: kube.Nodes.Ref("", n.Name),
				Node:   n.Name,
				Message: fmt.Sprintf("Rancher has given the node its new plan without calling the drain hooks; it runs %s with kubelet %s",
					n.object.Status.NodeInfo.OSImage, n.object.Status.NodeInfo.KubeletVersion),
				Remedy: "raise spec.rkeConfig.provisionGeneration of clusters.provisioning.cattle.io fleet-local/local by one: " +
					"Rancher drains every node again, and only the missed ones are rebooted",
			})
		}
	}
	if skipped != nil {
		return skipped
	}
	blockers := slices.Concat(p.pausedCluster(ctx), p.abandonedDrains(), []v1beta1.Blocker{p.rancherBlocker(nil)})
	for _, n := range nodes {
		if !n.Ready {
			blockers = append(blockers, nodeDown(n, "NodeNotReady", "the node is not Ready, which can hold Rancher up"))
		}
	}
	return blockers
}

// abandonedDrains names the drains of nodes that have been deleted, which never end by themselves.
func (p *Pass) abandonedDrains() (blockers []v1beta1.Blocker) {
	for _, secret := range p.Cluster.MachinePlans.List() {
		if machine := secret.Labels[foreign.MachineNameLabel]; watched.Draining(secret) && p.Cluster.NodeOfMachine(machine) == nil {
			blockers = append(blockers, v1beta1.Blocker{
				Reason:  "DrainAbandoned",
				Object:  kube.Secrets.Ref(secret.Namespace, secret.Name),
				Message: fmt.Sprintf("Rancher's drain of Machine %s is still open, and its node is gone", machine),
				Remedy:  fmt.Sprintf("kubectl delete machines.cluster.x-k8s.io -n %s %s; if this Secret outlives the Machine, delete it too", secret.Namespace, machine),
			})
		}
	}
	return blockers
}

// configuredUnasked reports whether Rancher is waiting for a node to apply a plan that came with no
// drain. It would wait for ever, because the node's agent is held until its pre-drain Job has run.
func (p *Pass) configuredUnasked(n *node) bool {
	plane := p.Cluster.ControlPlanes.Get(contract.FleetNamespace, foreign.LocalCluster)
	if plane == nil || n.secret == nil || !n.Ready || watched.Draining(n.secret) {
		return false
	}
	message := plane.Status.Conditions.Get("Ready").Message
	return strings.HasPrefix(message, "configuring") && !strings.Contains(message, "probes") &&
		slices.Contains(machineName.FindAllString(message, -1), n.secret.Labels[foreign.MachineNameLabel])
}

var machineName = regexp.MustCompile(`[a-z0-9]+(-[a-z0-9]+)+`)

// withNodeNames replaces the names of Machines, which operators never see, with their Nodes'.
func (p *Pass) withNodeNames(message string) string {
	return machineName.ReplaceAllStringFunc(message, func(word string) string {
		if node := p.Cluster.NodeOfMachine(word); node != nil {
			return node.Name
		}
		return word
	})
}
