package judge

import (
	"slices"
	"strings"
)

// Rule 1: at most one plan acts on the cluster, and never beside a built-in Upgrade.

// childKinds are the kinds of which a plan makes objects.
var childKinds = []*source{jobs.source, hostPlans.source, images.source, deployments.source, services.source}

func (e *event) createsChild() bool {
	return e.created() && e.object.planLabel != "" && slices.Contains(childKinds, e.source)
}

// labelNames reports whether a label stands for a name. One too long for a label ends in a digest.
func labelNames(label, name string) bool {
	const longestLabel = 63
	cut := strings.LastIndexByte(label, '-')
	if len(name) <= longestLabel || cut < 0 {
		return label == name
	}
	return strings.HasPrefix(strings.ReplaceAll(name, ".", "-"), label[:cut])
}

func planIsLive(o *object) bool { return o != nil && !o.deleting && !plans.viewOf(o).ended() }

func onePlanRuns(w *world, e *event, complain complain) {
	runs := func(o *object) bool { return planIsLive(o) && plans.viewOf(o).reached("ISODownloading") }
	if e.source != plans.source || runs(e.before) || !runs(e.object) {
		return
	}
	for name, other := range w.objects[plans.source] {
		if name != e.key && runs(other) {
			complain("plan %s went past Initialize while plan %s was running", e.key, name)
		}
	}
}

func onlyHolderActs(w *world, e *event, complain complain) {
	r := w.record()
	if e.createsChild() && (r == nil || !labelNames(e.object.planLabel, r.Plan.Name)) {
		complain("plan %s created %s %s without holding the record", e.object.planLabel, e.source.resource, e.key)
	}
	before, _, ok := configMaps.written(e)
	if !ok || e.key != recordKey || before.Data.Record == nil || r == nil {
		return
	}
	former := before.Data.Record.Plan
	if o := w.objects[plans.source][former.Name]; former != r.Plan && planIsLive(o) && o.uid == former.UID {
		complain("plan %s took the record from plan %s, which had not ended", r.Plan.Name, former.Name)
	}
}

// newBuiltInUpgradeCheck blames a plan that acts beside an Upgrade which it had to know of: one that
// was there when the plan was created, or when the last Job that the plan waited for succeeded.
func newBuiltInUpgradeCheck() check {
	// began has no entry, and so the earliest revision, for an Upgrade that ran from the start.
	began := map[string]revision{}
	var lastCause revision
	return func(w *world, e *event, complain complain) {
		if e.source == builtInUpgrades.source && !builtInUpgrades.viewOf(e.before).running() {
			began[e.key] = e.revision
		}
		if before, after, ok := jobs.written(e); ok && !before.succeeded() && after.succeeded() || e.source == plans.source && e.created() {
			lastCause = e.revision
		}
		// Starting the VMs that were stopped harms no other upgrade.
		if _, j, ok := jobs.written(e); !e.createsChild() || ok && j.Metadata.Labels.Type == "restore-vm" {
			return
		}
		for key, other := range builtInUpgrades.all(w) {
			if other.running() && began[key] < lastCause {
				complain("plan %s created %s %s beside the built-in Upgrade %s", e.object.planLabel, e.source.resource, e.key, key)
			}
		}
	}
}
