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
	Decisions  []Decision      `json:"decisions,omitempty"`
	Events     []Event         `json:"events,omitempty"`
	// Unhealthy is what the closing health check found.
	Unhealthy []v1beta1.Blocker `json:"unhealthy,omitempty"`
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
}

// Wait is a time for which a blocker held the plan, or one node.
type Wait struct {
	Reason string `json:"reason"`
	Node   string `json:"node,omitempty"`
	Span
}

// Decision is an option that the operator has set, changed or taken back.
type Decision struct {
	At     time.Time `json:"at"`
	Option string    `json:"option"`
	// Value is empty for an option that was taken back.
	Value   string `json:"value,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Event is an event of the plan.
type Event struct {
	At      time.Time `json:"at"`
	Warning bool      `json:"warning,omitempty"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}
