package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

// Known is every plan that the history or the cluster has.
type Known struct {
	// Plans come oldest first. Those that exist are up to date only in a report.
	Plans []*Plan
	// Unread is why the stored history could not be read.
	Unread error

	client *kube.Client
	live   map[types.UID]*v1beta1.UpgradePlan
	// unkept are the plans of which nothing is stored.
	unkept map[types.UID]bool
}

// Read adds the stored history to the cluster's plans, which come oldest first.
func Read(ctx context.Context, client *kube.Client, plans []*v1beta1.UpgradePlan) Known {
	stored, err := NewStore(client).Load(ctx)
	known := combine(stored, plans)
	known.client, known.Unread = client, err
	return known
}

func combine(stored []*Plan, plans []*v1beta1.UpgradePlan) Known {
	k := Known{Plans: stored, live: map[types.UID]*v1beta1.UpgradePlan{}, unkept: map[types.UID]bool{}}
	// unfinished is the plan that left the cluster between releases, and upgrade its record's ID.
	var unfinished *v1beta1.UpgradePlan
	var upgrade string
	for _, plan := range plans {
		k.live[plan.UID] = plan
		i := slices.IndexFunc(k.Plans, func(p *Plan) bool { return p.UID == plan.UID })
		if i < 0 {
			i, k.Plans, k.unkept[plan.UID] = len(k.Plans), append(k.Plans, New(plan)), true
			switch {
			case unfinished != nil && plan.Status.ISOImageID == unfinished.Status.ISOImageID:
				// A plan that resumes takes over the ISO.
				k.Plans[i].Upgrade = upgrade
			case upgradeplan.Reached(plan, v1beta1.PhaseISODownloading):
				k.Plans[i].Upgrade = string(plan.UID)
			}
		}
		switch {
		case upgradeplan.Reached(plan, v1beta1.PhaseCleaningUp):
			unfinished = nil
		case upgradeplan.Reached(plan, v1beta1.PhaseClusterUpgrading):
			unfinished, upgrade = plan, k.Plans[i].upgradeID()
		}
	}
	for _, plan := range k.Plans {
		if !plan.Finished && !k.Exists(plan) {
			plan.State, plan.Message = progress.Failed, cmp.Or(plan.Message, "the plan was removed before its end was recorded")
			plan.lacks(fmt.Sprintf("The end of plan %s was not recorded.", plan.Name))
		}
	}
	sortPlans(k.Plans)
	return k
}

// Exists reports whether the plan is still in the cluster.
func (k Known) Exists(plan *Plan) bool { return k.live[plan.UID] != nil }

// Report returns the account of the upgrade that one of the plans belongs to. What cannot be read is one of its gaps.
func (k Known) Report(ctx context.Context, one *Plan, now time.Time) Report {
	var facts Facts
	var gaps []string
	if k.Unread != nil {
		gaps = append(gaps, fmt.Sprintf("ConfigMap %s/%s could not be read: %v", contract.HarvesterNamespace, Name, k.Unread))
	}
	if slices.ContainsFunc(UpgradeOf(k.Plans, one), func(plan *Plan) bool { return !plan.Finished && k.Exists(plan) }) {
		var unread []string
		facts, unread = readFacts(ctx, k.client)
		gaps = append(gaps, unread...)
	}
	report := k.report(one, facts, now)
	report.Gaps = append(gaps, report.Gaps...)
	return report
}

func readFacts(ctx context.Context, client *kube.Client) (facts Facts, gaps []string) {
	var errs [3]error
	var group errgroup.Group
	group.Go(func() error {
		facts.Jobs, errs[0] = kube.Jobs.In(client, contract.HarvesterNamespace).List(ctx, metav1.ListOptions{LabelSelector: contract.JobTypeLabel})
		return nil
	})
	group.Go(func() error {
		facts.Nodes, errs[1] = kube.Nodes.In(client, "").List(ctx, metav1.ListOptions{})
		return nil
	})
	facts.Events, errs[2] = ReadEvents(ctx, client)
	_ = group.Wait() // Each error is a gap.
	for i, kind := range []string{"Jobs", "Nodes", "events"} {
		if errs[i] != nil {
			gaps = append(gaps, fmt.Sprintf("The %s could not be read: %v", kind, errs[i]))
		}
	}
	return facts, gaps
}

func (k Known) report(one *Plan, facts Facts, now time.Time) Report {
	plans := UpgradeOf(k.Plans, one)
	for _, plan := range plans {
		if !plan.Finished && k.Exists(plan) {
			k.catchUp(plan, facts, now)
		}
	}
	return join(plans)
}

// catchUp adds what the manager has not stored, or not yet.
func (k Known) catchUp(history *Plan, facts Facts, now time.Time) {
	plan := k.live[history.UID]
	history.Update(plan, facts)
	at := cmp.Or(history.Ended, now).UTC().Truncate(time.Second)
	sighting := SightingOf(plan)
	history.Options = sighting.Options
	history.seeWaits(sighting.Waits, at)
	var off []Outage
	for _, vm := range plan.Status.StoppedVMs {
		off = append(off, Outage{VM: vm.Namespace + "/" + vm.Name, Node: vm.Node, Span: Span{Started: vm.Since.UTC()}})
	}
	history.seeOutages(off, at)
	// A plan that was refused has done nothing to keep.
	if k.unkept[plan.UID] && upgradeplan.Reached(plan, v1beta1.PhaseImagePreloading) {
		history.lacks(fmt.Sprintf("No history was kept of plan %s. Its outages and waits, and what its events and Jobs no longer say, are unknown.", plan.Name))
	}
}
