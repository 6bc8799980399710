// Package reasons lists the values of a blocker's reason. Each has a heading in docs/troubleshooting.md.
package reasons

import "slices"

// Waits that usually end by themselves.
const (
	// ChecksRunning means that the pre-flight checks are running.
	ChecksRunning = "ChecksRunning"
	// EarlierPlanEnding means that another plan is stopping its Jobs or undoing its changes.
	EarlierPlanEnding = "EarlierPlanEnding"
	// BuiltInUpgradeActive means that Harvester's own upgrade is running or cleaning up.
	BuiltInUpgradeActive = "BuiltInUpgradeActive"
	// DedicatedManagerStarting means that an embedded manager is handing over.
	DedicatedManagerStarting = "DedicatedManagerStarting"
	// MirrorUpgradeRemains means that the dashboard's Upgrade must go before the target release sees it.
	MirrorUpgradeRemains = "MirrorUpgradeRemains"
	// ISOImporting means that the ISO is being downloaded or uploaded.
	ISOImporting = "ISOImporting"
	// RepoNotReady means that the repo has too few pods.
	RepoNotReady = "RepoNotReady"
	// RepoNotAnswering means that the API server cannot reach the repo yet.
	RepoNotAnswering = "RepoNotAnswering"
	// JobRunning means that a Job is at work, and waits for nothing.
	JobRunning = "JobRunning"
	// JobStopping means that the plan is ending, and a Job's pod has not.
	JobStopping = "JobStopping"
	// PodNotRunning means that a Job has no running pod.
	PodNotRunning = "PodNotRunning"
	// Retrying means that a step has met an error that may pass.
	Retrying = "Retrying"
	// HostJobNotStarted means that system-upgrade-controller has yet to come to a node.
	HostJobNotStarted = "HostJobNotStarted"
	// ClusterAPISettling means that Cluster API must stay unchanged for a while.
	ClusterAPISettling = "ClusterAPISettling"
	// ClusterAPINotSettled means that Cluster API has not observed its last change.
	ClusterAPINotSettled = "ClusterAPINotSettled"
	// RolloutPending means that a Deployment is rolling out.
	RolloutPending = "RolloutPending"
	// RancherNotUpgraded means that Rancher does not show its new version.
	RancherNotUpgraded = "RancherNotUpgraded"
	// ChartRepoStale means that Rancher has not read a chart repository again.
	ChartRepoStale = "ChartRepoStale"
	// HelmReleaseNotDeployed means that Rancher has not upgraded Fleet or its webhook.
	HelmReleaseNotDeployed = "HelmReleaseNotDeployed"
	// FleetNotReady means that Fleet's local cluster is not ready.
	FleetNotReady = "FleetNotReady"
	// ChartNotReady means that a ManagedChart is not deployed at its new version.
	ChartNotReady = "ChartNotReady"
	// BundleNotReady means that a Fleet Bundle is not ready.
	BundleNotReady = "BundleNotReady"
	// KubeVirtNotUpgraded means that KubeVirt has not deployed its new version.
	KubeVirtNotUpgraded = "KubeVirtNotUpgraded"
	// LonghornNotUpgraded means that Longhorn's managers have not rolled out.
	LonghornNotUpgraded = "LonghornNotUpgraded"
	// InstanceManagerNotRunning means that a storage node lacks its new instance manager.
	InstanceManagerNotRunning = "InstanceManagerNotRunning"
	// CRDMissing means that a CRD of the new release is not installed.
	CRDMissing = "CRDMissing"
	// AddonNotDeployed means that an enabled add-on is not deployed at its new version.
	AddonNotDeployed = "AddonNotDeployed"
	// NodeQueued means that as many nodes are away as may be.
	NodeQueued = "NodeQueued"
	// DrainRequestOutOfTurn means that a node's drain request is from an earlier rollout.
	DrainRequestOutOfTurn = "DrainRequestOutOfTurn"
	// NoRoomForVM means that with one more worker away, a VM would fit nowhere.
	NoRoomForVM = "NoRoomForVM"
	// VolumeReplicasShort means that a volume cannot spare the node's replica yet.
	VolumeReplicasShort = "VolumeReplicasShort"
	// StaleHookAnswer means that an earlier upgrade's answer to a drain hook is being removed.
	StaleHookAnswer = "StaleHookAnswer"
	// VMMigrating means that a VM is migrating, or waits for its turn.
	VMMigrating = "VMMigrating"
	// VMStopping means that a VM is shutting down.
	VMStopping = "VMStopping"
	// VMArriving means that a VM that was sent to the node before its cordon has yet to leave again.
	VMArriving = "VMArriving"
	// WaitingForRancher means that Rancher is draining a node, upgrading RKE2 or choosing the next node.
	WaitingForRancher = "WaitingForRancher"
	// KubeletNotUpgraded means that a kubelet does not have its new version.
	KubeletNotUpgraded = "KubeletNotUpgraded"
	// NodeNotRebooted means that the new OS is written, and the node is in the same boot.
	NodeNotRebooted = "NodeNotRebooted"
	// NodeNotBack means that the node is rebooting.
	NodeNotBack = "NodeNotBack"
	// KubeVirtUnavailable means that KubeVirt's API does not answer the Job that starts VMs.
	KubeVirtUnavailable = "KubeVirtUnavailable"
	// VMNotStarted means that KubeVirt has not taken up a stopped VM.
	VMNotStarted = "VMNotStarted"
	// VMNotRunning means that a stopped VM does not run again yet.
	VMNotRunning = "VMNotRunning"
	// ComponentNotReady means that a component has yet to recover at the end.
	ComponentNotReady = "ComponentNotReady"
	// HealthGate means that the next node waits for a VM or a component to recover from the last.
	HealthGate = "HealthGate"
	// More means that the status has no room for the other blockers.
	More = "More"
)

// Waits that the operator has asked for. They never count as a stall.
const (
	// NodePaused means that the plan pauses the next node.
	NodePaused = "NodePaused"
	// OutsideWindow means that the maintenance window is closed.
	OutsideWindow = "OutsideWindow"
	// PlanPaused means that the operator has paused the whole plan.
	PlanPaused = "PlanPaused"
	// Prepared means that a plan with spec.prepareOnly has done all that it may.
	Prepared = "Prepared"
	// Soaking means that the cluster must stay healthy for a while before the next node.
	Soaking = "Soaking"
)

// Waits that usually last until somebody acts.
const (
	// CheckCouldNotRun means that a check cannot read what it needs.
	CheckCouldNotRun = "CheckCouldNotRun"
	// CheckBlocks means that the checks, repeated after a wait, have found a blocker.
	CheckBlocks = "CheckBlocks"
	// VersionMissing means that the plan has been applied before its Version.
	VersionMissing = "VersionMissing"
	// UnknownPhase means that a newer manager began the plan.
	UnknownPhase = "UnknownPhase"
	// ImporterFailing means that the ISO's importer keeps failing.
	ImporterFailing = "ImporterFailing"
	// HostJobLost means that system-upgrade-controller does not make a node's Job.
	HostJobLost = "HostJobLost"
	// ClusterAPIPaused means that Cluster API is paused during the cluster upgrade.
	ClusterAPIPaused = "ClusterAPIPaused"
	// ClusterPaused means that Cluster API or the RKEControlPlane is paused during the nodes' upgrade.
	ClusterPaused = "ClusterPaused"
	// PauseListUnreadable means that the built-in Upgrade's pause annotation is not valid.
	PauseListUnreadable = "PauseListUnreadable"
	// WindowInvalid means that the maintenance window is not valid.
	WindowInvalid = "WindowInvalid"
	// VMCannotMove means that something outside a VM keeps it on its node.
	VMCannotMove = "VMCannotMove"
	// VMNotMigratable means that a VM can never leave its node, and may not be stopped.
	VMNotMigratable = "VMNotMigratable"
	// VMPaused means that a VM that must be stopped is paused.
	VMPaused = "VMPaused"
	// VMStopFailed means that KubeVirt refuses to stop a VM.
	VMStopFailed = "VMStopFailed"
	// DrainBlocked means that a disruption budget or an error holds Rancher's drain.
	DrainBlocked = "DrainBlocked"
	// DrainAbandoned means that Rancher drains a node that the upgrade does not know.
	DrainAbandoned = "DrainAbandoned"
	// LastReplica means that the node has a volume's last working replica.
	LastReplica = "LastReplica"
	// InstanceManagerBudget means that Longhorn protects the node's instance manager.
	InstanceManagerBudget = "InstanceManagerBudget"
	// NodeUpgradedWithoutHooks means that Rancher has passed over a node without calling the drain hooks.
	NodeUpgradedWithoutHooks = "NodeUpgradedWithoutHooks"
	// NodeInService means that a drained node has been put back into service.
	NodeInService = "NodeInService"
	// NodeNotReady means that a node is down, and not for its reboot.
	NodeNotReady = "NodeNotReady"
	// NodeVersionMismatch means that a node is back without both the new OS and the new kubelet.
	NodeVersionMismatch = "NodeVersionMismatch"
	// VMStopped means that a VM was off when its plan failed.
	VMStopped = "VMStopped"
	// HeldForResume means that an object stays as it is for the plan that finishes the upgrade.
	HeldForResume = "HeldForResume"
	// UndoRefused means that a saved value cannot be put back.
	UndoRefused = "UndoRefused"
	// RequestRefused means that a request of the manager's keeps failing.
	RequestRefused = "RequestRefused"
)

// Causes of a failure. They stay in the status of a plan that has ended.
const (
	// CheckFailed means that a pre-flight check has found a blocker.
	CheckFailed = "CheckFailed"
	// ISOImportFailed means that Harvester gave up on the ISO, or its image does not exist.
	ISOImportFailed = "ISOImportFailed"
	// ISOCheckFailed means that the ISO is damaged, or does not suit the cluster.
	ISOCheckFailed = "ISOCheckFailed"
	// InspectionFailed means that a host or the cluster would break a later step.
	InspectionFailed = "InspectionFailed"
	// JobFailed means that a Job has failed for good.
	JobFailed = "JobFailed"
	// BootedOldOS means that a node fell back to its old OS.
	BootedOldOS = "BootedOldOS"
	// RebootFailed means that a node did not reboot.
	RebootFailed = "RebootFailed"
	// ComponentFailed means that a component has not recovered at the end.
	ComponentFailed = "ComponentFailed"
)

// Class is what a reason means for the operator.
type Class int

// The classes, one for each group of reasons above.
const (
	Progress Class = iota
	Requested
	NeedsOperator
	Failure
)

// ByClass has every reason once.
var ByClass = map[Class][]string{
	Progress: {
		ChecksRunning, EarlierPlanEnding, BuiltInUpgradeActive, DedicatedManagerStarting, MirrorUpgradeRemains,
		ISOImporting, RepoNotReady, RepoNotAnswering, JobRunning, JobStopping, PodNotRunning, Retrying,
		HostJobNotStarted, ClusterAPISettling, ClusterAPINotSettled, RolloutPending, RancherNotUpgraded,
		ChartRepoStale, HelmReleaseNotDeployed, FleetNotReady, ChartNotReady, BundleNotReady, KubeVirtNotUpgraded,
		LonghornNotUpgraded, InstanceManagerNotRunning, CRDMissing, AddonNotDeployed, NodeQueued,
		DrainRequestOutOfTurn, NoRoomForVM, VolumeReplicasShort, StaleHookAnswer, VMMigrating, VMStopping, VMArriving,
		WaitingForRancher, KubeletNotUpgraded, NodeNotRebooted, NodeNotBack, KubeVirtUnavailable, VMNotStarted,
		VMNotRunning, ComponentNotReady, HealthGate, More,
	},
	Requested: {
		NodePaused, OutsideWindow, PlanPaused, Prepared, Soaking,
	},
	NeedsOperator: {
		CheckCouldNotRun, CheckBlocks, VersionMissing, UnknownPhase, ImporterFailing, HostJobLost, ClusterAPIPaused, ClusterPaused,
		PauseListUnreadable, WindowInvalid, VMCannotMove, VMNotMigratable, VMPaused, VMStopFailed, DrainBlocked,
		DrainAbandoned, LastReplica, InstanceManagerBudget, NodeUpgradedWithoutHooks, NodeInService, NodeNotReady,
		NodeVersionMismatch, VMStopped, HeldForResume, UndoRefused, RequestRefused,
	},
	Failure: {
		CheckFailed, ISOImportFailed, ISOCheckFailed, InspectionFailed, JobFailed, BootedOldOS, RebootFailed,
		ComponentFailed,
	},
}

// Is reports whether a reason is of a class. One from a newer release is of none.
func Is(reason string, class Class) bool { return slices.Contains(ByClass[class], reason) }
