// Package record keeps what must outlive a plan, in one ConfigMap that no plan owns. It exists
// from the moment a plan claims the cluster until nothing is left to undo.
package record

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// Format is the version of the stored form. Adding a field does not raise it: readers keep the
// fields that they do not know.
const Format = 1

// Record is one upgrade of the cluster, which may take several plans to finish.
type Record struct {
	Format int `json:"format"`
	// ID tells this upgrade from every other. It is the UID of the plan that began it.
	ID string `json:"id"`
	// Plan is the plan that may act on the cluster.
	Plan Holder `json:"plan"`

	// Source is the Harvester version that ran before anything changed.
	Source     string `json:"source"`
	SingleNode string `json:"singleNode,omitempty"`
	// VersionName and Version are the Version as the first plan found it, if it used one.
	VersionName string                   `json:"versionName,omitempty"`
	Version     *v1beta1.VersionSnapshot `json:"version,omitempty"`
	// Image names the VirtualMachineImage with the ISO, and Repo the Deployment and Service.
	Image   string                   `json:"image"`
	Repo    string                   `json:"repo"`
	Release *v1beta1.ReleaseMetadata `json:"release,omitempty"`
	// ISOToolkitImage is the toolkit image that the ISO brings, if any.
	ISOToolkitImage string `json:"isoToolkitImage,omitempty"`
	// Embedded is whether the upgrade began inside Harvester's binary, and TargetEmbeds whether the
	// target release's binary holds a manager too.
	Embedded     bool `json:"embedded,omitempty"`
	TargetEmbeds bool `json:"targetEmbeds,omitempty"`
	// StaleImages are removed at the end. CleanupSkipped says why they could not be worked out.
	StaleImages    []string `json:"staleImages,omitempty"`
	CleanupSkipped string   `json:"cleanupSkipped,omitempty"`
	// Unhealthy identifies the components that were so before anything changed.
	// HealthNoted tells an empty list from one that the record's first writer did not keep.
	Unhealthy   []string `json:"unhealthy,omitempty"`
	HealthNoted bool     `json:"healthNoted,omitempty"`

	// Waited is set from when the operator holds a plan that could still be undone until the checks have
	// been repeated. Rechecks counts those times. Each is followed by another preload and inspection.
	Waited   bool `json:"waited,omitempty"`
	Rechecks int  `json:"rechecks,omitempty"`

	// Steps is the set of finished steps. The toolkit's begin with their subcommand and a slash.
	Steps map[string]bool `json:"steps,omitempty"`
	// Notes are values that a step keeps for a later one. They never hold secrets.
	Notes map[string]string `json:"notes,omitempty"`
	// Saved has the old value behind each temporary change, by a name for the change.
	Saved map[string]SavedField `json:"saved,omitempty"`
	// Generation is the provisionGeneration chosen for this upgrade, before it is written.
	Generation *int            `json:"generation,omitempty"`
	Nodes      map[string]Node `json:"nodes,omitempty"`
	// DrainOptions is the text with which Rancher last put a node into its drain.
	DrainOptions string `json:"drainOptions,omitempty"`
	// Workers is what an earlier release asked of Rancher. Nothing reads it.
	Workers json.RawMessage `json:"workers,omitempty"`
	// RestoreVM is the last failed plan's spec.restoreVM, which a plan that resumes without one inherits.
	RestoreVM *bool `json:"restoreVM,omitempty"`
	// OneVMHost is set if only one node ran VMs when the upgrade began.
	OneVMHost bool `json:"oneVMHost,omitempty"`
	// StoppedVMs lists, by node, the namespace/name of each VM that was stopped and does not run again
	// yet. Stops says more of each, unless its writer knew only names.
	StoppedVMs map[string][]string `json:"stoppedVMs,omitempty"`
	Stops      map[string]Stop     `json:"stops,omitempty"`

	stored *corev1.ConfigMap
}

// Holder names a plan.
type Holder struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
}

// Node is how far a node has got. Failures are not recorded: the next plan tries the step again.
type Node struct {
	// State is the furthest state of the current round, and empty until the node has a slot.
	State v1beta1.NodeState `json:"state,omitempty"`
	// Round counts the times that Rancher asked for the node again after it had finished.
	Round int `json:"round,omitempty"`
	// BootID is the boot that the node must leave. It is empty if no reboot was needed.
	BootID string `json:"bootID,omitempty"`
	// UID is the Node's, once it has started.
	UID types.UID `json:"uid,omitempty"`
	// Interrupted is set from the end of a plan in the node's mid-turn until a later one takes the turn up.
	Interrupted bool `json:"interrupted,omitempty"`
	// HealthySince is the Unix time since which the cluster has been healthy after the node's turn.
	// It is kept only for a plan with a soak. Vetted is set once the health gate has passed.
	HealthySince int64 `json:"healthySince,omitempty"`
	Vetted       bool  `json:"vetted,omitempty"`
}

// ProgressOf returns a node's progress, and whether the record knows the node. A host that was
// installed afresh under a known name counts as unknown: it has none of its predecessor's progress.
func (r *Record) ProgressOf(node metav1.Object) (Node, bool) {
	progress, known := r.Nodes[node.GetName()]
	if progress.UID != "" && progress.UID != node.GetUID() {
		return Node{}, false
	}
	return progress, known
}

// The manager's steps.
const (
	// StepCommitted is the point from which failure and deletion undo nothing.
	StepCommitted          = "committed"
	StepSchedulesSuspended = "schedules-suspended"
	StepClusterUpgraded    = "cluster-upgraded"
	// StepManifestsTouched comes before the skip file is written on any node, StepManifestsSkipped after all.
	StepManifestsTouched = "manifests-touched"
	StepManifestsSkipped = "manifests-skipped"
	// StepRolloutStarted comes after Rancher has been asked to upgrade the nodes.
	StepRolloutStarted = "rollout-started"
	// StepRancherFinished is the point from which undoing is safe again.
	StepRancherFinished    = "rancher-finished"
	StepManifestsUnskipped = "manifests-restored"
)

// LeftOffNote, with a node's name, is the key of a note that lists VMs which were stopped for good.
const LeftOffNote = "vms-left-off/"

// Finish marks a step as finished.
func (r *Record) Finish(step string) { put(&r.Steps, step, true) }

// Note keeps a value for a later step.
func (r *Record) Note(key, value string) { put(&r.Notes, key, value) }

// SetNode records a node's progress.
func (r *Record) SetNode(name string, node Node) { put(&r.Nodes, name, node) }

// HeldBy reports whether the plan is the one that may act. A nil record is held by nobody.
func (r *Record) HeldBy(plan metav1.Object) bool {
	return r != nil && r.Plan.UID == plan.GetUID()
}

// HalfUpgraded reports whether the cluster is between releases, where undoing would do harm.
func (r *Record) HalfUpgraded() bool {
	return r != nil && r.Steps[StepCommitted] && !r.Steps[StepRancherFinished]
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// ConvertsUpgrades reports whether a new built-in Upgrade will become a plan, and not be run by Harvester.
func (r *Record) ConvertsUpgrades() bool {
	return r != nil && r.Embedded && (r.TargetEmbeds || !r.Steps[StepCommitted])
}
