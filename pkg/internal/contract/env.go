package contract

// ToolkitProgram is the program that the upgrade's pods run.
const ToolkitProgram = "upgrade-toolkit"

// JobContainer names the container of the Jobs that the manager makes.
const JobContainer = "apply"

// ExitPermanent is the toolkit's exit code for a failure that another try cannot cure.
const ExitPermanent = 3

// Environment of every toolkit pod but the repo.
const (
	EnvPlanName = "HARVESTER_UPGRADEPLAN_NAME"
	EnvPlanUID  = "HARVESTER_UPGRADEPLAN_UID"
	// EnvWork names the work for people: the Job's type, or else its component.
	EnvWork          = "HARVESTER_UPGRADE_WORK"
	EnvRepoURL       = "HARVESTER_UPGRADE_REPO_URL"
	EnvSourceVersion = "HARVESTER_UPGRADE_SOURCE_VERSION"
	EnvTargetVersion = "HARVESTER_UPGRADE_TARGET_VERSION"
	// EnvUpgradeID is the record's ID: it stays the same when another plan resumes the upgrade.
	EnvUpgradeID    = "HARVESTER_UPGRADE_ID"
	EnvPodName      = "HARVESTER_UPGRADE_POD_NAME"
	EnvPodNamespace = "HARVESTER_UPGRADE_POD_NAMESPACE"
	EnvJobName      = "HARVESTER_UPGRADE_JOB_NAME"
)

// Environment of the pods that work for one node.
const (
	EnvNodeName = "HARVESTER_UPGRADE_NODE_NAME"
	// EnvHostRoot is where the host's root is mounted. restore-vm has none.
	EnvHostRoot = "HARVESTER_UPGRADE_HOST_ROOT"
	// EnvHostLauncher names a program to run host commands through, called as chroot(8) is.
	// Without it the toolkit changes root itself.
	EnvHostLauncher = "HARVESTER_UPGRADE_HOST_LAUNCHER"
)

// Environment of single subcommands.
const (
	// EnvStaleImages gives cleanup the images to remove, separated by spaces.
	EnvStaleImages = "IMAGES"
	// EnvCertificateDays tells inspect-host for how many days RKE2's certificates must stay valid.
	EnvCertificateDays = "HARVESTER_UPGRADE_CERTIFICATE_DAYS"
	// EnvToolkitImage gives cluster-upgrade the image for the Plan that it makes.
	EnvToolkitImage = "HARVESTER_UPGRADE_TOOLKIT_IMAGE"
	// EnvCAPIWindow gives cluster-upgrade the time for which Cluster API must stay settled.
	EnvCAPIWindow = "HARVESTER_UPGRADE_CAPI_WINDOW"
	// EnvNoHealing is "true" when cluster-upgrade must not roll back a release that is not its own to upgrade.
	EnvNoHealing = "HARVESTER_UPGRADE_NO_HEALING"
	// EnvKeepOS is "true" for a post-drain on a node that has finished: it must not write the OS or reboot.
	EnvKeepOS = "HARVESTER_UPGRADE_KEEP_OS"
)
