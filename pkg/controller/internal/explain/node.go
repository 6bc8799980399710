package explain

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// Node says what a node that has started is waiting for.
func (e Explainer) Node(ctx context.Context, n *decide.Node) []v1beta1.Blocker {
	switch {
	case n.Job != nil && !n.Ready:
		return []v1beta1.Blocker{e.nodeDown(n, reasons.NodeNotReady, "the node is not Ready, so its Job cannot run")}
	case n.Job != nil:
		return append(e.Job(n.Job, n.Name), e.repoOutage(n)...)
	case n.Progress.State == v1beta1.NodePreDrained && !n.Ready:
		return []v1beta1.Blocker{e.nodeDown(n, reasons.NodeNotReady, "the node is not Ready, so Rancher cannot finish with it")}
	case n.Progress.State == v1beta1.NodePreDrained:
		return slices.Concat(e.lastReplicas(ctx, n), e.drainBlockers(ctx, n))
	case n.Progress.State == v1beta1.NodeWaitingReboot:
		return []v1beta1.Blocker{e.Reboot(n)}
	}
	return nil
}

// repoOutage names the repo when a Job that needs it has none.
func (e Explainer) repoOutage(n *decide.Node) []v1beta1.Blocker {
	repo := e.Cluster.Deployments.Get(contract.HarvesterNamespace, e.Record.Repo)
	if n.Progress.State == v1beta1.NodePreDraining || repo != nil && repo.Status.AvailableReplicas > 0 {
		return nil
	}
	blocker := e.Repo()
	blocker.Node = n.Name
	return []v1beta1.Blocker{blocker}
}

// nodeDown describes a node that is not Ready. Every healthy node is so for a while, during its reboot
// and as RKE2 restarts, so the talk of its death waits until that has lasted unusually long.
func (e Explainer) nodeDown(n *decide.Node, reason, message string) v1beta1.Blocker {
	blocker := v1beta1.Blocker{Reason: reason, Object: kube.Nodes.Ref("", n.Name), Node: n.Name}
	if !e.unusuallyLong(blocker) {
		if reason == reasons.NodeNotBack {
			message = "the node is rebooting"
		}
		blocker.Message, blocker.Remedy = message, "if it lasts, look at the node's console"
		return blocker
	}
	if heartbeat := foreign.ReadyCondition(n.Object).LastHeartbeatTime; !heartbeat.IsZero() {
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
	blocker.Message, blocker.Remedy = message, remedy
	return blocker
}

// unusuallyLong goes by the date that the status gives the wait, which outlives a restart of the manager.
func (e Explainer) unusuallyLong(wait v1beta1.Blocker) bool {
	for _, shown := range e.Plan.Status.Blockers {
		if shown.Since == nil || shown.Reason != wait.Reason || shown.Node != wait.Node {
			continue
		}
		rest := e.UsualWait - e.Timers.Since(shown.Since.Time)
		if rest > 0 {
			e.Timers.RecheckIn(rest)
		}
		return rest <= 0
	}
	return false
}

// Reboot says why a node whose Job has ended is not yet back on the new release.
func (e Explainer) Reboot(n *decide.Node) v1beta1.Blocker {
	info := n.Object.Status.NodeInfo
	blocker := v1beta1.Blocker{Object: kube.Nodes.Ref("", n.Name), Node: n.Name}
	switch {
	case !n.Ready:
		return e.nodeDown(n, reasons.NodeNotBack, "the node has not come back from its reboot")
	case n.RebootArmed():
		blocker.Reason, blocker.Message = reasons.NodeNotRebooted, fmt.Sprintf("%s is installed, and the node has not rebooted yet", e.Record.Release.OS)
		blocker.Remedy = "see journalctl -u upgrade-reboot on the node; it is safe to reboot it by hand"
	case n.OnTargetOS && n.OnTargetKubelet:
		blocker.Reason, blocker.Message = reasons.WaitingForRancher, "the node is back, and is released once Rancher has paused"
		blocker.Remedy = "none; that is awaited for only a few seconds"
	default:
		blocker.Reason = reasons.NodeVersionMismatch
		blocker.Message = fmt.Sprintf("the node shows %s with kubelet %s, and should show %s with %s",
			info.OSImage, info.KubeletVersion, e.Record.Release.OS, e.Record.Release.Kubernetes)
		blocker.Remedy = "repair what the node's log shows: journalctl -u rancher-system-agent -u rke2-server -u rke2-agent; " +
			"to run the node's Job again: kubectl upgradeplan abort; kubectl upgradeplan retry"
	}
	return blocker
}

// BootFailure describes a node that has booted the old OS, or will not reboot.
func (e Explainer) BootFailure(n *decide.Node) v1beta1.Blocker {
	blocker := v1beta1.Blocker{
		Reason: reasons.BootedOldOS, Object: kube.Nodes.Ref("", n.Name), Node: n.Name,
		Message: fmt.Sprintf("the node rebooted into %s instead of %s", n.Object.Status.NodeInfo.OSImage, e.Record.Release.OS),
		Remedy:  "find out on the console why the new image did not boot (a full state partition is usual), and create a new plan to the same release: kubectl upgradeplan retry",
	}
	if n.RebootArmed() {
		blocker.Reason, blocker.Message = reasons.RebootFailed, "the node did not reboot, which it does not if a VM is started on it at the last moment"
		blocker.Remedy = "if no VM was, see journalctl -u upgrade-reboot on the node; then: kubectl upgradeplan retry"
	}
	return blocker
}
