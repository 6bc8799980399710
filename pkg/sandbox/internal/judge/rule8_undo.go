package judge

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Rule 8: every temporary change is saved before it is made, and put back exactly, once, and not
// while the cluster is half upgraded.

// temporaryField is a field that the upgrade changes for a while. Values are JSON, and empty if absent.
type temporaryField struct {
	source *source
	// key is empty for every object of the kind.
	key  string
	path string
	read func(*object) string
	// isTemporary tells the upgrade's change from an operator's.
	isTemporary func(o *object) bool
	// toggles is set for a field that the upgrade sets and clears as it works.
	toggles bool
}

var temporaryFields = []temporaryField{
	{
		source: storageSettings.source, key: "longhorn-system/replica-replenishment-wait-interval", path: "value",
		read:        func(o *object) string { return strconv.Quote(storageSettings.viewOf(o).Value) },
		isTemporary: func(o *object) bool { return storageSettings.viewOf(o).Value == "1800" },
	},
	{
		source: addons.source, key: "kube-system/descheduler", path: "spec.enabled",
		read:        func(o *object) string { return strconv.FormatBool(addons.viewOf(o).Spec.Enabled) },
		isTemporary: func(o *object) bool { return !addons.viewOf(o).Spec.Enabled },
	},
	{
		source: managedCharts.source, key: "fleet-local/harvester", path: "spec.values.kubevirt.spec.workloadUpdateStrategy.workloadUpdateMethods",
		read:        updateMethods,
		isTemporary: func(o *object) bool { return updateMethods(o) == "[]" },
	},
	{
		source: managedCharts.source, path: "spec.paused", toggles: true,
		read:        func(o *object) string { return strconv.FormatBool(managedCharts.viewOf(o).Spec.Paused) },
		isTemporary: func(o *object) bool { return managedCharts.viewOf(o).Spec.Paused },
	},
	{
		source: backupSchedules.source, path: "spec.suspend",
		read:        func(o *object) string { return strconv.FormatBool(backupSchedules.viewOf(o).Spec.Suspend) },
		isTemporary: func(o *object) bool { return backupSchedules.viewOf(o).Spec.Suspend },
	},
	{
		source: clusters.source, key: localCluster, path: "spec.rkeConfig.upgradeStrategy",
		read:        func(o *object) string { return canonical(clusters.viewOf(o).Spec.RKEConfig.UpgradeStrategy) },
		isTemporary: func(o *object) bool { return clusters.viewOf(o).hasHooks() },
	},
	{
		source: controlPlanes.source, key: localCluster, path: "metadata.annotations." + pauseAnnotation, toggles: true,
		read: func(o *object) string {
			if value, paused := controlPlanes.viewOf(o).Metadata.Annotations[pauseAnnotation]; paused {
				return strconv.Quote(value)
			}
			return ""
		},
		isTemporary: func(o *object) bool { return controlPlanes.viewOf(o).pausedByUpgrade() },
	},
}

const pauseAnnotation = "cluster.x-k8s.io/paused"

func (c *controlPlane) pausedByUpgrade() bool {
	return c != nil && c.Metadata.Annotations[pauseAnnotation] == "harvester-upgrade"
}

func updateMethods(o *object) string {
	return canonical(managedCharts.viewOf(o).Spec.Values.KubeVirt.Spec.WorkloadUpdateStrategy.WorkloadUpdateMethods)
}

// canonical makes equal JSON values equal as text. Absent and null are both empty.
func canonical(document []byte) string {
	var value any
	if json.Unmarshal(document, &value) != nil || value == nil {
		return ""
	}
	text, _ := json.Marshal(value)
	return string(text)
}

// temporaryChange is a change to a temporary field of one object.
type temporaryChange struct {
	field    *temporaryField
	key      string
	original string
	putBacks int
}

func (c *temporaryChange) String() string {
	return fmt.Sprintf("%s of %s %s", c.field.path, c.field.source.resource, c.key)
}

func (c *temporaryChange) savedIn(r *record) bool {
	for _, saved := range r.Saved {
		value := canonical([]byte(saved.Value))
		if saved.Resource == c.field.source.resource && keyOf(saved.Namespace, saved.Name) == c.key &&
			strings.Join(saved.Path, ".") == c.field.path && (value == c.original || value == "" && c.original == "false") {
			return true
		}
	}
	return false
}

// temporaryChanges are the changes of the upgrade under way.
type temporaryChanges []*temporaryChange

func newTemporaryChangeCheck() check {
	var changes temporaryChanges
	return func(w *world, e *event, complain complain) {
		if e.ended != nil {
			if !e.ended.halfUpgraded() && (w.deletedByUpgrade(e) || e.object != nil) {
				changes.mustBeBack(w, "the record was removed", complain)
			}
			changes = nil
		}
		if w.upgrade == nil {
			return
		}
		// A plan may fail before it has learnt that Rancher has finished, and then holds everything.
		if e.endsHolder(w) && !w.upgrade.halfUpgraded() && (!w.upgrade.committed || w.upgrade.cleaning) {
			changes.mustBeBack(w, "plan "+e.key+" finished", complain)
		}
		for i := range temporaryFields {
			f := &temporaryFields[i]
			if e.source == f.source && cmp.Or(f.key, e.key) == e.key && e.before != nil && e.object != nil && f.read(e.before) != f.read(e.object) {
				changes.follow(w, e, f, complain)
			}
		}
	}
}

// endsHolder reports whether the plan that holds the record finishes or goes with this write.
func (e *event) endsHolder(w *world) bool {
	return e.source == plans.source && e.before != nil && e.before.uid == w.record().Plan.UID &&
		!plans.viewOf(e.before).finished() && (e.object == nil || plans.viewOf(e.object).finished())
}

func (changes *temporaryChanges) follow(w *world, e *event, f *temporaryField, complain complain) {
	known := slices.IndexFunc(*changes, func(c *temporaryChange) bool { return c.field == f && c.key == e.key })
	if known < 0 {
		if f.isTemporary(e.object) {
			c := &temporaryChange{field: f, key: e.key, original: f.read(e.before)}
			if *changes = append(*changes, c); !c.savedIn(w.record()) {
				complain("%s was changed before its value %s was saved", c, shown(c.original))
			}
		}
		return
	}
	c := (*changes)[known]
	if f.toggles || f.read(e.object) != c.original {
		return
	}
	if c.putBacks++; c.putBacks > 1 {
		complain("%s was put back more than once", c)
	}
	if w.upgrade.halfUpgraded() {
		complain("%s was put back while the cluster was half upgraded", c)
	}
}

func (changes temporaryChanges) mustBeBack(w *world, occasion string, complain complain) {
	for _, c := range changes {
		// Once a value is back it is the operator's again.
		if o := w.objects[c.field.source][c.key]; o != nil && c.field.read(o) != c.original && (c.putBacks == 0 || c.field.isTemporary(o)) {
			complain("%s was %s and not the original %s when %s", c, shown(c.field.read(o)), shown(c.original), occasion)
		}
	}
}

func shown(value string) string { return cmp.Or(value, "(absent)") }

func halfUpgradedClusterIsHeld(w *world, e *event, complain complain) {
	if e.ended.halfUpgraded() && (w.deletedByUpgrade(e) || e.object != nil) {
		complain("the record was removed while the cluster was half upgraded")
	}
	if !w.upgrade.halfUpgraded() {
		return
	}
	servesISO := e.source == images.source || e.source == deployments.source || e.source == services.source
	if servesISO && w.deletedByUpgrade(e) && e.before.planLabel != "" {
		complain("%s %s was deleted while the cluster was half upgraded", e.source.resource, e.key)
	}
	if !e.endsHolder(w) || e.object == nil {
		return
	}
	var named []string
	for _, blocker := range plans.viewOf(e.object).Status.Blockers {
		named = append(named, blocker.Object.Kind)
	}
	if named == nil {
		complain("plan %s left the cluster half upgraded without naming what is held", e.key)
	}
	if controlPlanes.get(w, localCluster).pausedByUpgrade() && !slices.Contains(named, "RKEControlPlane") {
		complain("plan %s left Rancher paused without saying so", e.key)
	}
}
