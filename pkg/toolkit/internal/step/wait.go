package step

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// Wait describes something to wait for.
type Wait struct {
	// Check reads live state and gives what is still in the way. An error is retried unless permanent.
	Check func(ctx context.Context) ([]v1beta1.Blocker, error)
	// On lists what Check reads. It runs again when any of it changes.
	On []kube.Source
	// Every is the longest time between two checks, for what cannot be watched. The default is 15 s.
	Every time.Duration
	// Steady is how long Check must keep finding nothing. Settling names the object meanwhile.
	Steady   time.Duration
	Settling v1beta1.Blocker
	// Limit, if set, is how long to wait before warning of each blocker and going on.
	Limit time.Duration
}

const (
	defaultCheckInterval = 15 * time.Second
	shortestCheckGap     = 25 * time.Millisecond
)

// Wait blocks until nothing is in the way, and shows what is in the Job's report.
func (j *Job) Wait(ctx context.Context, wait Wait) error {
	if j.Rehearsing() {
		// What it waits for follows from writes that were not made.
		_, err := wait.Check(ctx)
		return err
	}
	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	waiting := j.report.newWaiter()
	defer waiting.close()

	changed := make(chan struct{}, 1)
	// Most waits are over at the first check, and need no watch.
	startWatching := sync.OnceFunc(func() {
		for _, source := range wait.On {
			watchers.Add(1)
			go func() {
				defer watchers.Done()
				source.Follow(ctx, j.Client, changed)
			}()
		}
	})

	began := time.Now()
	var clearSince time.Time
	backoff := kube.NewBackoff()
	for {
		checkBegan := time.Now()
		blockers, err := wait.Check(ctx)
		next := cmp.Or(wait.Every, defaultCheckInterval)
		switch {
		case IsPermanent(err):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			blockers, next = append(blockers, j.retrying(err)), backoff.Step()
		default:
			backoff = kube.NewBackoff()
		}
		if len(blockers) > 0 {
			clearSince = time.Time{}
		} else {
			clearSince = cmp.Or(clearSince, checkBegan)
			if checkBegan.Sub(clearSince) >= wait.Steady {
				return nil
			}
			blockers, next = []v1beta1.Blocker{wait.Settling}, min(next, wait.Steady-time.Since(clearSince))
		}
		if wait.Limit > 0 {
			left := wait.Limit - time.Since(began)
			if left <= 0 {
				j.giveUp(wait.Limit, blockers)
				return nil
			}
			next = min(next, left)
		}
		waiting.set(blockers)
		startWatching()

		// Resting for as long as the check took keeps a burst of changes from flooding the API server.
		rest := min(max(shortestCheckGap, time.Since(checkBegan)), next)
		if err := pause(ctx, rest); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		case <-time.After(next - rest):
		}
	}
}

func (j *Job) giveUp(limit time.Duration, blockers []v1beta1.Blocker) {
	for _, blocker := range blockers {
		j.Warn(blocker.Reason, "Went on after waiting %s for %s: %s; %s", limit, blocker.Object, blocker.Message, blocker.Remedy)
	}
}
