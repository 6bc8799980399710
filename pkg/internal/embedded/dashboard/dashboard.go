// Package dashboard puts plans behind the dashboard's Upgrade button. The dashboard knows only
// Harvester's built-in Upgrade, so each new Upgrade becomes a plan, and each plan is mirrored in
// an Upgrade. It is only for a Harvester whose built-in controller leaves those Upgrades alone.
package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/embedded/watchloop"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// Run keeps Upgrades and plans in step until ctx ends.
func Run(ctx context.Context, config *rest.Config) error {
	client, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	return watchloop.Loop{
		Name:    "loop for the dashboard",
		Sources: []kube.Source{watchloop.Plans, watchloop.Record, kube.WatchAll(upgradeKind, contract.HarvesterNamespace)},
		Pass: func(ctx context.Context) error {
			p := &pass{client: client, live: upgradeKind.In(client, contract.HarvesterNamespace)}
			if err := p.read(ctx); err != nil {
				return err
			}
			return p.run(ctx)
		},
	}.Run(ctx, client)
}

// pass is one look at all Upgrades and plans. They are few, so it reads them live and is never stale.
type pass struct {
	client *kube.Client
	live   kube.Resource[upgrade]

	upgrades []*upgrade
	plans    []*v1beta1.UpgradePlan
	record   *record.Record
}

func (p *pass) read(ctx context.Context) (err error) {
	if p.upgrades, err = p.live.List(ctx, metav1.ListOptions{}); err != nil {
		return fmt.Errorf("list Upgrades: %w", err)
	}
	slices.SortStableFunc(p.upgrades, func(a, b *upgrade) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if p.plans, err = kube.UpgradePlans.In(p.client, "").List(ctx, metav1.ListOptions{}); err != nil {
		return fmt.Errorf("list plans: %w", err)
	}
	// Last, so that it is no older than any plan.
	p.record, err = record.NewStore(p.client).Load(ctx)
	return err
}

func (p *pass) run(ctx context.Context) error {
	if p.leaving() {
		return p.leave(ctx)
	}
	// The built-in controller finds its own Upgrade by the label of the latest.
	builtInRuns := slices.ContainsFunc(p.upgrades, (*upgrade).isBuiltInRun)
	var errs []error
	if !builtInRuns {
		errs = append(errs, p.mirrorPlans(ctx))
	}
	// The one that is shown goes first: if it has ended, the next takes its place even to be refused.
	if shown := slices.IndexFunc(p.upgrades, (*upgrade).isLatest); shown > 0 {
		first := p.upgrades[shown]
		p.upgrades = slices.Insert(slices.Delete(p.upgrades, shown, shown+1), 0, first)
	}
	for _, u := range p.upgrades {
		if u.isOpen() {
			errs = append(errs, p.follow(ctx, u, !builtInRuns && u == p.chooseLatest()))
		}
		if u.isMirror() && !u.isOpen() {
			errs = append(errs, p.stopLog(ctx, u))
		}
	}
	return errors.Join(errs...)
}

// supersede takes the label of the latest off the others, before u gets it.
func (p *pass) supersede(ctx context.Context, u *upgrade) error {
	for _, other := range p.upgrades {
		if other != u && other.isLatest() {
			if err := p.edit(ctx, other, func(other *upgrade) { delete(other.Labels, latestLabel) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// chooseLatest returns the Upgrade that the dashboard should show, among those that are open.
// A second press of the button, which will be refused, must not hide the upgrade that runs.
func (p *pass) chooseLatest() *upgrade {
	acts := func(u *upgrade) bool { plan := p.planOf(u); return plan != nil && p.record.HeldBy(plan) }
	for _, preferred := range []func(*upgrade) bool{acts, (*upgrade).isLatest, (*upgrade).isOpen} {
		for _, u := range p.upgrades {
			if u.isOpen() && preferred(u) {
				return u
			}
		}
	}
	return nil
}

// planOf returns the plan that an Upgrade mirrors, or nil. A name is no proof: it may be used again.
func (p *pass) planOf(u *upgrade) *v1beta1.UpgradePlan {
	for _, plan := range p.plans {
		askedFor := plan.Annotations[upgradeUIDAnnotation] == string(u.UID)
		if seen := u.Annotations[planUIDAnnotation]; seen == string(plan.UID) || seen == "" && askedFor {
			return plan
		}
	}
	return nil
}

// follow brings an open Upgrade up to date with its plan, which it first creates if need be.
func (p *pass) follow(ctx context.Context, u *upgrade, latest bool) error {
	if latest {
		if err := p.supersede(ctx, u); err != nil {
			return err
		}
	}
	if u.isRequest() {
		// Marked before the plan exists, whose checks would take it for a built-in upgrade.
		if err := p.adopt(ctx, u, latest); err != nil {
			return err
		}
	}
	plan := p.planOf(u)
	if plan == nil {
		var refusal string
		var err error
		if plan, refusal, err = p.createPlan(ctx, u); err != nil {
			return err
		}
		if plan == nil {
			return p.edit(ctx, u, func(u *upgrade) { u.markLatest(latest); u.fail(refusal) })
		}
	}
	// Progress is shown even while pauses or logs cannot be written.
	showPauses, pauseErr := p.syncPauses(ctx, u, plan)
	showLog, logErr := p.startLog(ctx, u)
	return errors.Join(pauseErr, logErr, p.edit(ctx, u, func(u *upgrade) {
		u.annotate(planUIDAnnotation, string(plan.UID))
		u.markLatest(latest)
		u.guard()
		showPauses(u)
		showLog(u)
		u.show(plan)
	}))
}

// edit patches what change alters, and brings u up to date.
func (p *pass) edit(ctx context.Context, u *upgrade, change func(*upgrade)) error {
	edited, err := p.live.EditSeen(ctx, u, func(u *upgrade) error { change(u); return nil })
	if err != nil {
		return fmt.Errorf("write Upgrade %s: %w", u.Name, err)
	}
	*u = *edited
	return nil
}
