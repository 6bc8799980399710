package timers

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	clocktesting "k8s.io/utils/clock/testing"
)

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

func TestATimerRunsWhileEveryPassAsksForIt(t *testing.T) {
	clock := clocktesting.NewFakePassiveClock(noon)
	timers := New(clock)
	pass := func(at time.Duration, ask bool) (lasted bool, recheck time.Duration) {
		clock.SetTime(noon.Add(at))
		timers.BeginPass()
		lasted = ask && timers.Lasted("wait", time.Minute)
		return lasted, timers.EndPass()
	}

	pass(0, true)
	lasted, recheck := pass(20*time.Second, true)
	assert.False(t, lasted)
	assert.Equal(t, 40*time.Second, recheck)

	timers.BeginPass() // A pass that loses a race is never ended.
	lasted, recheck = pass(time.Minute, true)
	assert.True(t, lasted)
	assert.Zero(t, recheck)

	pass(2*time.Minute, false)
	lasted, _ = pass(3*time.Minute, true)
	assert.False(t, lasted, "the wait has begun again")
}

func TestPollLooksLessAndLessOftenAndOutlivesAnError(t *testing.T) {
	clock := clocktesting.NewFakePassiveClock(noon)
	timers := New(clock)
	var looks, results []int
	for clock.Since(noon) < 15*time.Second {
		timers.BeginPass()
		results = append(results, Poll(timers, "wait", Slow, func() (int, error) {
			looks = append(looks, int(clock.Since(noon).Milliseconds()))
			if len(looks) == 3 {
				return 0, errors.New("refused")
			}
			return len(looks), nil
		}))
		clock.SetTime(clock.Now().Add(timers.EndPass()))
	}
	assert.Equal(t, []int{2000, 4000, 6000, 9000, 13500}, looks)
	assert.Equal(t, []int{0, 1, 2, 2, 4, 5}, results)
}
