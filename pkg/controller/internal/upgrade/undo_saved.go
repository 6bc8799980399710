package upgrade

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/explain"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

const (
	restoreRetry = time.Second
	// leftChangedNote begins the key of each note on a change that was given up.
	leftChangedNote = "left-changed/"
)

// restoreSaved puts back all of those that it can, and marks it, so that a value that the operator sets
// afterwards is not overwritten while something else is still being tried.
func restoreSaved(ctx context.Context, p *Pass, names ...string) (Outcome, error) {
	var settled []string
	left := map[string]string{}
	outcome, limit := done(), p.atMost(decide.PutBackLimit)
	for _, name := range names {
		saved, kept := p.Record.Saved[name]
		if !kept || saved.Restored {
			continue
		}
		if err := p.confirm(ctx); err != nil {
			return Outcome{}, err
		}
		if refusal := p.Scratch.refusals[name]; decide.GiveUp(name, refusal != nil, p.Timers, limit) {
			settled = append(settled, name)
			left[name] = fmt.Sprintf("Could not %s. Remedy: remove the cause, then run %s", refusal, explain.RestoreCommand(saved))
			continue
		}
		err := p.Cluster.Records.Restore(ctx, saved)
		p.Scratch.refusals[name] = err
		if err == nil {
			settled = append(settled, name)
			continue
		}
		blocker := v1beta1.Blocker{Reason: reasons.UndoRefused, Object: saved.Ref(), Message: err.Error(), Remedy: "remove the cause of the refusal; the manager keeps trying"}
		if decide.Dispensable(name) {
			blocker.Remedy += fmt.Sprintf(" for %s, and then leaves it to you", limit)
		}
		p.Timers.RecheckIn(restoreRetry)
		outcome = waiting(append(outcome.Blockers, blocker)...)
	}
	err := p.writeRecord(ctx, func(r *record.Record) {
		for _, name := range settled {
			saved := r.Saved[name]
			saved.Restored = true
			r.Saved[name] = saved
		}
		for name, note := range left {
			r.Note(leftChangedNote+name, note)
		}
	})
	return outcome, err
}

// showLeftChanged moves what was given up into the status. It is true once that is stored, and the record may go.
func showLeftChanged(p *Pass) bool {
	// A condition's message has a limit. The events name them all.
	const mostShown = 20
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(p.Record.Notes)) {
		if strings.HasPrefix(key, leftChangedNote) {
			lines = append(lines, p.Record.Notes[key])
			p.Warn("UndoFailed", p.Record.Notes[key])
		}
	}
	if lines == nil {
		return true
	}
	if len(lines) > mostShown {
		lines = append(lines[:mostShown], fmt.Sprintf("The plan's events name %d more", len(lines)-mostShown))
	}
	meta.SetStatusCondition(&p.Plan.Status.Conditions, metav1.Condition{
		Type: v1beta1.ConditionUndoIncomplete, Status: metav1.ConditionTrue, Reason: reasons.UndoRefused,
		Message: strings.Join(lines, "\n"), ObservedGeneration: p.Plan.Generation,
	})
	return meta.IsStatusConditionTrue(p.Stored.Status.Conditions, v1beta1.ConditionUndoIncomplete)
}
