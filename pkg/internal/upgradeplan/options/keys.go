package options

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
)

// UpgradeUIDAnnotation is on a plan that a built-in Upgrade asked for.
const UpgradeUIDAnnotation = contract.Prefix + "upgrade-uid"

// Every annotation that a plan may have.
var (
	// lasting ones also hold for the plan that follows.
	lasting = []Annotation{
		SkipWebhook.Annotation, AllowNodeJoin.Annotation, SkipDiskCheck.Annotation, SkipDetachedReplicas.Annotation,
		SuspendSchedules.Annotation, SkipHealthGate.Annotation, skipVersionCheck.Annotation, CertificateWindow, PauseMap, toolkitImage,
		patience, hostJobDeadline, {Key: contract.WaiveVolumesAnnotation},
	}
	// orders are for one plan.
	orders = []Annotation{Abort.Annotation, Paused.Annotation, {Key: contract.PausedNodesAnnotation}, AllowDeletion.Annotation, releaseVMs}
	// written ones are the manager's. A copy of an earlier plan has them too.
	written = []string{contract.ReplenishmentIntervalAnnotation, contract.DeschedulerAnnotation, UpgradeUIDAnnotation}
)

func keysOf(annotations ...Annotation) (keys []string) {
	for _, a := range annotations {
		keys = append(keys, a.Key, a.Legacy)
	}
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" })
}

// Carried returns the annotations of a plan that also hold for the plan that follows it.
func Carried(plan metav1.Object) map[string]string {
	carried := map[string]string{}
	for _, key := range keysOf(lasting...) {
		if value, set := plan.GetAnnotations()[key]; set {
			carried[key] = value
		}
	}
	return carried
}

// Unread lists the annotations that look like Harvester's and that nothing reads on a plan. They
// may be misspelt, or somebody else's. Those that are surely misspelt are among the Problems.
func Unread(plan metav1.Object) []string {
	_, unread := unknownKeys(plan)
	return unread
}

func unknownKeys(plan metav1.Object) (misspelt []error, unread []string) {
	known := keysOf(slices.Concat(lasting, orders)...)
	for _, key := range slices.Sorted(maps.Keys(plan.GetAnnotations())) {
		domain, name := splitKey(key)
		harvesters := strings.Contains(domain, "harvester")
		meant := slices.IndexFunc(known, func(known string) bool { _, other := splitKey(known); return other == name })
		switch {
		case slices.Contains(known, key) || slices.Contains(written, key):
		case meant >= 0 && (harvesters || domain == ""):
			misspelt = append(misspelt, fmt.Errorf("annotation %s does not exist: the key is %s", key, known[meant]))
		case domain+"/" == contract.Prefix:
			misspelt = append(misspelt, fmt.Errorf("annotation %s does not exist: those with this prefix are %s", key, ourNames(known)))
		case harvesters:
			unread = append(unread, key)
		}
	}
	return misspelt, unread
}

var separators = strings.NewReplacer("-", "", "_", "", ".", "")

// splitKey returns a key's parts, so that skipWebhook and skip-webhook have the same name.
func splitKey(key string) (domain, name string) {
	domain, name, found := strings.Cut(strings.ToLower(key), "/")
	if !found {
		domain, name = "", domain
	}
	return domain, separators.Replace(name)
}

func ourNames(keys []string) string {
	var names []string
	for _, key := range keys {
		if name, ours := strings.CutPrefix(key, contract.Prefix); ours {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
