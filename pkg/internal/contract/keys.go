// Package contract holds what the manager, the toolkit and operators agree on: keys, names,
// environment variables and Job reports. One release starts a plan and the next may finish it,
// so entries are only ever added.
package contract

// Prefix begins every label and annotation of ours.
const Prefix = "management.harvesterhci.io/"

// Namespaces of a Harvester cluster.
const (
	HarvesterNamespace = "harvester-system"
	RancherNamespace   = "cattle-system"
	FleetNamespace     = "fleet-local"
	LonghornNamespace  = "longhorn-system"
)

// DrainingLabel is on a Node from its evacuation until it is back from its reboot. The manager's pods
// tolerate the cordon, and only a label can make them prefer other nodes.
const DrainingLabel = Prefix + "draining"

// Labels on a plan's children.
const (
	PlanLabel      = Prefix + "upgrade-plan"
	ComponentLabel = Prefix + "upgrade-component"
	NodeLabel      = Prefix + "node"
	JobTypeLabel   = Prefix + "job-type"
)

// Values of ComponentLabel.
const (
	ComponentISO             = "iso"
	ComponentRepo            = "repo"
	ComponentImagePreload    = "image-preload"
	ComponentInspectHost     = "inspect-host"
	ComponentInspectCluster  = "inspect-cluster"
	ComponentClusterUpgrade  = "cluster-upgrade"
	ComponentHoldAgent       = "skip-restart-rancher-system-agent"
	ComponentSkipManifests   = "skip-manifests-apply"
	ComponentUnskipManifests = "skip-manifests-remove"
	ComponentNodeUpgrade     = "node-upgrade"
	ComponentImageCleanup    = "image-cleanup"
)

// JobType is a value of JobTypeLabel, and the toolkit subcommand that the Job runs.
type JobType string

// The Jobs that run for one node.
const (
	PreDrain          JobType = "pre-drain"
	PostDrain         JobType = "post-drain"
	SingleNodeUpgrade JobType = "single-node-upgrade"
	RestoreVM         JobType = "restore-vm"
)

// Annotations that the manager and the toolkit write.
const (
	PreHookAnnotation        = Prefix + "pre-hook"
	PostHookAnnotation       = Prefix + "post-hook"
	PendingOSImageAnnotation = Prefix + "pendingOSImage"
	ReportAnnotation         = Prefix + "report"

	// On a child that belongs to the upgrade rather than to one of its plans: the record's ID.
	UpgradeIDAnnotation = Prefix + "upgrade-id"

	// On a system-upgrade-controller Plan: how often it was prodded to make a missing Job again.
	// It copies an annotation without "cattle.io/" in its key into its pods, and so replaces every running Job.
	RetriggerAnnotation = "harvester.cattle.io/upgrade-retriggered"

	// On a node Job: its node's full name, which a label may be too short for; and for a Job
	// that may reboot, the boot that it was made for and the OS that it installs.
	NodeAnnotation     = Prefix + "node"
	BootIDAnnotation   = Prefix + "boot-id"
	TargetOSAnnotation = Prefix + "target-os"

	// On the plan, for tools that read upstream's keys. The record holds the values that count.
	ReplenishmentIntervalAnnotation = Prefix + "replica-replenishment-wait-interval"
	DeschedulerAnnotation           = Prefix + "descheduler-was-enabled"
)

// Annotations with which an operator steers a running plan.
const (
	// AbortAnnotation, when true, ends the plan as Failed as soon as its Jobs have stopped.
	AbortAnnotation = Prefix + "abort"
	// PausedAnnotation, when true, holds the plan before its next phase or node.
	PausedAnnotation = Prefix + "paused"
	// PausedNodesAnnotation lists nodes that must not start, in addition to those of the spec.
	PausedNodesAnnotation = Prefix + "paused-nodes"
	// SkipHealthGateAnnotation, when true, lets a node start whatever the one before it has left unhealthy.
	SkipHealthGateAnnotation = Prefix + "skip-health-gate"
	// PatienceAnnotation is how long a wait may last before the plan counts as stalled, such as "2h".
	PatienceAnnotation = Prefix + "patience"
	// HostJobDeadlineAnnotation is how long a preload or cleanup Job may take on one node, such as "6h".
	HostJobDeadlineAnnotation = Prefix + "host-job-deadline"
	// ReleaseVMsAnnotation lists stopped VMs, as namespace/name, that the plan need not start again.
	// The manager removes it once it has been obeyed.
	ReleaseVMsAnnotation = Prefix + "release-vms"
	// SuspendSchedulesAnnotation, when true, suspends the backup schedules for the length of the upgrade.
	SuspendSchedulesAnnotation = Prefix + "suspend-backup-schedules"
)

// Finalizer holds a running plan until its changes are undone or handed to the record.
const Finalizer = Prefix + "upgradeplan-cleanup"

// ServiceAccounts of the upgrade's pods.
const (
	ClusterServiceAccount = "harvester-upgrade-cluster"
	NodeServiceAccount    = "harvester-upgrade-node"
	// HostServiceAccount lives in RancherNamespace, beside system-upgrade-controller's Jobs.
	HostServiceAccount = "harvester-upgrade-host"
)

// Sources of the events on a plan.
const (
	ControllerEventSource = "upgradeplan-controller"
	DetectorEventSource   = "vm-live-migrate-detector"
	RestoreEventSource    = "restore-vm"
	// OperatorEventSource is the manager too, where it tells of what the operator has decided.
	OperatorEventSource = "upgradeplan-operator"
)
