package checks

import (
	"fmt"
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
	// Field is the part of the plan that is at fault, if any.
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
	// Override is what to set on the plan to go ahead regardless, short of skipping every check.
	Override string `json:"override,omitempty"`
	// Lasting is set when waiting cannot help.
	Lasting bool `json:"-"`
	// down tells a component that does not work at all from one that is only impaired.
	down bool
}

// String returns the finding on one line.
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

// Brief keeps the first few findings of each check whole, and folds the rest into one that names
// their objects, so that a check with a thousand findings cannot crowd out the others.
func (fs Findings) Brief() Findings {
	const whole, named = 5, 40
	var brief Findings
	for len(fs) > 0 {
		end := slices.IndexFunc(fs, func(f Finding) bool { return f.Check != fs[0].Check })
		if end < 0 {
			end = len(fs)
		}
		same := fs[:end]
		fs = fs[end:]
		if len(same) <= whole+1 {
			brief = append(brief, same...)
			continue
		}
		var names []string
		for _, finding := range same[whole:min(len(same), whole+named)] {
			names = append(names, strings.TrimPrefix(finding.Object.Namespace+"/"+finding.Object.Name, "/"))
		}
		brief = append(append(brief, same[:whole]...), Finding{
			Check: same[0].Check, Severity: same[0].Severity,
			Message: fmt.Sprintf("%d more, such as %s", len(same)-whole, strings.Join(names, ", ")),
			Remedy:  "run kubectl upgradeplan check to see each one",
		})
	}
	return brief
}

// String returns the findings in brief, one to a line, and short enough for a condition's message.
func (fs Findings) String() string {
	const longest = 30000
	var lines []string
	size := 0
	for _, finding := range fs.Brief() {
		line := finding.String()
		if size += len(line) + 1; size > longest {
			lines = append(lines, "There are more: run kubectl upgradeplan check to see them all")
			break
		}
		lines = append(lines, line)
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
	// ISO is set by RunWithISO, if the plan has one to read.
	ISO *Verification `json:"iso,omitempty"`
	// health has the findings of the health checks, even of those that the plan skips.
	health Findings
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
