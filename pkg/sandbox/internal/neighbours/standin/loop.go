package standin

import (
	"context"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	firstRetry  = 50 * time.Millisecond
	lastRetry   = 2 * time.Second
	longestRest = 250 * time.Millisecond
	// Conflicts and restarts clear by themselves; only a lasting error is worth a warning.
	warnAfter = 10 * time.Second
)

// Loop calls one function whenever a watched object changes, and again after an error.
// Its methods are for that function to call.
type Loop struct {
	name    string
	cluster *Cluster
	sync    func(context.Context) error
	woken   chan struct{}

	deadlines map[string]time.Time
	// alarm is the earliest moment that the current pass asked to be woken at.
	alarm time.Time
	tasks map[string]chan error
}

// NewLoop adds a loop, which starts with Run or Settle.
func (c *Cluster) NewLoop(name string, sync func(context.Context) error) *Loop {
	loop := &Loop{
		name:      name,
		cluster:   c,
		sync:      sync,
		woken:     make(chan struct{}, 1),
		deadlines: map[string]time.Time{},
		tasks:     map[string]chan error{},
	}
	c.loops = append(c.loops, loop)
	return loop
}

// Reached reports whether the moment has come, and if not has the loop woken then.
func (l *Loop) Reached(moment time.Time) bool {
	if !time.Now().Before(moment) {
		return true
	}
	if l.alarm.IsZero() || moment.Before(l.alarm) {
		l.alarm = moment
	}
	return false
}

// Elapsed reports whether delay has passed since it was first asked about the key.
func (l *Loop) Elapsed(key string, delay time.Duration) bool {
	if delay <= 0 {
		return true
	}
	if _, started := l.deadlines[key]; !started {
		l.deadlines[key] = time.Now().Add(delay)
	}
	return l.Reached(l.deadlines[key])
}

// Forget makes the key's delay start again.
func (l *Loop) Forget(key string) {
	delete(l.deadlines, key)
}

// Background starts slow work unless it is running under that key already, and
// wakes the loop when it ends. The call after that gets the outcome.
func (l *Loop) Background(key string, work func() error) (ended bool, err error) {
	outcome, started := l.tasks[key]
	if !started {
		outcome = make(chan error, 1)
		l.tasks[key] = outcome
		l.cluster.spawn(func() {
			err := work()
			if err != nil {
				// The wake-up leads to the next attempt, which must not follow at once.
				time.Sleep(5 * firstRetry)
			}
			outcome <- err
			l.wake()
		})
	}
	select {
	case err := <-outcome:
		delete(l.tasks, key)
		return true, err
	default:
		return false, nil
	}
}

func (l *Loop) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

// due reports whether the loop has been woken since its last pass began.
func (l *Loop) due() bool {
	return len(l.woken) > 0
}

func (l *Loop) pass(ctx context.Context) error {
	select {
	case <-l.woken:
	default:
	}
	l.alarm = time.Time{}
	if err := l.sync(ctx); err != nil {
		return fmt.Errorf("%s stand-in: %w", l.name, err)
	}
	return nil
}

func (l *Loop) run(ctx context.Context) {
	retry, lastCalm := firstRetry, time.Now()
	for failing := false; ctx.Err() == nil; {
		if !failing {
			retry, lastCalm = firstRetry, time.Now()
		}
		began, writes := time.Now(), l.cluster.writes.Load()
		err := l.pass(ctx)
		// On a large cluster, passes that find nothing to do would otherwise fill a core.
		if err == nil && l.cluster.writes.Load() == writes {
			time.Sleep(min(2*time.Since(began), longestRest))
		}
		if failing = err != nil; failing {
			if time.Since(lastCalm) > warnAfter && ctx.Err() == nil {
				logrus.Warn(err)
				lastCalm = time.Now()
			}
			l.Reached(time.Now().Add(retry))
			retry = min(2*retry, lastRetry)
		}
		var alarm <-chan time.Time
		if !l.alarm.IsZero() {
			alarm = time.After(time.Until(l.alarm))
		}
		select {
		case <-l.woken:
		case <-alarm:
		case <-ctx.Done():
		}
	}
}
