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

func (p *plan) aborted() bool {
	on, _ := strconv.ParseBool(strings.ToLower(strings.TrimSpace(p.Metadata.Annotations.Abort)))
	return on
}

func (p *plan) pauses(node string) bool {
	var byAnnotation map[string]string
	_ = json.Unmarshal([]byte(p.Metadata.Annotations.PauseMap), &byAnnotation)
	return slices.Contains(p.Spec.NodeUpgradeOption.PauseNodes, node) || byAnnotation[node] == "pause"
}

// holds gives the operator's word against beginning with a node, if there is one.
func (p *plan) holds(node string, at time.Time) string {
	switch window := p.Spec.NodeUpgradeOption.Window; {
	case p.pauses(node):
		return "the node was paused"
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
	return since < length && (len(w.Days) == 0 || slices.ContainsFunc(w.Days, func(name string) bool {
		return strings.HasPrefix(strings.ToLower(opened.String()), strings.ToLower(name))
	}))
}

func minuteOfDay(clock string) int {
	hours, minutes, _ := strings.Cut(clock, ":")
	h, _ := strconv.Atoi(hours)
	m, _ := strconv.Atoi(minutes)
	return h*60 + m
}
