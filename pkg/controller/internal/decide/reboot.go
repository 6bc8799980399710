package decide

import (
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// RebootLimit is how long a host needs to decide on an armed reboot. It first waits up to 30 s for
// the API server to learn of its pod's success.
const RebootLimit = 45 * time.Second

// RebootArmed reports whether a Job has arranged to end the boot that the node is in.
func (n *Node) RebootArmed() bool {
	if n.Job != nil {
		report := contract.ReportOf(n.Job)
		return report.Reboot == contract.RebootArmed && report.BootID == n.BootID
	}
	return n.Progress.State == v1beta1.NodeWaitingReboot && n.Progress.BootID != "" && n.Progress.BootID == n.BootID
}

// RebootOverdue reports whether the node's reboot has been armed for longer than the limit.
func (n *Node) RebootOverdue(t *timers.Timers, limit time.Duration) bool {
	return n.RebootArmed() && t.Lasted("the reboot of "+n.Name, limit)
}

// RebootCalledOff reports whether the host has declined its reboot, which it does if a VM has come
// since its Job. runsVM is asked only when the reboot is overdue.
func RebootCalledOff(n *Node, rec *record.Record, t *timers.Timers, limit time.Duration, runsVM func() bool) bool {
	if n.Progress.State != v1beta1.NodeWaitingReboot || !n.RebootOverdue(t, limit) {
		return false
	}
	// That VM may have been stopped again, and the others must not stay off for it.
	if len(rec.StoppedVMs[n.Name]) > 0 && n.RebootOverdue(t, 3*limit) {
		return true
	}
	t.RecheckIn(timers.Slow.Longest)
	return runsVM()
}
