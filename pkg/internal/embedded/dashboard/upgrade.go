package dashboard

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// Harvester's keys and values.
const (
	harvesterPrefix  = "harvesterhci.io/"
	latestLabel      = harvesterPrefix + "latestUpgrade"
	builtInFinalizer = "wrangler.cattle.io/harvester-upgrade-controller"

	stateSucceeded = "Succeeded"
	stateFailed    = "Failed"

	completed = "Completed"
	logReady  = "LogReady"
)

// Our annotations. One release writes them and the next may read them.
const (
	// marker is on every mirror, and names its plan.
	marker = contract.PlanLabel
	// planUIDAnnotation is on a mirror once its plan has been seen.
	planUIDAnnotation = contract.Prefix + "upgrade-plan-uid"
	// upgradeUIDAnnotation is on a plan that an Upgrade asked for.
	upgradeUIDAnnotation = options.UpgradeUIDAnnotation
	// pausesAnnotation lists the paused nodes as the mirror and its plan last agreed on them.
	pausesAnnotation = contract.Prefix + "agreed-pauses"
	// loggingAnnotation is on a mirror whose UpgradeLog has yet to be stopped.
	loggingAnnotation = contract.Prefix + "logging"
	// unguardedAnnotation is on a mirror that skips Harvester's webhook only to be let in.
	unguardedAnnotation = contract.Prefix + "unguarded"
)

var (
	upgradeKind = kube.Kind[upgrade](foreign.Upgrades)
	logKind     = kube.Kind[upgradeLog](foreign.UpgradeLogs)
)

// upgrade is what the dashboard reads and writes of Harvester's Upgrade.
type upgrade struct {
	foreign.Upgrade
	Spec struct {
		Version      string `json:"version,omitempty"`
		Image        string `json:"image,omitempty"`
		UpgradeImage string `json:"upgradeImage,omitempty"`
		LogEnabled   *bool  `json:"logEnabled,omitempty"`
	} `json:"spec"`
	Status struct {
		PreviousVersion string                `json:"previousVersion,omitempty"`
		ImageID         string                `json:"imageID,omitempty"`
		RepoInfo        string                `json:"repoInfo,omitempty"`
		SingleNode      string                `json:"singleNode,omitempty"`
		UpgradeLog      string                `json:"upgradeLog,omitempty"`
		NodeStatuses    map[string]nodeStatus `json:"nodeStatuses,omitempty"`
		Conditions      conditions            `json:"conditions,omitempty"`
	} `json:"status"`
}

type nodeStatus struct {
	State   string `json:"state,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

func (u *upgrade) isMirror() bool { return foreign.MirrorsPlan(u) }

// isRequest reports whether the Upgrade is new. One with a Completed condition is the built-in controller's.
func (u *upgrade) isRequest() bool {
	return !u.isMirror() && u.Unclaimed() && u.Status.Conditions.status(completed) == ""
}

// isOpen reports whether the Upgrade is ours and has not ended.
func (u *upgrade) isOpen() bool {
	return u.DeletionTimestamp == nil && (u.isRequest() || u.isMirror() && u.Status.Conditions.status(completed) == metav1.ConditionUnknown)
}

func (u *upgrade) isBuiltInRun() bool { return u.RunByHarvester(u.isRequest()) }

func (u *upgrade) isLatest() bool { return u.Labels[latestLabel] == "true" }

func (u *upgrade) markLatest(latest bool) {
	if latest {
		metav1.SetMetaDataLabel(&u.ObjectMeta, latestLabel, "true")
	}
}

func (u *upgrade) annotate(key, value string) {
	metav1.SetMetaDataAnnotation(&u.ObjectMeta, key, value)
}

func (u *upgrade) setState(state string) {
	metav1.SetMetaDataLabel(&u.ObjectMeta, foreign.UpgradeStateLabel, state)
}

// condition has every field of Harvester's, because a patch replaces the list whole.
type condition struct {
	Type               string                 `json:"type"`
	Status             metav1.ConditionStatus `json:"status"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
	LastUpdateTime     string                 `json:"lastUpdateTime,omitempty"`
	LastTransitionTime string                 `json:"lastTransitionTime,omitempty"`
}

type conditions []condition

func (cs conditions) index(conditionType string) int {
	return slices.IndexFunc(cs, func(c condition) bool { return c.Type == conditionType })
}

// status is empty for a condition that is absent.
func (cs conditions) status(conditionType string) metav1.ConditionStatus {
	if i := cs.index(conditionType); i >= 0 {
		return cs[i].Status
	}
	return ""
}

// set changes nothing if the condition says so already: each write can make a save from the dashboard fail.
func (cs *conditions) set(conditionType string, status metav1.ConditionStatus, reason, message string) {
	if cs.index(conditionType) < 0 {
		*cs = append(*cs, condition{Type: conditionType})
	}
	c := &(*cs)[cs.index(conditionType)]
	if c.Status == status && c.Reason == reason && c.Message == message {
		return
	}
	c.LastUpdateTime = time.Now().UTC().Format(time.RFC3339)
	if c.Status != status {
		c.LastTransitionTime = c.LastUpdateTime
	}
	c.Status, c.Reason, c.Message = status, reason, message
}
