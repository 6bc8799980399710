package checks

import (
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// Severity is what a finding means for the upgrade.
type Severity string

// The severities, from the gravest.
const (
	// Blocker refuses the upgrade.
	Blocker Severity = "Blocker"
	// Unchecked means that a check which can refuse the upgrade could not run.
	Unchecked Severity = "Unchecked"
	// Warning lets the upgrade go ahead.
	Warning Severity = "Warning"
)

// Finding is one thing that a check found.
type Finding struct {
	// Check is the check's name in docs/checks.md.
	Check    string                  `json:"check"`
	Severity Severity                `json:"severity"`
	Object   v1beta1.ObjectReference `json:"object,omitzero"`
	Message  string                  `json:"message"`
	Remedy   string                  `json:"remedy"`
	// Override is what to set on the plan to go ahead regardless, short of skipping every check.
	Override string `json:"override,omitempty"`
}

// String gives the finding on one line.
func (f Finding) String() string {
	subject := f.Check
	if object := f.Object.String(); object != "" {
		subject += ", " + object
	}
	text := "[" + subject + "] " + strings.TrimSuffix(f.Message, ".") + ". Remedy: " + f.Remedy
	if f.Override != "" {
		text += ". Override: " + f.Override
	}
	return strings.Join(strings.Fields(text), " ")
}

// Findings is a list of findings.
type Findings []Finding

// String gives the findings one to a line.
func (fs Findings) String() string {
	lines := make([]string, len(fs))
	for i, finding := range fs {
		lines[i] = finding.String()
	}
	return strings.Join(lines, "\n")
}

// Report is the outcome of the checks, in a fixed order.
type Report struct {
	Findings Findings `json:"findings"`
	// Passed names the checks that ran and found nothing, and Skipped those that did not apply or
	// that the plan turned off.
	Passed  []string `json:"passed"`
	Skipped []string `json:"skipped"`
}

// Blockers are the findings that refuse the upgrade.
func (r Report) Blockers() Findings { return r.only(Blocker) }

// Warnings are the findings that let the upgrade go ahead.
func (r Report) Warnings() Findings { return r.only(Warning) }

// Unchecked are the checks that could not run, and without which the upgrade must not start.
func (r Report) Unchecked() Findings { return r.only(Unchecked) }

func (r Report) only(severity Severity) Findings {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Severity != severity })
}
