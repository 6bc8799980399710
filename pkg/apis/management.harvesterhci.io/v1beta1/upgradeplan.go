package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:scope=Cluster,shortName=up;ups
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="VERSION",type=string,JSONPath=`.spec.version`
// +kubebuilder:printcolumn:name="CURRENTPHASE",type=string,JSONPath=`.status.currentPhase`
// +kubebuilder:printcolumn:name="AVAILABLE",type=string,JSONPath=`.status.conditions[?(@.type=="Available")].status`
// +kubebuilder:printcolumn:name="PROGRESSING",type=string,JSONPath=`.status.conditions[?(@.type=="Progressing")].status`
// +kubebuilder:printcolumn:name="DEGRADED",type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].status`
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="TARGET",type=string,JSONPath=`.status.summary.target`
// +kubebuilder:printcolumn:name="STATE",type=string,JSONPath=`.status.summary.state`
// +kubebuilder:printcolumn:name="NODES",type=string,JSONPath=`.status.summary.nodes`
// +kubebuilder:printcolumn:name="WAITING",type=string,JSONPath=`.status.summary.waiting`

// UpgradePlan upgrades the cluster to another Harvester release. Creating one starts the upgrade:
// the ISO is fetched, its images are preloaded, the cluster's components are upgraded, and each
// node is drained, upgraded and rebooted. Only one plan runs at a time.
type UpgradePlan struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says which release to install, and how.
	Spec UpgradePlanSpec `json:"spec"`

	// status is the progress of the upgrade. Only the upgrade manager writes it.
	// +kubebuilder:default={conditions: {{type: Ready, status: Unknown, reason: Pending, message: "the upgrade manager has not seen the plan yet", lastTransitionTime: "1970-01-01T00:00:00Z"}}}
	// +optional
	Status UpgradePlanStatus `json:"status,omitempty"`
}

// UpgradePlanSpec says which release to install, and how.
// +kubebuilder:validation:XValidation:rule="has(self.version) || has(self.image)",message="at least one of spec.version or spec.image must be set"
// +kubebuilder:validation:XValidation:rule="has(self.version) == has(oldSelf.version) && (!has(self.version) || self.version == oldSelf.version)",message="spec.version is immutable after creation"
// +kubebuilder:validation:XValidation:rule="has(self.image) == has(oldSelf.image) && (!has(self.image) || self.image == oldSelf.image)",message="spec.image is immutable after creation"
// +kubebuilder:validation:XValidation:rule="has(self.upgrade) == has(oldSelf.upgrade) && (!has(self.upgrade) || self.upgrade == oldSelf.upgrade)",message="spec.upgrade is immutable after creation"
type UpgradePlanSpec struct {
	// version names the harvesterhci.io Version in harvester-system whose ISO to install or, if
	// there is none, the cluster-scoped management.harvesterhci.io Version of that name. It is not
	// looked up when image is set. It cannot be changed.
	// +kubebuilder:validation:MinLength=1
	// +optional
	Version string `json:"version,omitempty"`

	// image names a VirtualMachineImage in harvester-system that holds the ISO. It may still be
	// importing, and the upgrade never deletes it. It wins over version and cannot be changed.
	// +optional
	Image string `json:"image,omitempty"`

	// upgrade is the tag of the toolkit image that runs the repository and every Job. When unset,
	// the manager's own toolkit runs, until the ISO brings one. It cannot be changed.
	// +optional
	Upgrade string `json:"upgrade,omitempty"`

	// force skips the check that the running release may be upgraded to the ISO's release.
	// Every other check still runs.
	// +optional
	Force bool `json:"force,omitempty"`

	// prepareOnly makes the plan download, verify, preload and inspect, and then wait in phase
	// ImagePreloaded, where an abort still undoes everything. Set it to false to go on.
	// +optional
	PrepareOnly bool `json:"prepareOnly,omitempty"`

	// imagePreloadOption controls how the new images are loaded onto the nodes.
	// +optional
	ImagePreloadOption *ImagePreloadOption `json:"imagePreloadOption,omitempty"`

	// nodeUpgradeOption controls when nodes are upgraded.
	// +optional
	NodeUpgradeOption *NodeUpgradeOption `json:"nodeUpgradeOption,omitempty"`

	// restoreVM consents to stopping the VMs that cannot be live-migrated off a node, and has them
	// started again after the node's reboot. Without it such a VM holds its node. If only one node
	// ran VMs when the upgrade began, every VM is stopped, and started again unless this is false.
	// +optional
	RestoreVM *bool `json:"restoreVM,omitempty"`
}

// ImagePreloadOption controls how the new images are loaded onto the nodes.
type ImagePreloadOption struct {
	// concurrency is how many nodes load images at once. 0 means all of them. A negative number
	// skips the preload, so a registry must serve the images. A change has no effect once the
	// preload has begun.
	// +optional
	Concurrency *int `json:"concurrency,omitempty"`
}

// NodeUpgradeOption controls when nodes are upgraded.
type NodeUpgradeOption struct {
	// pauseNodes lists nodes whose upgrade must not start. Remove a name to resume that node.
	// A node whose VMs have begun to leave goes on. A paused node holds up the nodes behind it.
	// +listType=set
	// +kubebuilder:validation:items:MinLength=1
	// +optional
	PauseNodes []string `json:"pauseNodes,omitempty"`

	// order lists the workers to take first, in that order. They follow the management nodes, whose
	// order is Rancher's. The other workers come last.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	// +optional
	Order []string `json:"order,omitempty"`

	// maxUnavailable is how many workers may be upgraded at once: a number, or a percentage of the
	// workers, rounded down but never below 1. The default is 1. Management nodes always go alone,
	// and workers go together only while every volume keeps its replicas and the VMs have room.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 : self.matches('^([1-9][0-9]{0,5}|([1-9][0-9]?|100)%)$')",message="must be a number from 1, or a percentage from 1% to 100%"
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// window limits when the cluster's upgrade, and each node's, may start. What is under way finishes.
	// +optional
	Window *MaintenanceWindow `json:"window,omitempty"`

	// soak is how long the cluster must have been healthy after one node before the next may start,
	// such as 10m. The default is no wait.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,5}(h|m|s)){1,3})$`
	// +optional
	Soak *metav1.Duration `json:"soak,omitempty"`
}

// MaintenanceWindow is a weekly span of wall-clock time.
type MaintenanceWindow struct {
	// days are the days on which the window opens, such as Sat, Saturday or Mon-Fri. The default is every day.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=7
	// +kubebuilder:validation:items:Pattern=`^(?i)(mon(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|fri(day)?|sat(urday)?|sun(day)?)(-(mon(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|fri(day)?|sat(urday)?|sun(day)?))?$`
	// +optional
	Days []string `json:"days,omitempty"`

	// start is when the window opens, as HH:MM.
	// +kubebuilder:validation:Pattern=`^([01]?[0-9]|2[0-3]):[0-5][0-9]$`
	Start string `json:"start"`

	// end is when the window closes, as HH:MM. One that is not after start falls on the next day.
	// +kubebuilder:validation:Pattern=`^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$`
	End string `json:"end"`

	// timeZone is an IANA name such as Europe/Berlin. The default is UTC.
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}

// UpgradePlanStatus is the progress of an upgrade.
type UpgradePlanStatus struct {
	// conditions summarise the plan. Available is True until the plan has finished. Progressing is
	// True while it works, with the phase as its reason. Degraded is True after an error or a failure.
	// Stalled is True when one of the blockers has lasted unusually long, or the plan has failed.
	// Ready is True once the plan has succeeded.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// currentPhase is where the upgrade stands. Succeeded and Failed are final.
	// +optional
	CurrentPhase Phase `json:"currentPhase,omitempty"`

	// phaseTransitionTimestamps lists each value that currentPhase has taken, in order.
	// +listType=atomic
	// +optional
	PhaseTransitionTimestamps []PhaseTransitionTimestamp `json:"phaseTransitionTimestamps,omitempty"`

	// summary is the plan in a few words, for kubectl get.
	// +optional
	Summary Summary `json:"summary,omitzero"`

	// orders keeps what the annotations abort, paused and paused-nodes last said. It counts while an
	// annotation is absent, so that applying a manifest again cannot take an order back.
	// +optional
	Orders Orders `json:"orders,omitzero"`

	// previousVersion is the Harvester version that ran when the upgrade began.
	// +optional
	PreviousVersion string `json:"previousVersion,omitempty"`

	// singleNode names the node of a cluster that has only one.
	// +optional
	SingleNode string `json:"singleNode,omitempty"`

	// version is the Version as it was when the upgrade began. It is absent with spec.image.
	// +optional
	Version *VersionSnapshot `json:"version,omitempty"`

	// isoImageID names the VirtualMachineImage in harvester-system that holds the ISO.
	// +optional
	ISOImageID string `json:"isoImageID,omitempty"`

	// releaseMetadata describes the release in the ISO.
	// +optional
	ReleaseMetadata *ReleaseMetadata `json:"releaseMetadata,omitempty"`

	// nodeUpgradeStatuses gives the state of each node, by name.
	// +mapType=atomic
	// +optional
	NodeUpgradeStatuses map[string]NodeUpgradeStatus `json:"nodeUpgradeStatuses,omitempty"`

	// provisionGeneration is the value written to Rancher's provisioning Cluster to start the
	// upgrade of the nodes. It is absent before that, and on a single node.
	// +optional
	ProvisionGeneration *int `json:"provisionGeneration,omitempty"`

	// stoppedVMs lists every VM that the upgrade has stopped and that does not run again yet. A plan
	// that has finished keeps the list as it was at its end.
	// +listType=atomic
	// +optional
	StoppedVMs []StoppedVM `json:"stoppedVMs,omitempty"`

	// blockers lists what the upgrade is waiting for, sorted and capped. After a failure it lists
	// what is being held for the plan that will finish the upgrade.
	// +listType=atomic
	// +optional
	Blockers []Blocker `json:"blockers,omitempty"`
}

// Summary is a plan in a few words.
type Summary struct {
	// target is the release that the plan installs, or its Version or image until the ISO has been read.
	// +optional
	Target string `json:"target,omitempty"`

	// state is Running, Paused, Stalled, Aborting, Succeeded or Failed.
	// +optional
	State string `json:"state,omitempty"`

	// nodes says how many of the nodes run the new release, such as 2/5.
	// +optional
	Nodes string `json:"nodes,omitempty"`

	// waiting is the reason of the blocker that matters most, with its node if it has one.
	// +optional
	Waiting string `json:"waiting,omitempty"`
}

// Orders are what an operator has told a running plan.
type Orders struct {
	// abort ends the plan as Failed.
	// +optional
	Abort bool `json:"abort,omitempty"`

	// paused holds the whole plan before its next phase or node.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// pausedNodes must not start, in addition to those of the spec.
	// +listType=atomic
	// +optional
	PausedNodes []string `json:"pausedNodes,omitempty"`
}

// PhaseTransitionTimestamp says when currentPhase took a value.
type PhaseTransitionTimestamp struct {
	// phase is the value that was taken.
	Phase Phase `json:"phase"`

	// phaseTransitionTimestamp is when it was taken.
	PhaseTransitionTimestamp metav1.Time `json:"phaseTransitionTimestamp"`
}

// VersionSnapshot is the part of a Version that an upgrade needs.
type VersionSnapshot struct {
	// isoURL is where the ISO is downloaded from. A plan's status shows it without credentials or query.
	ISOURL string `json:"isoURL"`

	// isoChecksum is the SHA-512 of the ISO, in hexadecimal.
	// +optional
	ISOChecksum string `json:"isoChecksum,omitempty"`
}

// ReleaseMetadata describes a release, in the words of its ISO's harvester-release.yaml.
type ReleaseMetadata struct {
	// harvester is the Harvester version.
	// +optional
	Harvester string `json:"harvester,omitempty"`

	// harvesterChart is the version of Harvester's Helm chart.
	// +optional
	HarvesterChart string `json:"harvesterChart,omitempty"`

	// os is the name that an upgraded Node shows as its OS image.
	// +optional
	OS string `json:"os,omitempty"`

	// kubernetes is the RKE2 version.
	// +optional
	Kubernetes string `json:"kubernetes,omitempty"`

	// rancher is the version of the embedded Rancher.
	// +optional
	Rancher string `json:"rancher,omitempty"`

	// monitoringChart is the version of the monitoring chart.
	// +optional
	MonitoringChart string `json:"monitoringChart,omitempty"`

	// minUpgradableVersion is the oldest Harvester version that may be upgraded to this release.
	// +optional
	MinUpgradableVersion string `json:"minUpgradableVersion,omitempty"`
}

// NodeUpgradeStatus is the progress of one node.
type NodeUpgradeStatus struct {
	// state is where the node stands. It only moves forward.
	// +optional
	State NodeState `json:"state,omitempty"`

	// reason is a one-word cause for a pause or a failure.
	// +optional
	Reason string `json:"reason,omitempty"`

	// message explains the reason.
	// +optional
	Message string `json:"message,omitempty"`
}

// StoppedVM is a VirtualMachine that is off because of the upgrade.
type StoppedVM struct {
	// namespace is the VM's.
	Namespace string `json:"namespace"`

	// name is the VM's.
	Name string `json:"name"`

	// node is the node for whose upgrade the VM was stopped.
	Node string `json:"node"`

	// since is when the VM was stopped.
	Since metav1.Time `json:"since"`
}

// Blocker is one thing that the upgrade is waiting for.
type Blocker struct {
	// reason names the kind of wait in one word.
	Reason string `json:"reason"`

	// object is what is being waited for.
	// +optional
	Object ObjectReference `json:"object,omitempty"`

	// node is the node whose upgrade is held, if the wait concerns one.
	// +optional
	Node string `json:"node,omitempty"`

	// since is when the wait was first seen.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`

	// message says why the upgrade waits.
	// +optional
	Message string `json:"message,omitempty"`

	// remedy says what an operator can do if the wait does not end by itself.
	// +optional
	Remedy string `json:"remedy,omitempty"`
}

// ObjectReference names an object in the cluster.
type ObjectReference struct {
	// kind is the object's kind.
	// +optional
	Kind string `json:"kind,omitempty"`

	// namespace is empty for a cluster-scoped object.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// name is the object's name.
	// +optional
	Name string `json:"name,omitempty"`
}

// String gives the reference as "Kind namespace/name".
func (r ObjectReference) String() string {
	switch {
	case r.Name == "":
		return r.Kind
	case r.Namespace == "":
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}
