// Package options reads what an operator typed: a plan's annotations and names, and the
// upgrade-config setting. Letter case and stray spaces never change the result.
package options

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/release/imageref"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/window"
)

const legacyPrefix = "harvesterhci.io/"

// Annotation is an option's key, and the key that Harvester's built-in Upgrade has for it.
// When an object has both, Key wins.
type Annotation struct {
	Key, Legacy string
}

// Switch is an annotation that is on or off.
type Switch struct {
	Annotation
	// looseLegacy is set where the built-in Upgrade takes any text for "on".
	looseLegacy bool
}

// The switches on a plan.
var (
	SkipWebhook          = Switch{Annotation: Annotation{contract.Prefix + "skip-webhook", legacyPrefix + "skipWebhook"}}
	AllowDeletion        = Switch{Annotation: Annotation{contract.Prefix + "allow-deletion", legacyPrefix + "skipWebhook"}}
	AllowNodeJoin        = Switch{Annotation: Annotation{contract.Prefix + "allow-node-join", legacyPrefix + "allow-node-join"}}
	SkipDiskCheck        = Switch{Annotation: Annotation{contract.Prefix + "skip-garbage-collection-threshold-check", legacyPrefix + "skipGarbageCollectionThresholdCheck"}}
	SkipDetachedReplicas = Switch{Annotation{contract.Prefix + "skip-single-replica-detached-vol", legacyPrefix + "skipSingleReplicaDetachedVol"}, true}
	skipVersionCheck     = Switch{Annotation: Annotation{Legacy: legacyPrefix + "skip-version-check"}}
)

// The annotations on a plan that take a value.
var (
	CertificateWindow = Annotation{contract.Prefix + "min-certs-expiration-in-day", legacyPrefix + "minCertsExpirationInDay"}
	PauseMap          = Annotation{Legacy: legacyPrefix + "node-upgrade-pause-map"}
	toolkitImage      = Annotation{Key: contract.Prefix + "upgrade-toolkit-image"}
)

// The annotations that Harvester's built-in Upgrade has no counterpart for.
var (
	Abort            = Switch{Annotation: Annotation{Key: contract.AbortAnnotation}}
	Paused           = Switch{Annotation: Annotation{Key: contract.PausedAnnotation}}
	SkipHealthGate   = Switch{Annotation: Annotation{Key: contract.SkipHealthGateAnnotation}}
	SuspendSchedules = Switch{Annotation: Annotation{Key: contract.SuspendSchedulesAnnotation}}

	patience        = Annotation{Key: contract.PatienceAnnotation}
	hostJobDeadline = Annotation{Key: contract.HostJobDeadlineAnnotation}
	releaseVMs      = Annotation{Key: contract.ReleaseVMsAnnotation}
)

// find returns the key that is set and its tidied value. A blank value counts as none.
func (a Annotation) find(object metav1.Object) (key, value string) {
	for _, key := range []string{a.Key, a.Legacy} {
		if value := tidy(object.GetAnnotations()[key]); value != "" {
			return key, value
		}
	}
	return "", ""
}

func tidy(text string) string { return strings.ToLower(trim(text)) }

func trim(text string) string {
	return strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(text), "\ufeff"))
}

func invalid(key, value, want string) error {
	return fmt.Errorf("annotation %s is %q, and must be %s", key, value, want)
}

// On reports whether the switch is on. One that cannot be read is off.
func (s Switch) On(object metav1.Object) bool {
	on, _ := s.Read(object)
	return on
}

// Read is On, with an error for a value that cannot be read.
func (s Switch) Read(object metav1.Object) (bool, error) {
	key, value := s.find(object)
	if value == "" {
		return false, nil
	}
	on, err := strconv.ParseBool(value)
	switch {
	case err == nil:
		return on, nil
	case s.looseLegacy && key == s.Legacy:
		return value != "no" && value != "off", nil
	}
	return false, invalid(key, value, `"true" or "false"`)
}

// Force reports whether the plan skips the eligibility check.
func Force(plan *v1beta1.UpgradePlan) bool {
	return plan.Spec.Force || skipVersionCheck.On(plan)
}

// CertificateDays is how long the cluster's certificates must stay valid.
func CertificateDays(plan metav1.Object) (int, error) {
	const usual, century = 7, 36500
	key, value := CertificateWindow.find(plan)
	if value == "" {
		return usual, nil
	}
	days, err := strconv.Atoi(value)
	if err != nil || days < 1 || days > century {
		return usual, invalid(key, value, fmt.Sprintf("a whole number of days from 1 to %d", century))
	}
	return days, nil
}

// PausedNodes returns the nodes that the spec, the operator's orders or the legacy pause map hold back.
// If the map cannot be read, it returns the others and an error.
func PausedNodes(plan *v1beta1.UpgradePlan) (sets.Set[string], error) {
	paused := sets.New(OrdersOf(plan).PausedNodes...)
	if option := plan.Spec.NodeUpgradeOption; option != nil {
		for _, node := range option.PauseNodes {
			paused.Insert(tidy(node))
		}
	}
	key, value := PauseMap.find(plan)
	if value == "" {
		return paused, nil
	}
	malformed := invalid(key, value, `a JSON map from node names to "pause" or "unpause"`)
	var actions map[string]string
	if json.Unmarshal([]byte(value), &actions) != nil {
		return paused, malformed
	}
	all := paused.Clone()
	for node, action := range actions {
		switch tidy(action) {
		case "pause":
			all.Insert(tidy(node))
		case "unpause":
		default:
			return paused, malformed
		}
	}
	return all, nil
}

// ToolkitRepository is the repository that replaces the toolkit image's, or empty.
func ToolkitRepository(plan metav1.Object) string {
	_, repository := toolkitImage.find(plan)
	return repository
}

// Problems lists every option of the plan that is misspelt, or whose value cannot be used.
func Problems(plan *v1beta1.UpgradePlan) []error {
	// Two switches share a legacy key, so the same problem can come up twice.
	byText := map[string]error{}
	note := func(_ any, err error) {
		if err != nil {
			byText[err.Error()] = err
		}
	}
	for _, option := range []Switch{SkipWebhook, AllowDeletion, AllowNodeJoin, SkipDiskCheck, SkipDetachedReplicas, skipVersionCheck, Abort, Paused, SkipHealthGate, SuspendSchedules} {
		note(option.Read(plan))
	}
	note(CertificateDays(plan))
	note(PausedNodes(plan))
	note(nil, checkReleasedVMs(plan))
	note(nil, patience.checkDuration(plan))
	note(nil, hostJobDeadline.checkDuration(plan))
	if option := plan.Spec.NodeUpgradeOption; option != nil && option.Window != nil {
		note(window.Parse(*option.Window))
	}
	if repository := ToolkitRepository(plan); repository != "" && !imageref.IsRepository(repository) {
		note(nil, invalid(toolkitImage.Key, repository, "an image repository without a tag or digest (the tag goes in spec.upgrade)"))
	}
	if tag := plan.Spec.Upgrade; tag != "" && !imageref.IsTag(tag) {
		note(nil, errors.New("spec.upgrade is "+strconv.Quote(tag)+", and must be an image tag alone, with no repository or space"))
	}
	problems, _ := unknownKeys(plan)
	for _, text := range slices.Sorted(maps.Keys(byText)) {
		problems = append(problems, byText[text])
	}
	return problems
}

func (a Annotation) checkDuration(plan metav1.Object) error {
	key, value := a.find(plan)
	if duration, err := time.ParseDuration(value); value != "" && (err != nil || duration <= 0) {
		return invalid(key, value, "a duration such as 45m")
	}
	return nil
}

func checkReleasedVMs(plan metav1.Object) error {
	for vm := range contract.ReleasedVMs(plan) {
		if namespace, name, _ := strings.Cut(vm, "/"); !isObjectName(namespace) || !isObjectName(name) {
			key, value := releaseVMs.find(plan)
			return invalid(key, value, "a list of VMs such as default/db,default/web")
		}
	}
	return nil
}
