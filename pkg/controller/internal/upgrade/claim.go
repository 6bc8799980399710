package upgrade

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// awaitOtherPlans is done when no other plan is acting: there is no record, or only one to resume.
func awaitOtherPlans(ctx context.Context, p *Pass) (Outcome, error) {
	if p.Record == nil || p.Record.HeldBy(p.Plan) {
		return done(), nil
	}
	holder, err := kube.UpgradePlans.In(p.Cluster.Client, "").Find(ctx, p.Record.Plan.Name)
	if err != nil {
		return Outcome{}, err
	}
	state := decide.StateOfHolder(p.Record, holder)
	switch state {
	case decide.HolderRunning:
		return blockedBy(holder.Name), nil
	case decide.HolderEnding:
		return waiting(v1beta1.Blocker{
			Reason:  reasons.EarlierPlanEnding,
			Object:  kube.UpgradePlans.Ref("", holder.Name),
			Message: "an earlier plan is still stopping its Jobs or undoing its changes",
			Remedy:  "see that plan's status",
		}), nil
	}
	outcome, err := stopJobs(ctx, p, p.Record.Plan)
	if err != nil || !outcome.Done() || state == decide.Resumable {
		return outcome, err
	}
	return undo(ctx, p)
}

func blockedBy(other string) Outcome {
	return Outcome{Failure: &Failure{Message: fmt.Sprintf("another upgrade %q is in progress", other), BlockedBy: other}}
}

// BuiltInUpgrades names the upgrades that Harvester's own controller is running.
func BuiltInUpgrades(upgrades []*foreign.Upgrade) []v1beta1.Blocker {
	var blockers []v1beta1.Blocker
	for _, upgrade := range upgrades {
		if upgrade.RunByHarvester(false) {
			blockers = append(blockers, v1beta1.Blocker{
				Reason:  reasons.BuiltInUpgradeActive,
				Object:  foreign.Upgrades.Ref(upgrade.Namespace, upgrade.Name),
				Message: "Harvester's built-in upgrade is running or cleaning up, and the two must never act together",
				Remedy:  "let the built-in upgrade end",
			})
		}
	}
	return blockers
}

// claimRecord makes the plan the one that acts (safety rule 1). Of several plans, the API server lets
// one create or rewrite the record, and the others find it taken on their next pass.
func claimRecord(ctx context.Context, p *Pass) (Outcome, error) {
	upgrades, err := foreign.Upgrades.In(p.Cluster.Client, contract.HarvesterNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return Outcome{}, err
	}
	if p.convertsUpgrades() {
		upgrades = slices.DeleteFunc(upgrades, (*foreign.Upgrade).Unclaimed)
	}
	if builtIn := BuiltInUpgrades(upgrades); len(builtIn) > 0 {
		return blockedBy(builtIn[0].Object.Name), nil
	}
	if err := p.confirmPlan(ctx); err != nil {
		return Outcome{}, err
	}
	if p.Record != nil {
		return resumeUpgrade(ctx, p)
	}

	status := p.Plan.Status
	fresh := record.Record{
		ID:          string(p.Plan.UID),
		Plan:        p.asHolder(),
		Source:      status.PreviousVersion,
		SingleNode:  status.SingleNode,
		Repo:        contract.RepoName(p.Plan.Name),
		OneVMHost:   countNodes(p.nodes, foreign.HostsVMs) == 1,
		Embedded:    p.Installer != nil,
		Unhealthy:   p.Scratch.checks.report.Unhealthy(),
		HealthNoted: true,
	}
	if fresh.Image, err = options.ImageName(p.Plan); err != nil {
		return failed(err.Error()), nil
	}
	if fresh.Image == "" {
		// The status has it without the URL's secrets.
		if fresh.Version, err = findVersion(ctx, p); err != nil {
			return Outcome{}, err
		}
		if fresh.Version == nil {
			return failed(fmt.Sprintf("Version %q was not found when the plan began", p.Plan.Spec.Version)), nil
		}
		fresh.Image = contract.ChildName(p.Plan.Name, contract.ComponentISO)
		fresh.VersionName = strings.TrimSpace(p.Plan.Spec.Version)
	}
	for _, node := range p.nodes {
		fresh.SetNode(node.Name, record.Node{})
	}
	if p.Record, err = p.Cluster.Records.Create(ctx, fresh); err != nil {
		return Outcome{}, fmt.Errorf("create the upgrade record: %w", err)
	}
	return done(), nil
}

// resumeUpgrade takes up an upgrade that an earlier plan left unfinished.
func resumeUpgrade(ctx context.Context, p *Pass) (Outcome, error) {
	if err := checks.Resumes(p.Plan, p.Record); err != nil {
		return failed(err.Error()), nil
	}
	if err := inheritRestoreList(ctx, p); err != nil {
		return Outcome{}, err
	}
	earlier, nodes := p.Record.Plan.Name, observeNodes(p)
	err := p.writeRecord(ctx, func(r *record.Record) {
		r.Plan = p.asHolder()
		for _, node := range nodes {
			r.SetNode(node.Name, nodestate.Retry(node.Observation))
		}
		for vm, stop := range r.Stops {
			stop.Job = ""
			r.SetStop(vm, stop)
		}
	})
	if err != nil {
		return Outcome{}, err
	}
	showUpgrade(p)
	p.tell("UpgradeResumed", fmt.Sprintf("Resuming the upgrade that plan %q left unfinished", earlier))
	return done(), nil
}

// inheritRestoreList gives the plan its own copy of the VMs that earlier plans stopped.
func inheritRestoreList(ctx context.Context, p *Pass) error {
	if len(p.Record.StoppedVMs) == 0 {
		return nil
	}
	list := p.ownPods().RestoreList(p.Record.StoppedVMs)
	lists := kube.ConfigMaps.In(p.Cluster.Client, contract.HarvesterNamespace)
	existing, err := lists.Find(ctx, list.Name)
	switch {
	case err != nil:
	case existing == nil:
		_, err = lists.Create(ctx, list)
	case !decide.OwnedBy(existing, p.Plan.UID):
		err = fmt.Errorf("%s is still an earlier plan's", kube.ConfigMaps.Ref(existing.Namespace, existing.Name))
	}
	return err
}
