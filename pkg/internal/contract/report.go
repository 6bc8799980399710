package contract

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// Report is what a toolkit pod says about its work, as JSON in its Job's ReportAnnotation.
type Report struct {
	// Step names the step under way, or the one that failed.
	Step string `json:"step,omitempty"`
	// Waiting lists what the step is waiting for.
	Waiting []v1beta1.Blocker `json:"waiting,omitempty"`
	// Warnings are problems that did not stop the work. The manager raises an event for each.
	Warnings []Warning `json:"warnings,omitempty"`
	// Findings are what an inspection found that would doom the upgrade. They come with a Failure.
	Findings []v1beta1.Blocker `json:"findings,omitempty"`
	// Reboot is set by post-drain and single-node-upgrade before they exit with success.
	Reboot Reboot `json:"reboot,omitempty"`
	// BootID is the host's boot in which the reboot was armed.
	BootID string `json:"bootID,omitempty"`
	// Failure is why the work cannot succeed, however often it is tried.
	Failure string `json:"failure,omitempty"`
	// Evacuation is set by a pre-drain that lists its migrations, even if there were none.
	Evacuation *Evacuation `json:"evacuation,omitempty"`
}

// Evacuation is the upgrade's migrations off one node that have ended.
type Evacuation struct {
	Migrations []Migration `json:"migrations,omitempty"`
	// Omitted counts those for which the report has no room.
	Omitted int `json:"omitted,omitempty"`
}

// Migration is one try at moving a VM, which is named as namespace/name.
type Migration struct {
	VM      string      `json:"vm"`
	To      string      `json:"to,omitempty"`
	Started metav1.Time `json:"started"`
	Ended   metav1.Time `json:"ended"`
	Failed  bool        `json:"failed,omitempty"`
}

// WriteOSStep is the step that a pod finishes even if it is told to stop.
const WriteOSStep = "write-os"

// Warning is a problem that did not stop the work.
type Warning struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Reboot is what a node Job has done about rebooting.
type Reboot string

// The outcomes of a node Job.
const (
	RebootArmed     Reboot = "Armed"
	RebootNotNeeded Reboot = "NotNeeded"
)

// ReportOf reads a Job's report. One that is missing or garbled says nothing.
func ReportOf(job metav1.Object) Report {
	var report Report
	if err := json.Unmarshal([]byte(job.GetAnnotations()[ReportAnnotation]), &report); err != nil {
		return Report{}
	}
	return report
}

// MostBlockers is how many blockers a report or a plan's status lists.
const MostBlockers = 20

// WaitKey identifies a wait through changes in its wording, so that it keeps its age.
type WaitKey struct {
	reason, node string
	object       v1beta1.ObjectReference
}

// KeyOf returns the key of a blocker's wait.
func KeyOf(blocker v1beta1.Blocker) WaitKey {
	return WaitKey{blocker.Reason, blocker.Node, blocker.Object}
}
