package history

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

// The keys of Plan.Options that have events of their own. The others are named after their field or annotation.
const (
	prepareOnly = "prepareOnly"
	paused      = "paused"
	pausedNodes = "pauseNodes"
	abort       = "abort"
)

// switches has the events for an option that is switched on, and off again.
var switches = map[string][2]kube.Event{
	prepareOnly: {
		{Reason: "ApprovalRequired", Message: "The plan may only prepare, and must then be approved"},
		{Reason: "Approved", Message: "The plan is approved to go on after its preparation"},
	},
	paused: {{Reason: "PlanPaused", Message: "The plan is paused"}, {Reason: "PlanResumed", Message: "The plan is resumed"}},
	abort:  {{Reason: "AbortRequested", Message: "The plan is to be aborted"}, {Reason: "AbortWithdrawn", Message: "The abort is taken back"}},
}

// decisions are the reasons of the events that tell what the operator has decided.
var decisions = sets.New("ApprovalRequired", "Approved", "PlanPaused", "PlanResumed", "AbortRequested", "AbortWithdrawn",
	"NodesPaused", "NodesResumed", "OverrideSet", "OverrideRemoved", "OptionSet", "OptionRemoved", "EligibilityOverridden", "VMReleased")

// overrides are the annotations that switch a safeguard off.
var overrides = []options.Switch{options.SkipWebhook, options.AllowNodeJoin, options.SkipDiskCheck, options.SkipDetachedReplicas, options.SkipHealthGate}

func shortKey(annotation string) string { return strings.TrimPrefix(annotation, contract.Prefix) }

func isOverride(option string) bool {
	return option == "force" || option == shortKey(contract.WaiveVolumesAnnotation) || option == shortKey(options.CertificateWindow.Key) ||
		slices.ContainsFunc(overrides, func(s options.Switch) bool { return shortKey(s.Key) == option })
}

// optionsOf returns the options that differ from their defaults, each in one spelling.
func optionsOf(plan *v1beta1.UpgradePlan) map[string]string {
	orders := options.OrdersOf(plan)
	// What cannot be read shows as a blocker or a failed check.
	nodes, _ := options.PausedNodes(plan)
	days, _ := options.CertificateDays(plan)
	usualDays, _ := options.CertificateDays(&v1beta1.UpgradePlan{})
	set := map[string]string{
		pausedNodes: strings.Join(sets.List(nodes), ","),
		shortKey(contract.WaiveVolumesAnnotation): strings.Join(sets.List(contract.WaivedVolumes(plan)), ","),
		"upgrade": plan.Spec.Upgrade, "upgrade-toolkit-image": options.ToolkitRepository(plan),
	}
	if days != usualDays {
		set[shortKey(options.CertificateWindow.Key)] = strconv.Itoa(days)
	}
	on := map[string]bool{prepareOnly: plan.Spec.PrepareOnly, paused: orders.Paused, abort: orders.Abort, "force": options.Force(plan)}
	for _, s := range append(slices.Clone(overrides), options.SuspendSchedules) {
		on[shortKey(s.Key)] = s.On(plan)
	}
	for option, isOn := range on {
		if isOn {
			set[option] = "true"
		}
	}
	if restore := plan.Spec.RestoreVM; restore != nil {
		set["restoreVM"] = strconv.FormatBool(*restore)
	}
	if option := plan.Spec.NodeUpgradeOption; option != nil {
		if w := option.Window; w != nil {
			set["window"] = strings.TrimSpace(fmt.Sprintf("%s %s-%s %s", strings.Join(w.Days, ","), w.Start, w.End, w.TimeZone))
		}
		if option.Soak != nil && option.Soak.Duration > 0 {
			set["soak"] = option.Soak.Duration.String()
		}
		set["order"] = strings.Join(option.Order, ",")
		if option.MaxUnavailable != nil {
			set["maxUnavailable"] = option.MaxUnavailable.String()
		}
	}
	maps.DeleteFunc(set, func(_, value string) bool { return value == "" })
	return set
}

func changes(before, after map[string]string) (events []kube.Event) {
	tell := func(reason, format string, args ...any) {
		events = append(events, kube.Event{Reason: reason, Message: clip(fmt.Sprintf(format, args...))})
	}
	for _, option := range sets.List(sets.KeySet(before).Union(sets.KeySet(after))) {
		was, is := before[option], after[option]
		kind := "Option"
		if isOverride(option) {
			kind = "Override"
		}
		switch onOff, isSwitch := switches[option]; {
		case was == is:
		case isSwitch && is != "":
			events = append(events, onOff[0])
		case isSwitch:
			events = append(events, onOff[1])
		case option == pausedNodes:
			const mostNames = 50
			old, now := sets.New(textutil.Words(was)...), sets.New(textutil.Words(is)...)
			if added := now.Difference(old); added.Len() > 0 {
				tell("NodesPaused", "Paused: %s", textutil.List(sets.List(added), mostNames))
			}
			if removed := old.Difference(now); removed.Len() > 0 {
				tell("NodesResumed", "Resumed: %s", textutil.List(sets.List(removed), mostNames))
			}
		case is == "":
			tell(kind+"Removed", "%s %s is no longer set; it was %s", kind, option, was)
		default:
			tell(kind+"Set", "%s %s is set to %s", kind, option, is)
		}
	}
	return events
}
