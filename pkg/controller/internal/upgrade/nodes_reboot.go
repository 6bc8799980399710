package upgrade

import (
	"fmt"
	"slices"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

func (p *Pass) rebootBlocker(n *node) v1beta1.Blocker {
	info := n.object.Status.NodeInfo
	blocker := v1beta1.Blocker{Object: kube.Nodes.Ref("", n.Name), Node: n.Name}
	switch {
	case !n.Ready:
		return nodeDown(n, reasons.NodeNotBack, "the node has not come back from its reboot")
	case n.rebootArmed():
		blocker.Reason, blocker.Message = reasons.NodeNotRebooted, fmt.Sprintf("%s is installed, and the node has not rebooted yet", p.Record.Release.OS)
		blocker.Remedy = "see journalctl -u upgrade-reboot on the node; it is safe to reboot it by hand"
	default:
		blocker.Reason = reasons.NodeVersionMismatch
		blocker.Message = fmt.Sprintf("the node shows %s with kubelet %s, and should show %s with %s",
			info.OSImage, info.KubeletVersion, p.Record.Release.OS, p.Record.Release.Kubernetes)
		blocker.Remedy = "repair what the node's log shows: journalctl -u rancher-system-agent -u rke2-server -u rke2-agent; " +
			"to run the node's Job again: kubectl upgradeplan abort; kubectl upgradeplan retry"
	}
	return blocker
}

// rebootArmed reports whether a Job has arranged to end the boot that the node is in.
func (n *node) rebootArmed() bool {
	if n.job != nil {
		report := contract.ReportOf(n.job)
		return report.Reboot == contract.RebootArmed && report.BootID == n.BootID
	}
	return n.Progress.State == v1beta1.NodeWaitingReboot && n.Progress.BootID != "" && n.Progress.BootID == n.BootID
}

// rebootOverdue reports whether a host whose reboot is armed has had so many times as long as it needs to decide on it.
func (p *Pass) rebootOverdue(n *node, times int) bool {
	// The host waits up to 30 s for the API server to learn of its pod's success.
	const limit = 45 * time.Second
	return p.lasted("the reboot of "+n.Name, time.Duration(times)*p.atMost(limit))
}

// rebootCalledOff reports whether a VM has come to the node since its Job, for which the host does not reboot.
func (p *Pass) rebootCalledOff(n *node) bool {
	if n.Progress.State != v1beta1.NodeWaitingReboot || !n.rebootArmed() || !p.rebootOverdue(n, 1) {
		return false
	}
	// That VM may have been stopped again, and the others must not stay off for it.
	if len(p.Record.StoppedVMs[n.Name]) > 0 && p.rebootOverdue(n, 3) {
		return true
	}
	p.recheckIn(slowestDiagnosis)
	return slices.ContainsFunc(p.Cluster.VMs.List(), func(launcher *foreign.PodLoad) bool { return launcher.Node == n.Name })
}

func (p *Pass) bootFailure(n *node) v1beta1.Blocker {
	blocker := v1beta1.Blocker{
		Reason: reasons.BootedOldOS, Object: kube.Nodes.Ref("", n.Name), Node: n.Name,
		Message: fmt.Sprintf("the node rebooted into %s instead of %s", n.object.Status.NodeInfo.OSImage, p.Record.Release.OS),
		Remedy:  "find out on the console why the new image did not boot (a full state partition is usual), and create a new plan to the same release",
	}
	if n.rebootArmed() {
		blocker.Reason, blocker.Message = reasons.RebootFailed, "the node did not reboot, which it does not if a VM is started on it at the last moment"
		blocker.Remedy = "if no VM was, see journalctl -u upgrade-reboot on the node; then: kubectl upgradeplan retry"
	}
	return blocker
}
