package checks

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/options"
)

var planChecks = []check{
	{name: "options", traits: essential, run: checkOptions},
	{name: "release", traits: essential, needs: needs(releaseSource, upgradeRecord, plans), run: checkRelease, skip: namesNoRelease},
	{name: "eligibility", traits: advisory, needs: needs(settings, upgradeRecord), run: checkEligibility, skip: eligibilityUnknowable},
	{name: "source-version", needs: needs(settings), run: checkSourceVersion},
	{name: "upgrade-config", traits: advisory | essential, needs: needs(settings, nodes), run: checkUpgradeConfig},
	{name: "pause-nodes", needs: needs(nodes), run: checkPauseNodes},
	{name: "other-plans", needs: needs(plans), run: checkOtherPlans, skip: func(r Request) bool { return r.Stage == Initialize }},
	{name: "unfinished-upgrade", traits: essential, needs: needs(upgradeRecord, plans), run: checkUnfinishedUpgrade},
	{name: "built-in-upgrade", traits: essential, needs: needs(builtInUpgrades), run: checkBuiltInUpgrades},
}

// Edit gives the blockers that an edit of a plan brings in. What was wrong before is let be, so
// that a node which has since been deleted never stands in the way of an edit.
func Edit(ctx context.Context, client *kube.Client, before, after *v1beta1.UpgradePlan) (Findings, error) {
	var inputs []*input
	if !pausedNodes(before).IsSuperset(pausedNodes(after)) {
		inputs = needs(nodes)
	}
	s := read(ctx, client, Request{Plan: after}, inputs)
	if err := s.failure(inputs); err != nil {
		return nil, err
	}
	old := *s
	old.Plan = before
	var added Findings
	for _, c := range all {
		if c.name == "options" || c.name == "pause-nodes" {
			known := c.evaluate(&old)
			added = append(added, slices.DeleteFunc(c.evaluate(s), func(f Finding) bool { return slices.Contains(known, f) })...)
		}
	}
	return added, nil
}

func checkOptions(s *snapshot) (found Findings) {
	for _, problem := range options.Problems(s.Plan) {
		found = append(found, blocker(kube.UpgradePlans.Ref("", s.Plan.Name), "correct the value, or remove it", "%v", problem))
	}
	return found
}

// pausedNodes leaves a pause map that cannot be read to checkOptions.
func pausedNodes(plan *v1beta1.UpgradePlan) sets.Set[string] {
	paused, _ := options.PausedNodes(plan)
	return paused
}

func checkPauseNodes(s *snapshot) (found Findings) {
	for _, name := range sets.List(pausedNodes(s.Plan).Delete(s.nodeNames()...)) {
		found = append(found, blocker(kube.Nodes.Ref("", name), "use a name that kubectl get nodes shows",
			"Not found: %q is to be paused, but there is no such node", name).at("spec.nodeUpgradeOption.pauseNodes"))
	}
	return found
}

func checkUpgradeConfig(s *snapshot) Findings {
	const remedy = "kubectl edit settings.harvesterhci.io " + options.ConfigSetting
	object, setting := foreign.Settings.Ref("", options.ConfigSetting), s.setting(options.ConfigSetting)
	if err := options.ApplyDefaults(s.Plan.Spec.DeepCopy(), setting, s.nodeNames()); err != nil {
		return Findings{warning(object, remedy, "%v", err)}
	}
	if unknown := options.UnknownPauseNodes(setting, s.nodeNames()); len(unknown) > 0 && s.Plan.Spec.NodeUpgradeOption == nil {
		return Findings{warning(object, remedy, "the setting pauses nodes that do not exist: %s", strings.Join(unknown, ", "))}
	}
	return nil
}

func checkOtherPlans(s *snapshot) (found Findings) {
	for _, other := range s.plans {
		object, status := kube.UpgradePlans.Ref("", other.Name), other.Status
		progressing := meta.IsStatusConditionTrue(status.Conditions, v1beta1.ConditionProgressing)
		ended := status.CurrentPhase.Terminal() || meta.IsStatusConditionFalse(status.Conditions, v1beta1.ConditionAvailable)
		switch {
		case status.CurrentPhase == v1beta1.PhaseCleaningUp, ended && progressing:
			found = append(found, blocker(object, "wait for it to finish", "upgrade %q is still cleaning up", other.Name))
		case !ended:
			found = append(found, blocker(object, "wait for it to finish, or end it: kubectl upgradeplan abort "+other.Name, "another upgrade %q is in progress", other.Name))
		}
	}
	return found
}

func checkUnfinishedUpgrade(s *snapshot) Findings {
	unfinished := s.unfinished()
	if unfinished == nil {
		return nil
	}
	err := Resumes(s.Plan, unfinished)
	if err == nil {
		return nil
	}
	finding := blocker(kube.UpgradePlans.Ref("", unfinished.Plan.Name), "create that plan; it skips what is already done", "%v", err)
	if namesNoRelease(s.Request) {
		finding.Severity = Warning
	}
	return Findings{finding}
}

// MirrorsPlan reports whether a built-in Upgrade only shows a plan's progress, and is not run by Harvester.
func MirrorsPlan(upgrade metav1.Object) bool {
	return upgrade.GetAnnotations()[contract.PlanLabel] != ""
}

func checkBuiltInUpgrades(s *snapshot) (found Findings) {
	for _, upgrade := range s.builtInUpgrades {
		if !upgrade.Active() || MirrorsPlan(upgrade) || s.Bridged && upgrade.Unclaimed() {
			continue
		}
		object := foreign.Upgrades.Ref(upgrade.Namespace, upgrade.Name)
		if upgrade.Labels["harvesterhci.io/upgradeCleanup"] == "Pending" {
			found = append(found, blocker(object, "wait until Harvester has cleaned up after its built-in upgrade",
				"upgrade %q is still cleaning up", upgrade.Name))
		} else {
			found = append(found, blocker(object, "wait for Harvester's built-in upgrade to finish, or delete it",
				"another upgrade %q is in progress", upgrade.Name))
		}
	}
	return found
}
