// Package history keeps what each plan did for longer than the plan, its events and its pods last,
// and joins the plans of one upgrade into a report. Nothing that an upgrade does depends on it.
package history

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

// Format is the version of the stored form. Adding a field does not raise it.
const Format = 1

// Plan is the history of one plan.
type Plan struct {
	Format int       `json:"format"`
	Name   string    `json:"name"`
	UID    types.UID `json:"uid"`
	// Upgrade is the ID of the record that the plan held. It is empty for a plan that never held one.
	Upgrade string `json:"upgrade,omitempty"`

	// Before and After are the versions that the plan found and that it installs, as far as they are known.
	Before v1beta1.ReleaseMetadata `json:"before,omitzero"`
	After  v1beta1.ReleaseMetadata `json:"after,omitzero"`

	State progress.State `json:"state"`
	// Message is the cause of a failure.
	Message  string `json:"message,omitempty"`
	Finished bool   `json:"finished,omitempty"`
	Span

	Phases     []Phase         `json:"phases,omitempty"`
	Nodes      map[string]Turn `json:"nodes,omitempty"`
	Migrations []Migration     `json:"migrations,omitempty"`
	Outages    []Outage        `json:"outages,omitempty"`
	Waits      []Wait          `json:"waits,omitempty"`
	Events     []Event         `json:"events,omitempty"`
	Health     Health          `json:"health,omitzero"`
	// Options are the operator's, as last seen. Changes counts the events that have told of them.
	Options map[string]string `json:"options,omitempty"`
	Changes int               `json:"changes,omitempty"`
	// Gaps say what is missing, and why.
	Gaps []string `json:"gaps,omitempty"`
}

// Span is when something began and ended. A time that is unknown, or yet to come, is zero.
type Span struct {
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
}

// Took is the length of a span, and zero unless both its ends are known.
func (s Span) Took() time.Duration {
	if s.Started.IsZero() || s.Ended.IsZero() {
		return 0
	}
	return max(0, s.Ended.Sub(s.Started))
}

// Phase is one of upgradeplan.Phases.
type Phase struct {
	Name string `json:"name"`
	Span
}

// Turn is a node's time from its first Job until it is back on the new release.
type Turn struct {
	State v1beta1.NodeState `json:"state,omitempty"`
	Span
	// Left is set for a node that was deleted during the upgrade.
	Left bool `json:"left,omitempty"`
	// MigrationsUnknown is set if the node's pre-drain Job has not listed all its migrations.
	MigrationsUnknown bool `json:"migrationsUnknown,omitempty"`
}

// Migration is one try at moving a VM off a node.
type Migration struct {
	// VM is namespace/name.
	VM   string `json:"vm"`
	From string `json:"from"`
	To   string `json:"to,omitempty"`
	Span
	Failed bool `json:"failed,omitempty"`
}

// Outage is the time for which the upgrade had a VM stopped.
type Outage struct {
	// VM is namespace/name.
	VM   string `json:"vm"`
	Node string `json:"node"`
	Span
	// Outcome is empty while the VM is off.
	Outcome Outcome `json:"outcome,omitempty"`
}

// Outcome is how an outage ceased to be the upgrade's.
type Outcome string

// The outcomes. Only Restarted says that the VM runs.
const (
	Restarted   Outcome = "Restarted"
	LeftToOwner Outcome = "LeftToOwner"
	Deleted     Outcome = "Deleted"
	Released    Outcome = "Released"
	// Unseen means that the VM is no longer owed, and that the manager which saw why did not get to say.
	Unseen Outcome = "Unknown"
)

// Health is the closing health check.
type Health struct {
	Checked bool `json:"checked"`
	// Unhealthy are the components that the upgrade has left so.
	Unhealthy []v1beta1.Blocker `json:"unhealthy,omitempty"`
	// Exempt are those that were unhealthy before it began.
	Exempt []string `json:"exempt,omitempty"`
}

// Wait is a time for which a blocker held the plan, or one node.
type Wait struct {
	Reason string `json:"reason"`
	Node   string `json:"node,omitempty"`
	Span
}

// Event is an event of the plan.
type Event struct {
	// ID is the end of the Event's name. A report leaves it out.
	ID      string    `json:"id,omitempty"`
	At      time.Time `json:"at"`
	Warning bool      `json:"warning,omitempty"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}
