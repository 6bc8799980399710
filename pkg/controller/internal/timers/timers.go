// Package timers measures how long a plan's waits have lasted, and when the plan needs another pass.
package timers

import (
	"cmp"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/utils/clock"
)

// Timers holds one timer for each key. A timer starts when a pass first asks for its key, and is
// dropped by the first finished pass that does not. A restart of the manager drops them all.
type Timers struct {
	clock.PassiveClock
	earlier, current map[string]*timer
	recheck          time.Duration
}

type timer struct {
	began, looked time.Time
	// found is the result of Poll's last successful look.
	found any
}

// New returns timers that read the given clock.
func New(clock clock.PassiveClock) *Timers {
	return &Timers{PassiveClock: clock, current: map[string]*timer{}}
}

// BeginPass starts a pass. One that is begun and never ended leaves the timers as they were.
func (t *Timers) BeginPass() { t.current, t.recheck = map[string]*timer{}, 0 }

// EndPass returns the shortest delay given to RecheckIn during the pass, or zero.
func (t *Timers) EndPass() time.Duration {
	t.earlier = t.current
	return t.recheck
}

// RecheckIn asks for another pass within the delay, for a wait that no watch would end.
func (t *Timers) RecheckIn(delay time.Duration) {
	delay = max(delay, time.Millisecond)
	if t.recheck == 0 || delay < t.recheck {
		t.recheck = delay
	}
}

func (t *Timers) timer(key string) *timer {
	t.current[key] = cmp.Or(t.current[key], t.earlier[key], &timer{began: t.Now()})
	return t.current[key]
}

// Began returns the time since which every pass has asked for the key.
func (t *Timers) Began(key string) time.Time { return t.timer(key).began }

// Lasted reports whether the key's timer has run for the duration. If not, it asks for a pass at that moment.
func (t *Timers) Lasted(key string, duration time.Duration) bool {
	rest := duration - t.Since(t.Began(key))
	if rest > 0 {
		t.RecheckIn(rest)
	}
	return rest <= 0
}

// Pace spaces the looks at a wait further apart as it ages.
type Pace struct {
	// First is the delay before the first look.
	First time.Duration
	// Later looks are apart by the wait's age times Growth, but within Shortest and Longest.
	Growth            float64
	Shortest, Longest time.Duration
}

// Slow suits the search for a wait's cause. Most waits end before its first look.
var Slow = Pace{First: 2 * time.Second, Growth: 0.5, Shortest: 2 * time.Second, Longest: 30 * time.Second}

// Interval returns the time to the next look at a wait of the given age.
func (p Pace) Interval(age time.Duration) time.Duration {
	return min(max(p.Shortest, time.Duration(float64(age)*p.Growth)), p.Longest)
}

// Poll calls look if that is due, and returns the last result, which is zero before the first.
// It is for objects that are not worth a cache. An error is logged, and the earlier result stands.
func Poll[T any](t *Timers, key string, pace Pace, look func() (T, error)) T {
	timer := t.timer(key)
	nextLook := func() time.Time {
		if timer.looked.IsZero() {
			return timer.began.Add(pace.First)
		}
		return timer.looked.Add(pace.Interval(timer.looked.Sub(timer.began)))
	}
	if !t.Now().Before(nextLook()) {
		if found, err := look(); err != nil {
			logrus.WithError(err).Warn("Could not look into ", key)
		} else {
			timer.found = found
		}
		timer.looked = t.Now()
	}
	t.RecheckIn(nextLook().Sub(t.Now()))
	found, _ := timer.found.(T)
	return found
}
