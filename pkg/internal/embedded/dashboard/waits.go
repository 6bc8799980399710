package dashboard

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

// shownConditions are those whose messages the pop-up shows, in the order of their phases. It shows
// none for the preload and the nodes, nor that of Completed unless the upgrade has failed.
var shownConditions = []string{"ImageReady", "RepoReady", "SystemServicesUpgraded"}

// showNews puts what concerns the whole plan where the pop-up shows it: on the last such condition that has begun.
func (u *upgrade) showNews(plan *v1beta1.UpgradePlan) {
	news := waitOf(plan, "")
	if degraded := meta.FindStatusCondition(plan.Status.Conditions, v1beta1.ConditionDegraded); plan.Status.CurrentPhase == v1beta1.PhaseSucceeded &&
		degraded != nil && degraded.Status == metav1.ConditionTrue {
		news = options.Scrub(degraded.Message)
		if blocker := progress.MainBlocker(plan.Status.Blockers); blocker != nil {
			news += remedyOf(plan, *blocker)
		}
	}
	conditions := &u.Status.Conditions
	// The message of ImageReady is hidden once that is true. The third would show a bar at 50% if it were set early.
	place := 0
	switch {
	case conditions.status(shownConditions[2]) != "":
		place = 2
	case conditions.status(shownConditions[0]) == metav1.ConditionTrue:
		place = 1
	}
	for i, name := range shownConditions {
		status := conditions.status(name)
		switch {
		case i == place && (status != "" || news != ""):
			conditions.set(name, cmp.Or(status, metav1.ConditionUnknown), "", news)
		case status != "":
			conditions.set(name, status, "", "")
		}
	}
}

// waitOf says what a node waits for most, or with no node the plan as a whole. Normal progress gets no remedy.
func waitOf(plan *v1beta1.UpgradePlan, node string) string {
	blocker := progress.MainBlocker(slices.DeleteFunc(slices.Clone(plan.Status.Blockers), func(b v1beta1.Blocker) bool { return b.Node != node }))
	if blocker == nil || plan.Status.CurrentPhase.Terminal() {
		return ""
	}
	routine, text := progress.Routine(*blocker, progress.StateOf(plan), time.Now()), blocker.Message
	if object := blocker.Object; object.Name != "" && object != kube.Nodes.Ref("", node) && (!routine || strings.HasPrefix(object.Kind, "VirtualMachine")) {
		text = object.String() + ": " + text
	}
	if routine {
		return options.Scrub(text)
	}
	return options.Scrub(text) + remedyOf(plan, *blocker)
}

// clicks are the remedies that the dashboard's own pages can apply.
var clicks = map[string]string{
	reasons.NodePaused: "press Resume",
	reasons.VMPaused:   "on the Virtual Machines page, unpause or stop the VM",
}

// remedyOf returns a sentence for someone who has the dashboard, and at best plain kubectl.
func remedyOf(plan *v1beta1.UpgradePlan, blocker v1beta1.Blocker) string {
	remedy := cmp.Or(clicks[blocker.Reason], pluginCommand.ReplaceAllStringFunc(blocker.Remedy, func(command string) string {
		return withoutPlugin(plan, blocker.Reason, command)
	}))
	if remedy == "" {
		return ""
	}
	if strings.Contains(remedy, "kubectl ") {
		remedy += " (for kubectl, download the KubeConfig from the Support page)"
	}
	return ". Remedy: " + options.Scrub(remedy)
}

var pluginCommand = regexp.MustCompile(`kubectl upgradeplan [^;]*`)

// withoutPlugin returns what does the same as a command of the plugin, or the command if nothing does.
func withoutPlugin(plan *v1beta1.UpgradePlan, reason, command string) string {
	patch := func(spec string) string {
		return fmt.Sprintf(`kubectl patch upgradeplan %s --type merge -p '{"spec":%s}'`, plan.Name, spec)
	}
	annotate := func(key, value string) string {
		return fmt.Sprintf("kubectl annotate upgradeplan %s --overwrite %s=%s", plan.Name, key, value)
	}
	words := strings.Fields(command)[2:]
	if len(words) > 1 && words[0] == "set" {
		words = words[1:]
	}
	verb, value := words[0], words[len(words)-1]
	switch {
	case verb == "resume" && reason == reasons.Prepared:
		return patch(`{"prepareOnly":false}`)
	case verb == "resume":
		return annotate(contract.PausedAnnotation, "false")
	case verb == "abort":
		return annotate(contract.AbortAnnotation, "true")
	case verb == "retry":
		return "start the upgrade to the same release again"
	case verb == "--window=":
		return patch(`{"nodeUpgradeOption":{"window":null}}`)
	case verb == "--soak":
		return patch(`{"nodeUpgradeOption":{"soak":null}}`)
	case verb == "--restore-vm":
		return patch(`{"restoreVM":true}`)
	case verb == "--skip-health-gate":
		return annotate(contract.SkipHealthGateAnnotation, "true")
	case verb == "--release-vms":
		return annotate(contract.ReleaseVMsAnnotation, value)
	case verb == "--waive-volumes":
		return annotate(contract.WaiveVolumesAnnotation, strings.Join(sets.List(contract.WaivedVolumes(plan).Insert(value)), ","))
	}
	return command
}
