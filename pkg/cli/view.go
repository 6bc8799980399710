package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

// view draws a plan in 80 columns of ASCII, with a row for at most so many nodes. Only a command makes a longer line.
func view(plan progress.Summary, now time.Time, mostNodes int) string {
	if plan.State == progress.Failed {
		return failureView(plan, now)
	}
	var routine []v1beta1.Blocker
	plan.Blockers = slices.DeleteFunc(slices.Clone(plan.Blockers), func(blocker v1beta1.Blocker) bool {
		if !progress.Routine(blocker, plan.State, now) {
			return false
		}
		routine = append(routine, blocker)
		return true
	})
	return draw(plan, now, nodeTable(plan, mostNodes), activity(routine))
}

// fullView leaves nothing out, and gives every wait its remedy.
func fullView(plan progress.Summary, now time.Time) string {
	return draw(plan, now, nodeTable(plan, len(plan.Nodes)))
}

// draw puts the middle sections between the phases and the blockers.
func draw(plan progress.Summary, now time.Time, middle ...string) string {
	mostVMs := 5
	if plan.Finished {
		mostVMs = 20
	}
	sections := append([]string{stoppedText(plan.StoppedVMs, plan.Finished, mostVMs), managerText(plan.Manager), headline(plan), phaseTable(plan.Phases)}, middle...)
	switch {
	case plan.State == progress.Pending:
		sections = append(sections, "The upgrade manager has not taken up the plan.\n")
	case plan.State == progress.Failed:
		sections = append(sections, wrapLines("Failed: ", plan.Message))
	case plan.Message != "":
		sections = append(sections, wrapLines("Error: ", plan.Message))
	}
	var kept []v1beta1.Blocker
	// The view begins with the stopped VMs, so a few of their blockers are enough.
	perVM := map[string]int{reasons.VMStopped: 1, reasons.VMNotRunning: 3}
	for _, blocker := range plan.Blockers {
		room, limited := perVM[blocker.Reason]
		switch {
		case isKeptForResume(blocker):
			kept = append(kept, blocker)
		case limited && room == 0:
		case limited:
			perVM[blocker.Reason]--
			fallthrough
		default:
			sections = append(sections, blockerText(blocker, now))
		}
	}
	return paragraphs(slices.Concat(sections, []string{keptText(kept)}, notices(plan), []string{wrapLines("", nextStep(plan))})...)
}

func paragraphs(sections ...string) string {
	return options.Scrub(strings.Join(slices.DeleteFunc(slices.Clone(sections), func(section string) bool { return section == "" }), "\n"))
}

func notices(plan progress.Summary) (sections []string) {
	for _, notice := range plan.Notices {
		sections = append(sections, wrapLines("Note: ", notice))
	}
	return sections
}

// activity says what a healthy upgrade is busy with, beyond what the nodes' rows say.
func activity(routine []v1beta1.Blocker) (text string) {
	const most = 3
	routine = slices.DeleteFunc(routine, goesWithoutSaying)
	label := "Now: "
	for _, blocker := range routine[:min(most, len(routine))] {
		text += wrap(label, doing(blocker))
		label = strings.Repeat(" ", len(label))
	}
	if len(routine) > most {
		text += wrap(label, fmt.Sprintf("and %d more: kubectl upgradeplan status --full", len(routine)-most))
	}
	return text
}

// goesWithoutSaying reports whether a routine wait says no more than its node's state, or the phase.
func goesWithoutSaying(blocker v1beta1.Blocker) bool {
	return blocker.Reason == reasons.NodeNotBack || blocker.Reason == reasons.JobRunning && !strings.Contains(blocker.Message, "step")
}

// doing words a routine wait.
func doing(blocker v1beta1.Blocker) string {
	parts := []string{blocker.Node, objectOf(blocker), strings.Join(strings.Fields(blocker.Message), " ")}
	// The names of the upgrade's own objects mean nothing to the operator.
	if slices.Contains([]string{reasons.JobRunning, reasons.WaitingForRancher}, blocker.Reason) {
		parts[1] = ""
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// objectOf is empty for a blocker that is about its own node.
func objectOf(blocker v1beta1.Blocker) string {
	if blocker.Object == kube.Nodes.Ref("", blocker.Node) {
		return ""
	}
	return blocker.Object.String()
}

func headline(plan progress.Summary) string {
	const barWidth = 40
	title, state := plan.Name+": "+releases(plan), string(plan.State)+", "+brief(plan.Seconds)
	if plan.State == progress.Failed && !plan.Finished {
		state = "Failed, cleaning up"
	}
	filled := plan.Percent * barWidth / 100
	bar := fmt.Sprintf("[%s%s] %3d%%", strings.Repeat("#", filled), strings.Repeat("-", barWidth-filled), plan.Percent)
	return spread(title, state) + spread(bar, timeLeft(plan))
}

// spread puts two texts at the two ends of a line.
func spread(left, right string) string {
	if right == "" {
		return left + "\n"
	}
	return fmt.Sprintf("%-*s  %s\n", max(0, lineWidth-len(right)-2), left, right)
}

func releases(plan progress.Summary) string {
	return strings.TrimSpace(plan.From + " to " + plan.To)
}

func timeLeft(plan progress.Summary) string {
	switch {
	case plan.SecondsLeft == nil:
		return ""
	case plan.State != progress.Running && *plan.SecondsLeft > 0:
		return "about " + rough(*plan.SecondsLeft) + " left once it goes on"
	case *plan.SecondsLeft > 0:
		return "about " + rough(*plan.SecondsLeft) + " left"
	case slices.ContainsFunc(plan.Nodes, progress.Node.UnderWay):
		return "slower than the other nodes"
	}
	return ""
}

var phaseWords = map[progress.State]string{
	progress.Pending: "-", progress.Running: "running", progress.Succeeded: "done", progress.Failed: "FAILED",
}

// phaseTable has two columns, which leaves room for the blockers on a screen of 24 lines.
func phaseTable(list []progress.Phase) string {
	cell := func(phase progress.Phase) string {
		return fmt.Sprintf("%-18s%-8s%7s", phase.Name, phaseWords[phase.State], took(phase.Span))
	}
	var text strings.Builder
	rows := (len(list) + 1) / 2
	for i := range rows {
		line := cell(list[i])
		if i+rows < len(list) {
			line += "       " + cell(list[i+rows])
		}
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return text.String()
}

func nodeTable(plan progress.Summary, most int) string {
	nodes := plan.Nodes
	if len(nodes) == 0 {
		return ""
	}
	// The nodes that need a look keep their rows.
	byUrgency := slices.Clone(nodes)
	slices.SortStableFunc(byUrgency, func(a, b progress.Node) int { return cmp.Compare(urgency(b), urgency(a)) })
	folded := byUrgency[min(most, len(nodes)):]
	rows := [][]string{{"NODE", "STATE", "TIME"}}
	for _, node := range nodes {
		if !slices.ContainsFunc(folded, func(other progress.Node) bool { return other.Name == node.Name }) {
			rows = append(rows, []string{node.Name, nodeWords(plan, node), took(node.Span)})
		}
	}
	if len(folded) == 0 {
		return table(rows)
	}
	return table(rows) + wrap("and ", tally(plan, folded))
}

func urgency(node progress.Node) int {
	switch {
	case node.Failed():
		return 4
	case node.UnderWay():
		return 3
	case node.Paused:
		return 2
	case !node.Upgraded():
		return 1
	}
	return 0
}

// nodeWords is the node's own words, unless its plan has ended, and nothing happens to it any more.
func nodeWords(plan progress.Summary, node progress.Node) string {
	switch {
	case plan.State != progress.Failed || node.Failed() || node.Upgraded():
		return node.Words()
	case node.UnderWay():
		return "interrupted"
	}
	return "not begun"
}

// tally counts nodes by their state, as in "2 done, 1 waiting".
func tally(plan progress.Summary, nodes []progress.Node) string {
	counts := map[string]int{}
	for _, node := range nodes {
		counts[nodeWords(plan, node)]++
	}
	var parts []string
	for _, words := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[words], " ", words))
	}
	return strings.Join(parts, ", ")
}

func subject(blocker v1beta1.Blocker) string {
	return blocker.Reason + prefixed(" on ", blocker.Node)
}

func oneLine(blocker v1beta1.Blocker) string {
	return subject(blocker) + prefixed(": ", objectOf(blocker)) + prefixed(": ", strings.Join(strings.Fields(blocker.Message), " "))
}

func blockerText(blocker v1beta1.Blocker, now time.Time) string {
	text := subject(blocker)
	if blocker.Since != nil && !reasons.Is(blocker.Reason, reasons.Failure) {
		text = "Waiting " + brief(int64(now.Sub(blocker.Since.Time).Seconds())) + ": " + text
	}
	return text + "\n" + wrapLines("  Object  ", objectOf(blocker)) + wrapLines("  Why     ", blocker.Message) + wrapRemedy("  Remedy  ", blocker.Remedy)
}

func isKeptForResume(blocker v1beta1.Blocker) bool { return blocker.Reason == reasons.HeldForResume }

func isKeptPause(blocker v1beta1.Blocker) bool {
	return isKeptForResume(blocker) && blocker.Object.Kind == foreign.ControlPlanes.Kind
}

func keptText(kept []v1beta1.Blocker) string {
	var text strings.Builder
	for _, blocker := range kept {
		text.WriteString("  " + strings.TrimLeft(wrap("    ", blocker.Object.String()+": "+blocker.Message), " "))
	}
	return prefixed("Held for the next plan:\n", text.String())
}

// nextStep says what to do about a plan that has failed.
func nextStep(plan progress.Summary) string {
	cleanup := plan.Phases[len(plan.Phases)-1]
	switch {
	case plan.State != progress.Failed || !plan.Finished:
		return ""
	case slices.ContainsFunc(plan.Blockers, isKeptPause):
		return "The cluster is between releases, and Rancher stays paused. To finish: kubectl upgradeplan retry"
	case slices.ContainsFunc(plan.Blockers, isKeptForResume):
		return "The cluster is between releases. To finish: kubectl upgradeplan retry"
	case cleanup.State != progress.Pending:
		return "The cluster runs " + plan.To + ". Only the removal of old images is unfinished."
	}
	return "To try again: kubectl upgradeplan retry"
}

// wrapLines is wrap for a text whose own line breaks count, such as a log's tail.
func wrapLines(label, text string) string {
	var out strings.Builder
	for line := range strings.Lines(strings.TrimSpace(text)) {
		if strings.TrimSpace(line) != "" {
			out.WriteString(wrap(label, line))
			label = strings.Repeat(" ", len(label))
		}
	}
	return out.String()
}

func table(rows [][]string) string {
	var aligned, text strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return text.String()
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

func took(span progress.Span) string {
	if span.Started.IsZero() {
		return ""
	}
	return brief(span.Seconds)
}

const minute, hour, day = 60, 60 * 60, 24 * 60 * 60

// brief returns seconds in their two largest units.
func brief(seconds int64) string {
	switch {
	case seconds < minute:
		return fmt.Sprintf("%ds", max(0, seconds))
	case seconds < hour:
		return fmt.Sprintf("%dm%02ds", seconds/minute, seconds%minute)
	case seconds < day:
		return fmt.Sprintf("%dh%02dm", seconds/hour, seconds%hour/minute)
	}
	return fmt.Sprintf("%dd%02dh", seconds/day, seconds%day/hour)
}

// rough is brief for an estimate, whose seconds mean nothing beyond the first minute.
func rough(seconds int64) string {
	if seconds < minute {
		return brief(seconds)
	}
	return strings.TrimSuffix(brief((seconds+minute/2)/minute*minute), "00s")
}
