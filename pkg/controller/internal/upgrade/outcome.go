package upgrade

import (
	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// Outcome is a phase's answer: done, waiting on something, or failed for a reason.
type Outcome struct {
	waiting bool
	// skipTo, from a gate that is done, is the phase value to go on with.
	skipTo v1beta1.Phase
	// Failure is set when the plan has failed.
	Failure *Failure
	// Blockers are what a waiting phase waits for, what made it fail, or what a finished upgrade has left unhealthy.
	Blockers []v1beta1.Blocker
	// Note is the message of the Progressing condition during a wait.
	Note string
}

// Failure is why a plan failed.
type Failure struct {
	// BlockedBy names the other upgrade, if meeting one is the failure.
	BlockedBy string
	// Message is worded as upstream words it, where upstream has the failure. Cause says more.
	Message, Cause string
}

// Done reports whether the work is finished.
func (o Outcome) Done() bool { return !o.waiting && o.Failure == nil }

func done() Outcome { return Outcome{} }

func waiting(blockers ...v1beta1.Blocker) Outcome {
	return Outcome{waiting: true, Blockers: blockers}
}

func failed(message string) Outcome { return Outcome{Failure: &Failure{Message: message}} }

// failedOn is a failure whose cause is one object.
func failedOn(message string, cause v1beta1.Blocker) Outcome {
	return Outcome{Failure: &Failure{Message: message, Cause: cause.Message}, Blockers: []v1beta1.Blocker{cause}}
}

func (o Outcome) noting(note string) Outcome {
	o.Note = note
	return o
}
