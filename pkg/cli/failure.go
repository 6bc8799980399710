package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

// failureRows leaves two of a screen's 24 rows for the command and the next prompt.
const failureRows = 22

// failureView fits a failed plan on one screen. The VMs that are off, the first cause and the next step
// are always there, shortened if need be. Notices, other causes and waits follow while they fit.
func failureView(plan progress.Summary, now time.Time) string {
	var causes, waits, held []v1beta1.Blocker
	var vmRemedy string
	for _, blocker := range plan.Blockers {
		switch {
		case reasons.Is(blocker.Reason, reasons.Failure):
			causes = append(causes, blocker)
		case blocker.Reason == reasons.VMStopped:
			vmRemedy = wrap("  ", blocker.Remedy)
		case !isKeptForResume(blocker):
			waits = append(waits, blocker)
		// Of all that is kept, only a cordon and Rancher's pause keep the cluster from its work.
		case isKeptPause(blocker), blocker.Object.Kind == kube.Nodes.Kind && blocker.Object.Name != "":
			held = append(held, blocker)
		}
	}
	all := "For all details"
	if len(causes) > 1 {
		all = fmt.Sprintf("For all %d causes", len(causes))
	}
	footer := wrapLines("", nextStep(plan)) + wrap("", all+": kubectl upgradeplan status "+plan.Name+" --full")
	fits := func(sections ...string) bool {
		return rowsOf(paragraphs(append(slices.Clone(sections), footer)...), lineWidth) <= failureRows
	}

	var sections, otherErrors []string
	for most := 10; most > 0 && (sections == nil || !fits(sections...)); most-- {
		vms := stoppedText(plan.StoppedVMs, plan.Finished, most)
		if most > 2 {
			vms += vmRemedy
		}
		errors := errorTexts(plan.Message, causes, most+1)
		sections, otherErrors = []string{vms, failureHeadline(plan), errors[0]}, errors[1:]
	}
	optional := slices.Concat([]string{managerText(plan.Manager)}, notices(plan), otherErrors, []string{keptText(held)})
	for _, blocker := range waits {
		optional = append(optional, blockerText(blocker, now))
	}
	for _, section := range optional {
		if fits(append(slices.Clone(sections), section)...) {
			sections = append(sections, section)
		}
	}
	return paragraphs(append(sections, footer)...)
}

// failureHeadline says how far the plan got.
func failureHeadline(plan progress.Summary) string {
	title, _, _ := strings.Cut(headline(plan), "\n")
	var facts []string
	if i := slices.IndexFunc(plan.Phases, func(phase progress.Phase) bool { return phase.State == progress.Failed }); i >= 0 {
		facts = append(facts, "It ended in phase "+plan.Phases[i].Name+".")
	}
	if slices.ContainsFunc(plan.Nodes, func(node progress.Node) bool { return progress.Begun(node.State) }) {
		midTurn := sets.New[string]()
		for _, node := range plan.Nodes {
			if node.UnderWay() && !node.Failed() {
				midTurn.Insert(node.Name)
			}
		}
		facts = append(facts, "Nodes: "+tally(plan, plan.Nodes)+".")
		if midTurn.Len() > 0 {
			facts = append(facts, "Interrupted: "+some(midTurn)+".")
		}
	}
	return title + "\n" + wrapLines("", strings.Join(facts, " "))
}

// errorTexts returns a text for each cause, or for the plan's message if it has none. That message
// repeats the causes, so only what it adds is put before the first. Each error has at most so many lines.
func errorTexts(message string, causes []v1beta1.Blocker, most int) (texts []string) {
	if len(causes) == 0 {
		return []string{firstLines(wrapLines("Error   ", options.Scrub(message)), most)}
	}
	for i, cause := range causes {
		// A URL that has been cut short no longer shows where its password ends.
		why, log, _ := strings.Cut(options.Scrub(cause.Message), "\nlast log lines:\n")
		if i == 0 {
			why = strings.TrimPrefix(beyond(options.Scrub(message), why)+": "+why, ": ")
		}
		text := firstLines(wrapLines("Error   ", why), most)
		text += wrapLines("Where   ", strings.Trim(cause.Node+", "+objectOf(cause), ", "))
		// A Job's log ends with the error.
		logged := slices.DeleteFunc(strings.Split(log, "\n"), func(line string) bool { return repeats(line, why) })
		log = strings.Join(logged, "\n")
		if lines := slices.Collect(strings.Lines(wrapLines("        ", log))); len(lines) > 0 && most > 2 {
			text += "Log" + strings.Join(lines[max(0, len(lines)-most/2):], "")[len("Log"):]
		}
		texts = append(texts, text+wrapRemedy("Remedy  ", cause.Remedy))
	}
	return texts
}

// beyond returns the clauses that a plan's message has before it comes to the cause. A message of several
// lines, or one that gives a remedy, lists the causes, and adds nothing.
func beyond(message, cause string) string {
	if strings.Contains(message, "Remedy: ") {
		return ""
	}
	line, _, _ := strings.Cut(message, "\n")
	clauses := strings.Split(line, ": ")
	if i := slices.IndexFunc(clauses, func(clause string) bool { return strings.Contains(cause, clause) }); i >= 0 {
		clauses = clauses[:i]
	}
	return strings.Join(clauses, ": ")
}

// repeats reports whether a line of the log has the last clause of the error.
func repeats(line, why string) bool {
	const telling = 12
	clause := strings.TrimSpace(why[strings.LastIndex(why, ": ")+1:])
	return len(clause) >= telling && strings.Contains(line, clause)
}

func firstLines(text string, most int) string {
	lines := slices.Collect(strings.Lines(text))
	if len(lines) <= most {
		return text
	}
	return strings.Join(lines[:most-1], "") + "        ...\n"
}

// rowsOf counts the rows that a text takes on a terminal, which breaks long lines itself.
func rowsOf(text string, width int) (rows int) {
	for line := range strings.Lines(text) {
		rows += max(1, (len([]rune(strings.TrimSuffix(line, "\n")))+width-1)/width)
	}
	return rows
}
