package checks

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/turns"
)

const eligibilityCheck = "eligibility"

var planChecks = []check{
	{name: "options", traits: essential, run: checkOptions, touched: anyEdit},
	{name: "release", traits: essential | once, needs: needs(releaseSource, upgradeRecord, plans), run: checkRelease, skip: namesNoRelease},
	{name: eligibilityCheck, traits: advisory | once, needs: needs(settings, upgradeRecord), run: checkEligibility, skip: eligibilityUnknowable},
	{name: "source-version", needs: needs(settings), run: checkSourceVersion},
	{name: "upgrade-config", traits: essential | once, needs: needs(settings, nodes), run: checkUpgradeConfig},
	{name: "pause-nodes", traits: once, needs: needs(nodes), run: checkPauseNodes, touched: pausesMore},
	{name: "order", traits: once, needs: needs(nodes), run: checkOrder, touched: reorders},
	{name: "waived-volumes", traits: advisory, needs: needs(volumes), run: checkWaivedVolumes, touched: changes(contract.WaiveVolumesAnnotation)},
	{name: "released-vms", traits: advisory, needs: needs(upgradeRecord), run: checkReleasedVMs, touched: changes(contract.ReleaseVMsAnnotation)},
	{name: "other-plans", needs: needs(plans), run: checkOtherPlans, skip: func(r Request) bool { return r.Stage == Initialize }},
	{name: "unfinished-upgrade", traits: essential, needs: needs(upgradeRecord, plans), run: checkUnfinishedUpgrade},
	{name: "built-in-upgrade", traits: essential, needs: needs(builtInUpgrades), run: checkBuiltInUpgrades},
}

func checkOptions(s *snapshot) (found Findings) {
	for _, problem := range options.Problems(s.Plan) {
		found = append(found, blocker(kube.UpgradePlans.Ref("", s.Plan.Name), "correct it, or remove it", "%v", problem))
	}
	for _, key := range options.Unread(s.Plan) {
		found = append(found, warning(kube.UpgradePlans.Ref("", s.Plan.Name), "if it was meant as an option, correct its key",
			"the upgrade does not read annotation %s", key))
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

func checkOrder(s *snapshot) (found Findings) {
	refuse := func(name, remedy, problem string) {
		found = append(found, blocker(kube.Nodes.Ref("", name), remedy, "%q is in the order, but %s", name, problem).at("spec.nodeUpgradeOption.order"))
	}
	listed := turns.Listed(s.Plan)
	for i, name := range listed {
		switch at := slices.IndexFunc(s.nodes, func(node *corev1.Node) bool { return node.Name == name }); {
		case slices.Contains(listed[:i], name):
			refuse(name, "list each worker once", "more than once")
		case at < 0:
			refuse(name, "use a name that kubectl get nodes shows", "there is no such node")
		case !foreign.IsWorker(s.nodes[at]):
			refuse(name, "list only workers", "it is a member of etcd, and Rancher takes those first and in its own order")
		}
	}
	return found
}

// checkWaivedVolumes only warns: a retry carries the list over, and a volume may have gone since.
func checkWaivedVolumes(s *snapshot) (found Findings) {
	unknown, byClaim := contract.WaivedVolumes(s.Plan), map[string]string{}
	for _, volume := range s.volumes {
		unknown.Delete(volume.Name)
		byClaim[claimOf(volume)], byClaim[volume.Status.Claim.Name] = volume.Name, volume.Name
	}
	for _, name := range sets.List(unknown) {
		remedy := "use a name that kubectl get volumes.longhorn.io -n " + contract.LonghornNamespace + " shows"
		if volume := byClaim[name]; volume != "" {
			remedy = "that is a claim's name; list its volume, " + volume
		}
		found = append(found, warning(foreign.Volumes.Ref(contract.LonghornNamespace, name), remedy, "%q is waived, but there is no such volume", name))
	}
	return found
}

// checkReleasedVMs only warns: the VM may have started a moment ago.
func checkReleasedVMs(s *snapshot) (found Findings) {
	unknown := contract.ReleasedVMs(s.Plan)
	if s.Record != nil {
		for _, stopped := range s.Record.StoppedVMs {
			unknown.Delete(stopped...)
		}
	}
	for _, vm := range sets.List(unknown) {
		found = append(found, warning(kube.UpgradePlans.Ref("", s.Plan.Name), "use a name that kubectl upgradeplan status shows",
			"%q is released, but is not among the VMs that the upgrade has stopped", vm))
	}
	return found
}

func checkUpgradeConfig(s *snapshot) (found Findings) {
	const remedy = "kubectl edit settings.harvesterhci.io " + options.ConfigSetting
	object, setting := foreign.Settings.Ref("", options.ConfigSetting), s.setting(options.ConfigSetting)
	var defaults v1beta1.UpgradePlanSpec
	if err := options.ApplyDefaults(&defaults, setting, s.nodeNames()); err != nil {
		return Findings{blocker(object, remedy, "%v", err)}
	}
	// Whoever writes only a window may not know that it replaces the setting's pauses.
	own := s.Plan.Spec.NodeUpgradeOption
	if defaults.NodeUpgradeOption != nil && own != nil && (own.Window != nil || own.MaxUnavailable != nil || own.Soak != nil || len(own.Order) > 0) && pausedNodes(s.Plan).Len() == 0 {
		found = append(found, warning(object, "list the nodes to hold in spec.nodeUpgradeOption.pauseNodes",
			"the setting's manual mode pauses no node of this plan, which has a nodeUpgradeOption of its own"))
	}
	for _, unused := range options.UnusedConfig(setting, s.nodeNames()) {
		found = append(found, warning(object, remedy, "%s", unused))
	}
	return found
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
	finding := blocker(kube.UpgradePlans.Ref("", unfinished.Plan.Name), "create that plan, which skips what is already done: kubectl upgradeplan retry", "%v", err)
	if namesNoRelease(s.Request) {
		finding.Severity = Warning
	}
	return Findings{finding}
}

func checkBuiltInUpgrades(s *snapshot) (found Findings) {
	for _, upgrade := range s.builtInUpgrades {
		if !upgrade.RunByHarvester(s.ConvertsUpgrades) {
			continue
		}
		object := foreign.Upgrades.Ref(upgrade.Namespace, upgrade.Name)
		if upgrade.CleaningUp() {
			found = append(found, blocker(object, "wait until Harvester has cleaned up after its built-in upgrade",
				"upgrade %q is still cleaning up", upgrade.Name))
		} else {
			found = append(found, blocker(object, "wait for Harvester's built-in upgrade to finish, or delete it",
				"another upgrade %q is in progress", upgrade.Name))
		}
	}
	return found
}
