// Package nodestate is the nodes' state machine: pure functions from what is observed to the next
// state and action. Whoever calls them must store the new state before acting on it.
package nodestate

import (
	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// Observation is what is known of one node.
type Observation struct {
	Name     string
	Progress record.Node
	// Single is set in a cluster of one node, which has no hooks and one Job.
	Single bool
	// Etcd is set for a member of etcd, which must be away alone.
	Etcd bool
	// Tier is where Rancher takes the node.
	Tier rancher.Tier

	// PreRequested and PostRequested are set while Rancher waits for that hook's answer.
	PreRequested, PostRequested bool

	// JobStatus is that of the Job that JobFor names, and BootToLeave the boot that it arranged to end.
	JobStatus   jobs.Status
	BootToLeave string
	// RebootCalledOff is set if the host will not leave that boot by itself.
	RebootCalledOff bool

	BootID                      string
	Ready                       bool
	OnTargetOS, OnTargetKubelet bool
}

// Decision is what to do about one node.
type Decision struct {
	Progress record.Node
	// Failed is the failure state to show, if the node has failed.
	Failed v1beta1.NodeState
	// BootFailed says that the failure is not a Job's: the node has booted the old OS, or will not reboot.
	BootFailed bool
}

// JobFor returns the Job that a node's state needs, if any.
func JobFor(progress record.Node) (contract.JobType, bool) {
	switch progress.State {
	case v1beta1.NodePreDraining:
		return contract.PreDrain, true
	case v1beta1.NodePostDraining:
		return contract.PostDrain, true
	case v1beta1.NodeSingleNodeUpgrading:
		return contract.SingleNodeUpgrade, true
	}
	return "", false
}

// Advance moves a node that has started by one state at most. Starting is Start's business.
func Advance(o Observation) Decision {
	next := Decision{Progress: o.Progress}
	switch o.Progress.State {
	case v1beta1.NodePreDraining:
		switch o.JobStatus {
		case jobs.Succeeded:
			next.Progress.State = v1beta1.NodePreDrained
		case jobs.Failed:
			next.Failed = v1beta1.NodePreDrainFailed
		}
	case v1beta1.NodePreDrained:
		if o.PostRequested {
			next.Progress.State = v1beta1.NodePostDraining
		}
	case v1beta1.NodePostDraining, v1beta1.NodeSingleNodeUpgrading:
		switch o.JobStatus {
		case jobs.Succeeded:
			next.Progress.State, next.Progress.BootID = v1beta1.NodeWaitingReboot, o.BootToLeave
		case jobs.Failed:
			next.Failed = o.outcome(v1beta1.NodePostDrainFailed, v1beta1.NodeSingleNodeUpgradeFailed)
		}
	case v1beta1.NodeWaitingReboot:
		needsReboot := o.Progress.BootID != ""
		rebooted := o.BootID != "" && o.BootID != o.Progress.BootID
		switch {
		case !o.Ready || needsReboot && !rebooted && !o.RebootCalledOff:
		case o.OnTargetOS && o.OnTargetKubelet:
			next.Progress.State = o.outcome(v1beta1.NodePostDrained, v1beta1.NodeSingleNodeUpgraded)
			next.Progress.Interrupted = false
		case needsReboot && !o.OnTargetOS:
			next.Failed, next.BootFailed = o.outcome(v1beta1.NodePostDrainFailed, v1beta1.NodeSingleNodeUpgradeFailed), true
		}
	}
	return next
}

func (o Observation) outcome(multi, single v1beta1.NodeState) v1beta1.NodeState {
	if o.Single {
		return single
	}
	return multi
}

// Done reports whether the node has finished its current round.
func Done(progress record.Node) bool {
	return progress.State == v1beta1.NodePostDrained || progress.State == v1beta1.NodeSingleNodeUpgraded
}

// Upgraded reports whether the node has ever finished.
func Upgraded(progress record.Node) bool { return Done(progress) || progress.Round > 0 }

// InFlight reports whether the node has started a round and not finished it.
func InFlight(progress record.Node) bool { return progress.State != "" && !Done(progress) }

// Retry returns the state from which a later plan takes a node up. What the earlier plan saw may be
// days old, so a Job whose result has not been acted on runs again.
func Retry(o Observation) record.Node {
	progress := o.Progress
	progress.Interrupted = InFlight(progress)
	switch {
	case progress.State == v1beta1.NodePreDrained && o.PreRequested:
		progress.State = v1beta1.NodePreDraining
	case progress.State == v1beta1.NodeWaitingReboot && !Done(Advance(o).Progress):
		progress.State = o.outcome(v1beta1.NodePostDraining, v1beta1.NodeSingleNodeUpgrading)
	}
	return progress
}

// MayAnswerPre reports whether Rancher may drain the node (safety rule 3).
func MayAnswerPre(progress record.Node) bool {
	switch progress.State {
	case v1beta1.NodePreDrained, v1beta1.NodePostDraining, v1beta1.NodeWaitingReboot:
		return !progress.Interrupted
	}
	return false
}

// MayAnswerPost reports whether Rancher may uncordon the node and go on (safety rule 3).
func MayAnswerPost(progress record.Node) bool { return progress.State == v1beta1.NodePostDrained }
