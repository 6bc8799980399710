package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

const (
	restoreRetry = time.Second
	// restoreLimit is how long a dispensable change is tried, unless the plan has less patience.
	restoreLimit = 5 * time.Minute
	// leftChangedNote begins the key of each note on a change that was given up.
	leftChangedNote = "left-changed/"
)

// dispensable holds for the switches that Harvester may refuse for good to turn on again: a schedule
// while the backup target is unusable, and the descheduler once only one node is left. Neither harms
// a later upgrade, which a plan that never ends would bar.
func dispensable(name string) bool {
	return name == savedDescheduler || strings.HasPrefix(name, savedSchedulePrefix)
}

// restoreSaved puts back all of those that it can, and marks it, so that a value that the operator sets
// afterwards is not overwritten while something else is still being tried.
func (p *Pass) restoreSaved(ctx context.Context, names ...string) (Outcome, error) {
	var settled []string
	left := map[string]string{}
	outcome, limit := done(), p.atMost(restoreLimit)
	for _, name := range names {
		saved, kept := p.Record.Saved[name]
		if !kept || saved.Restored {
			continue
		}
		if err := p.confirm(ctx); err != nil {
			return Outcome{}, err
		}
		// There is no last try: a webhook that hangs on its target could use up every pass.
		tries := p.diagnosis("putting back " + name)
		if dispensable(name) && tries.found != nil && time.Since(tries.began) >= limit {
			settled = append(settled, name)
			left[name] = fmt.Sprintf("Could not %s. Remedy: remove the cause, then run %s", tries.found[0].Message, restoreCommand(saved))
			continue
		}
		err := p.Cluster.Records.Restore(ctx, saved)
		if err == nil {
			settled = append(settled, name)
			continue
		}
		blocker := v1beta1.Blocker{Reason: reasons.UndoRefused, Object: saved.Ref(), Message: err.Error(), Remedy: "remove the cause of the refusal; the manager keeps trying"}
		if dispensable(name) {
			blocker.Remedy += fmt.Sprintf(" for %s, and then leaves it to you", limit)
		}
		tries.found = []v1beta1.Blocker{blocker}
		p.recheckIn(restoreRetry)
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

// restoreCommand suits a field whose value is no object, which a merge would not replace.
func restoreCommand(saved record.SavedField) string {
	patch := cmp.Or(saved.Value, "null")
	for _, key := range slices.Backward(saved.Path) {
		patch = fmt.Sprintf("{%q:%s}", key, patch)
	}
	return fmt.Sprintf("kubectl patch %s.%s %s -n %s --type merge -p '%s'", saved.Resource, saved.Group, saved.Name, saved.Namespace, patch)
}

// showLeftChanged moves what was given up into the status. It is true once that is stored, and the record may go.
func (p *Pass) showLeftChanged() bool {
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
