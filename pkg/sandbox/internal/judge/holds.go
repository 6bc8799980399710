package judge

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // the machine may have no zone files
)

type orders struct {
	Abort, Paused bool
	PausedNodes   []string
}

// orders are the annotations', or the status's where an annotation is absent.
func (p *plan) orders() orders {
	given, annotations := p.Status.Orders, p.Metadata.Annotations
	if on, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(annotations.Abort))); err == nil {
		given.Abort = on
	}
	if on, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(annotations.Paused))); err == nil {
		given.Paused = on
	}
	if annotations.PausedNodes != nil {
		given.PausedNodes = words(*annotations.PausedNodes)
	}
	return given
}

func (p *plan) aborted() bool { return p.orders().Abort }

func (p *plan) pauses(node string) bool {
	var byAnnotation map[string]string
	_ = json.Unmarshal([]byte(p.Metadata.Annotations.PauseMap), &byAnnotation)
	return slices.Contains(p.Spec.NodeUpgradeOption.PauseNodes, node) || slices.Contains(p.orders().PausedNodes, node) || byAnnotation[node] == "pause"
}

// holds gives the operator's word against beginning with a node, if there is one.
func (p *plan) holds(node string, at time.Time) string {
	if p.pauses(node) {
		return "the node was paused"
	}
	return p.holdsAll(at)
}

// holdsAll gives the operator's word against beginning any disruption, if there is one.
func (p *plan) holdsAll(at time.Time) string {
	switch window := p.Spec.NodeUpgradeOption.Window; {
	case p.orders().Paused:
		return "the plan was paused"
	case window != nil && !window.open(at):
		return "the window was closed"
	}
	return ""
}

type window struct {
	Days                 []string
	Start, End, TimeZone string
}

// open goes by the wall clock. An end that is not after the start falls on the next day.
func (w *window) open(at time.Time) bool {
	const day = 24 * 60
	zone, _ := time.LoadLocation(w.TimeZone)
	at = at.In(cmp.Or(zone, time.UTC))
	start := minuteOfDay(w.Start)
	length := (minuteOfDay(w.End)-start+day-1)%day + 1
	since, opened := at.Hour()*60+at.Minute()-start, at.Weekday()
	if since < 0 {
		since, opened = since+day, (opened+6)%7
	}
	return since < length && (len(w.Days) == 0 || slices.ContainsFunc(w.Days, func(days string) bool {
		ends := strings.Split(days, "-")
		first, last := dayOfWeek(ends[0]), dayOfWeek(ends[len(ends)-1])
		return (int(opened)-first+7)%7 <= (last-first+7)%7
	}))
}

func dayOfWeek(name string) int {
	return slices.IndexFunc([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, func(day string) bool {
		return strings.HasPrefix(strings.ToLower(name), day)
	})
}

func minuteOfDay(clock string) int {
	hours, minutes, _ := strings.Cut(clock, ":")
	h, _ := strconv.Atoi(hours)
	m, _ := strconv.Atoi(minutes)
	return h*60 + m
}
