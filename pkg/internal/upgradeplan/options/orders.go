package options

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
)

// OrdersOf returns what the operator has told the plan. An annotation that is set decides. For one
// that is absent, the status has the last value that the manager saw.
func OrdersOf(plan *v1beta1.UpgradePlan) v1beta1.Orders {
	orders := plan.Status.Orders
	if abort, err := Abort.Read(plan); err == nil && Abort.isSet(plan) {
		orders.Abort = abort
	}
	if Paused.isSet(plan) {
		// A value that cannot be read holds the plan.
		paused, err := Paused.Read(plan)
		orders.Paused = paused || err != nil
	}
	if list, set := plan.Annotations[contract.PausedNodesAnnotation]; set {
		names := strings.FieldsFunc(tidy(list), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
		orders.PausedNodes = slices.Compact(slices.Sorted(slices.Values(names)))
	}
	return orders
}

func (a Annotation) isSet(object metav1.Object) bool {
	key, _ := a.find(object)
	return key != ""
}

// SetPausedNodes makes these the plan's paused nodes. On a plan that exists, those that are new also
// become an order, because applying the manifest again may overwrite the spec.
func SetPausedNodes(plan *v1beta1.UpgradePlan, nodes sets.Set[string]) {
	before, _ := PausedNodes(plan)
	ordered := sets.New(OrdersOf(plan).PausedNodes...)
	wanted := ordered.Intersection(nodes).Union(nodes.Difference(before))
	if plan.UID != "" && !wanted.Equal(ordered) {
		metav1.SetMetaDataAnnotation(&plan.ObjectMeta, contract.PausedNodesAnnotation, strings.Join(sets.List(wanted), ","))
	}
	plan.Spec.NodeUpgradeOption = cmp.Or(plan.Spec.NodeUpgradeOption, &v1beta1.NodeUpgradeOption{})
	plan.Spec.NodeUpgradeOption.PauseNodes = sets.List(nodes)
	// The built-in Upgrade's annotation would add to the list.
	delete(plan.Annotations, PauseMap.Legacy)
}

// Declared reports whether a manifest stands behind the plan, which would create it again if it were
// deleted. The plan must come from a get: lists and caches drop managedFields.
func Declared(plan metav1.Object) bool {
	return plan.GetAnnotations()[corev1.LastAppliedConfigAnnotation] != "" || AppliedInAnyOrder(plan)
}

// AppliedInAnyOrder reports whether the plan comes from Helm or server-side apply. Fleet and Flux use
// those, sort a manifest by kind, and stop at the first refusal, so the plan may come before its Version.
func AppliedInAnyOrder(plan metav1.Object) bool {
	return plan.GetAnnotations()["meta.helm.sh/release-name"] != "" ||
		slices.ContainsFunc(plan.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Operation == metav1.ManagedFieldsOperationApply
		})
}
