package v1beta1

// Phase is where an upgrade stands.
type Phase string

// The values of status.currentPhase, in the order in which they are taken.
const (
	PhaseInitializing       Phase = "Initializing"
	PhaseInitialized        Phase = "Initialized"
	PhaseISODownloading     Phase = "ISODownloading"
	PhaseISODownloaded      Phase = "ISODownloaded"
	PhaseRepoCreating       Phase = "RepoCreating"
	PhaseRepoCreated        Phase = "RepoCreated"
	PhaseMetadataPopulating Phase = "MetadataPopulating"
	PhaseMetadataPopulated  Phase = "MetadataPopulated"
	PhaseImagePreloading    Phase = "ImagePreloading"
	PhaseImagePreloaded     Phase = "ImagePreloaded"
	PhaseClusterUpgrading   Phase = "ClusterUpgrading"
	PhaseClusterUpgraded    Phase = "ClusterUpgraded"
	PhaseNodeUpgrading      Phase = "NodeUpgrading"
	PhaseNodeUpgraded       Phase = "NodeUpgraded"
	PhaseCleaningUp         Phase = "CleaningUp"
	PhaseCleanedUp          Phase = "CleanedUp"
	PhaseSucceeded          Phase = "Succeeded"
	PhaseFailed             Phase = "Failed"
)

// Terminal reports whether the phase is one that a plan never leaves.
func (p Phase) Terminal() bool {
	return p == PhaseSucceeded || p == PhaseFailed
}

// NodeState is where one node stands.
type NodeState string

// The values of a node's state.
const (
	NodeImagePreloading         NodeState = "ImagePreloading"
	NodeImagePreloaded          NodeState = "ImagePreloaded"
	NodeImagePreloadFailed      NodeState = "ImagePreloadFailed"
	NodeUpgradePaused           NodeState = "UpgradePaused"
	NodePreDraining             NodeState = "PreDraining"
	NodeSingleNodeUpgrading     NodeState = "SingleNodeUpgrading"
	NodePreDrained              NodeState = "PreDrained"
	NodePreDrainFailed          NodeState = "PreDrainFailed"
	NodePostDraining            NodeState = "PostDraining"
	NodeWaitingReboot           NodeState = "WaitingReboot"
	NodePostDrained             NodeState = "PostDrained"
	NodeSingleNodeUpgraded      NodeState = "SingleNodeUpgraded"
	NodePostDrainFailed         NodeState = "PostDrainFailed"
	NodeSingleNodeUpgradeFailed NodeState = "SingleNodeUpgradeFailed"
	NodeImageCleaning           NodeState = "ImageCleaning"
	NodeImageCleaned            NodeState = "ImageCleaned"
	NodeImageCleanFailed        NodeState = "ImageCleanFailed"
)

// The types of an UpgradePlan's conditions.
const (
	ConditionAvailable   = "Available"
	ConditionProgressing = "Progressing"
	ConditionDegraded    = "Degraded"
	// ConditionReady is true once the plan has succeeded.
	ConditionReady = "Ready"
	// ConditionStalled is absent until a wait has outlasted the plan's patience, or the plan has failed.
	ConditionStalled = "Stalled"
	// ConditionFailoverSuspended is present, and true, while the plan keeps Harvester from moving VMs off a dead node.
	ConditionFailoverSuspended = "FailoverSuspended"
	// ConditionUndoIncomplete is present, and true, if the plan has ended without putting a setting back.
	ConditionUndoIncomplete = "UndoIncomplete"
)
