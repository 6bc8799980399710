// Package window tells whether a maintenance window is open. It goes by the wall clock in the
// window's zone, so an hour that daylight saving repeats is open twice, and one that it skips is not.
package window

import (
	"fmt"
	"strings"
	"time"

	// The image has no zone files.
	_ "time/tzdata"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// Window is a weekly span of time.
type Window struct {
	days [7]bool
	// start and end are minutes after midnight.
	start, end int
	zone       *time.Location
}

// Parse reads a plan's window.
func Parse(spec v1beta1.MaintenanceWindow) (*Window, error) {
	var w Window
	var err error
	if w.start, err = minutes(spec.Start); err != nil {
		return nil, fmt.Errorf("spec.nodeUpgradeOption.window.start: %w", err)
	}
	if w.end, err = minutes(spec.End); err != nil {
		return nil, fmt.Errorf("spec.nodeUpgradeOption.window.end: %w", err)
	}
	zone := strings.TrimSpace(spec.TimeZone)
	// Local would mean whichever pod happens to lead.
	if w.zone, err = time.LoadLocation(zone); err != nil || zone == "Local" {
		return nil, fmt.Errorf("spec.nodeUpgradeOption.window.timeZone is %q, and must be an IANA name, spelled as in Europe/Berlin", spec.TimeZone)
	}
	for day := range w.days {
		w.days[day] = len(spec.Days) == 0
	}
	for _, days := range spec.Days {
		if err := w.addDays(days); err != nil {
			return nil, fmt.Errorf("spec.nodeUpgradeOption.window.days: %w", err)
		}
	}
	return &w, nil
}

// addDays takes a day, or a range such as Mon-Fri or Fri-Mon.
func (w *Window) addDays(days string) error {
	from, to, isRange := strings.Cut(days, "-")
	if !isRange {
		to = from
	}
	day, err := weekday(from)
	if err != nil {
		return err
	}
	last, err := weekday(to)
	if err != nil {
		return err
	}
	for ; day != last; day = (day + 1) % 7 {
		w.days[day] = true
	}
	w.days[last] = true
	return nil
}

func minutes(clock string) (int, error) {
	if clock == "24:00" {
		return 0, nil
	}
	parsed, err := time.Parse("15:04", clock)
	if err != nil {
		return 0, fmt.Errorf("%q is not a time such as 22:30", clock)
	}
	return parsed.Hour()*60 + parsed.Minute(), nil
}

func weekday(name string) (time.Weekday, error) {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if strings.EqualFold(name, day.String()) || strings.EqualFold(name, day.String()[:3]) {
			return day, nil
		}
	}
	return 0, fmt.Errorf("%q is not a day such as Sat", name)
}

// Open reports whether the window is open at a time.
func (w *Window) Open(at time.Time) bool {
	local := at.In(w.zone)
	minute, today := local.Hour()*60+local.Minute(), local.Weekday()
	if w.start < w.end {
		return w.days[today] && w.start <= minute && minute < w.end
	}
	yesterday := (today + 6) % 7
	return w.days[today] && minute >= w.start || w.days[yesterday] && minute < w.end
}

// NextOpen returns the first minute after a time at which the window is open, in the window's zone.
func (w *Window) NextOpen(after time.Time) time.Time {
	// Stepping spares all reasoning about daylight saving, and ends within two weeks.
	at := after.Truncate(time.Minute).Add(time.Minute)
	for !w.Open(at) {
		at = at.Add(time.Minute)
	}
	return at.In(w.zone)
}
