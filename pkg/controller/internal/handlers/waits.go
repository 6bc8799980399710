package handlers

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
)

const (
	// briefWait is how long a wait goes unmentioned. Most end sooner, and are not worth a write.
	briefWait      = 3 * time.Second
	mostBlockers   = contract.MostBlockers
	longestBlocker = 4096
)

// waits remembers when each wait began that the status does not show yet.
type waits map[contract.WaitKey]time.Time

// settle gives the blockers to show: dated, sorted and capped, and without the brief ones unless
// all are wanted. It says when the next of those will have lasted long enough.
func (w *waits) settle(current, shown []v1beta1.Blocker, now time.Time, all bool) (next []v1beta1.Blocker, recheck time.Duration) {
	known, visible := waits{}, map[contract.WaitKey]bool{}
	for key, since := range *w {
		known[key] = since
	}
	for _, blocker := range shown {
		if blocker.Since != nil {
			known[contract.KeyOf(blocker)], visible[contract.KeyOf(blocker)] = blocker.Since.Time, true
		}
	}

	*w = waits{}
	for _, blocker := range current {
		key := contract.KeyOf(blocker)
		since, seen := known[key]
		if !seen {
			since = now
			// A Job dates its own waits, by its node's clock.
			if blocker.Since != nil && blocker.Since.Time.Before(now) {
				since = blocker.Since.Time
			}
		}
		(*w)[key] = since
		if rest := since.Add(briefWait).Sub(now); rest > 0 && !all && !visible[key] && blocker.Since == nil {
			recheck = soonest(recheck, rest)
			continue
		}
		blocker.Since, blocker.Message = ptr.To(stamp(since)), clip(blocker.Message, longestBlocker)
		next = append(next, blocker)
	}
	return capped(next), recheck
}

// capped keeps the oldest blockers, and first the oldest of each sort, so that many of one sort hide no other.
func capped(blockers []v1beta1.Blocker) []v1beta1.Blocker {
	slices.SortFunc(blockers, compareBlockers)
	if len(blockers) <= mostBlockers {
		return blockers
	}
	var firsts, others []v1beta1.Blocker
	for _, b := range blockers {
		if slices.ContainsFunc(firsts, func(first v1beta1.Blocker) bool {
			return first.Reason == b.Reason && first.Object.Kind == b.Object.Kind
		}) {
			others = append(others, b)
		} else {
			firsts = append(firsts, b)
		}
	}
	all := slices.Concat(firsts, others)
	kept, rest := all[:mostBlockers-1], all[mostBlockers-1:]
	slices.SortFunc(kept, compareBlockers)
	return append(kept, v1beta1.Blocker{
		Reason: reasons.More, Since: slices.MinFunc(rest, compareBlockers).Since, Message: fmt.Sprintf("%d more are not listed", len(rest)),
	})
}

func compareBlockers(a, b v1beta1.Blocker) int {
	return cmp.Or(a.Since.Compare(b.Since.Time), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Reason, b.Reason),
		cmp.Compare(a.Object.String(), b.Object.String()), cmp.Compare(a.Message, b.Message))
}
