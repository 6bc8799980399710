package cli

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

// frame is one look at a plan that is being watched.
type frame struct {
	progress.Summary
	resourceVersion string
	now             time.Time
	// stale is set while the cluster does not answer.
	stale bool
}

// newDisplay returns the way to show frames that suits where they go.
func newDisplay(out, notices io.Writer, output format) func(frame) error {
	if output != "" {
		return (&documents{out: out, notices: notices, format: output}).show
	}
	if file, isFile := unscrubbed(out).(*os.File); isFile && os.Getenv("TERM") != "dumb" {
		size := func() (width, height int) {
			width, height, _ = term.GetSize(int(file.Fd()))
			return width, height
		}
		if width, height := size(); width > 0 && height > 0 {
			return (&screen{out: file, size: size}).show
		}
	}
	return (&journal{out: out}).show
}

// documents prints the summary each time the plan or its manager changes.
type documents struct {
	out, notices io.Writer
	format       format
	last         frame
}

func (d *documents) show(f frame) error {
	last := d.last
	d.last = f
	if f.stale && !last.stale {
		fmt.Fprintln(d.notices, outageNotice)
	}
	if f.resourceVersion == last.resourceVersion && ptr.Equal(f.Manager, last.Manager) {
		return nil
	}
	if d.format == "yaml" {
		fmt.Fprintln(d.out, "---")
	}
	return d.format.print(d.out, f.Summary, "")
}

// journal prints a line for each thing that has become true.
type journal struct {
	out   io.Writer
	facts sets.Set[string]
}

func (j *journal) show(f frame) error {
	var text strings.Builder
	known := j.facts
	j.facts = sets.New[string]()
	// The detail may change without making the fact news.
	state := func(fact, detail string) {
		if !known.Has(fact) && !j.facts.Has(fact) {
			fmt.Fprintf(&text, "%s %s%s\n", f.now.Format(time.TimeOnly), fact, detail)
		}
		j.facts.Insert(fact)
	}
	if f.stale {
		state(outageNotice, "")
	}
	byNode := map[string][]v1beta1.StoppedVM{}
	for _, vm := range f.StoppedVMs {
		byNode[vm.Node] = append(byNode[vm.Node], vm)
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		state("VMs stopped for node "+node, ": "+stoppedNames(byNode[node]))
	}
	if news, detail := managerNews(f.Manager); news != "" {
		state(news, detail)
	} else if known.Has(noManager) && f.Manager != nil {
		state("An upgrade manager is running again", "")
	}
	state("plan "+f.Name, ": "+releases(f.Summary))
	for _, phase := range f.Phases {
		switch phase.State {
		case progress.Pending:
		case progress.Running:
			state("phase "+phase.Name+" started", fmt.Sprintf(" (%d%%)", f.Percent))
		default:
			state("phase "+phase.Name+" "+phaseWords[phase.State], " after "+brief(phase.Seconds))
		}
	}
	for _, node := range f.Nodes {
		if node.State == "" {
			continue
		}
		detail := ""
		if node.Upgraded() && f.SecondsLeft != nil {
			detail = fmt.Sprintf(" (%d%%, %s)", f.Percent, timeLeft(f.Summary))
		}
		state("node "+node.Name+" "+nodeWords(f.Summary, node), detail)
	}
	for _, blocker := range f.Blockers {
		switch {
		case !progress.Routine(blocker, f.State, f.now):
			state("blocker "+oneLine(blocker), prefixed(". Remedy: ", blocker.Remedy))
		case !goesWithoutSaying(blocker):
			state(doing(blocker), "")
		}
	}
	if f.State != progress.Running || f.Message != "" {
		state("plan "+f.Name+" "+string(f.State)+prefixed(": ", strings.Join(strings.Fields(f.Message), " ")), "")
	}
	if f.Finished && len(f.StoppedVMs) > 0 {
		state(count(len(f.StoppedVMs), "VM")+" still off", ": "+stoppedNames(f.StoppedVMs))
	}
	if f.Finished {
		state("finished after "+brief(f.Seconds), prefixed(". ", nextStep(f.Summary)))
	}
	_, err := io.WriteString(j.out, text.String())
	return err
}

// screen redraws the view in place, and leaves the last one in the terminal's history.
type screen struct {
	out  io.Writer
	size func() (width, height int)

	width, height int
	drawn         []string
}

func (s *screen) show(f frame) error {
	const (
		clearScreen = "\x1b[H\x1b[2J"
		upLines     = "\r\x1b[%dA"
		clearLine   = "\x1b[2K"
		clearRight  = "\x1b[K"
		clearBelow  = "\x1b[J"
	)
	var text strings.Builder
	width, height := s.size()
	width = max(1, width)
	lines := fit(f, width, max(3, height))
	switch resized := width != s.width || height != s.height; {
	case s.drawn == nil:
	case resized:
		// The terminal may have broken the old lines anew, so their number is unknown.
		text.WriteString(clearScreen)
	case slices.Equal(lines, s.drawn):
		return nil
	default:
		fmt.Fprintf(&text, upLines, rowsOf(strings.Join(s.drawn, "\n")+"\n", width))
	}
	for _, line := range lines {
		// The terminal breaks a long line itself, so that a command can still be copied in one piece.
		if length := len([]rune(line)); length > width && length%width != 0 {
			line += clearRight
		}
		text.WriteString(clearLine + line + "\n")
	}
	s.width, s.height, s.drawn = width, height, lines
	_, err := io.WriteString(s.out, text.String()+clearBelow)
	return err
}

// fit returns a frame's lines. The cursor cannot go back above the top of the screen, so all but the
// last frame must fit: by folding the list of nodes, and then by cutting off the end.
func fit(f frame, width, height int) []string {
	const fewestNodes = 3
	room := height - 1
	draw := func(nodes int) string {
		if f.stale {
			return wrap("", outageNotice) + view(f.Summary, f.now, nodes)
		}
		return view(f.Summary, f.now, nodes)
	}
	split := func(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }
	if f.Finished {
		return split(draw(len(f.Nodes)))
	}
	nodes := min(len(f.Nodes), room)
	text := draw(nodes)
	for ; rowsOf(text, width) > room && nodes > fewestNodes; text = draw(nodes) {
		nodes--
	}
	lines := split(text)
	if rowsOf(text, width) <= room {
		return lines
	}
	for len(lines) > 0 && rowsOf(strings.Join(lines, "\n")+"\n", width) >= room {
		lines = lines[:len(lines)-1]
	}
	return append(lines, textutil.Truncate("... and more: kubectl upgradeplan status", width))
}
