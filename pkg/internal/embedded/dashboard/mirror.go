package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// mirrorPlans gives an Upgrade to each running plan that has none: one made with kubectl, or one
// whose Upgrade was deleted. Harvester's safeguards for an upgrade depend on it.
func (p *pass) mirrorPlans(ctx context.Context) (errs error) {
	for _, plan := range p.plans {
		mirrored := slices.ContainsFunc(p.upgrades, func(u *upgrade) bool { return p.planOf(u) == plan })
		if !mirrored && !plan.Status.CurrentPhase.Terminal() && plan.DeletionTimestamp == nil {
			if err := p.createMirror(ctx, plan); err != nil {
				errs = errors.Join(errs, fmt.Errorf("create the Upgrade of plan %s: %w", plan.Name, err))
			}
		}
	}
	return errs
}

func (p *pass) createMirror(ctx context.Context, plan *v1beta1.UpgradePlan) error {
	source, err := p.sourceVersion(ctx)
	if err != nil {
		return err
	}
	u := &upgrade{}
	u.TypeMeta, u.Name = upgradeKind.TypeMeta(), plan.Name
	if slices.ContainsFunc(p.upgrades, func(other *upgrade) bool { return other.Name == plan.Name }) {
		u.Name = contract.ChildName(plan.Name, fmt.Sprintf("%.8s", plan.UID))
	}
	u.Spec.Version, u.Spec.LogEnabled = plan.Spec.Version, ptr.To(false)
	// Harvester admits an Upgrade with an image, or else with a Version of its own kind. The plan's
	// may be ours, or gone.
	if image, _ := options.ImageName(plan); image != "" {
		u.Spec.Image = contract.HarvesterNamespace + "/" + image
	} else if p.record.HeldBy(plan) {
		u.Spec.Image = contract.HarvesterNamespace + "/" + p.record.Image
	}
	u.open(plan.Name, source)
	u.annotate(planUIDAnnotation, string(plan.UID))
	// Without a map, Harvester would fill one in from upgrade-config.
	u.annotate(options.PauseMap.Legacy, "{}")
	// The plan has passed the checks that Harvester would make.
	u.annotate(options.SkipWebhook.Legacy, "true")
	u.annotate(unguardedAnnotation, "true")
	if u, err = p.live.Create(ctx, u); err == nil {
		p.upgrades = append(p.upgrades, u)
	}
	return err
}

// guard takes off the annotation that let a mirror in, because it would let it be deleted too.
func (u *upgrade) guard() {
	if u.Annotations[unguardedAnnotation] != "" {
		delete(u.Annotations, options.SkipWebhook.Legacy)
		delete(u.Annotations, unguardedAnnotation)
	}
}

// leaving reports whether a Harvester that does not embed the manager is about to start, or may have.
func (p *pass) leaving() bool {
	if p.record == nil || p.record.Release == nil || p.record.TargetEmbeds {
		return false
	}
	return p.record.Steps[record.StepCommitted] || slices.ContainsFunc(p.plans, func(plan *v1beta1.UpgradePlan) bool {
		phase := plan.Status.CurrentPhase
		if holds, _ := upgradeplan.CommitHolds(plan, time.Now()); holds != nil && phase == v1beta1.PhaseImagePreloaded {
			// A prepared plan may wait for days, and stays in view until it may go on.
			return false
		}
		return p.record.HeldBy(plan) && !phase.Terminal() && upgradeplan.Order(phase) >= upgradeplan.Order(v1beta1.PhaseImagePreloaded)
	})
}

// leave deletes every Upgrade that the next Harvester would take for its own. The plan waits for that.
func (p *pass) leave(ctx context.Context) error {
	for _, u := range p.upgrades {
		if !u.isMirror() && !u.isRequest() {
			continue
		}
		if err := p.remove(ctx, u); kube.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete Upgrade %s: %w", u.Name, err)
		}
		logrus.WithField("upgrade", u.Name).Info("Deleted an Upgrade, because the target release does not embed the upgrade manager")
	}
	return nil
}

func (p *pass) remove(ctx context.Context, u *upgrade) error {
	// Harvester's webhook guards an Upgrade while Rancher is provisioning.
	if err := p.edit(ctx, u, func(u *upgrade) { u.annotate(options.SkipWebhook.Legacy, "true") }); err != nil {
		return err
	}
	if err := p.live.Delete(ctx, u.Name, u.UID); err != nil {
		return err
	}
	// Before the deletion the built-in controller would put its finalizer back. A stock one that
	// found it would reset the provisioning Cluster.
	_, err := p.live.Edit(ctx, u.Name, func(u *upgrade) error {
		u.Finalizers = slices.DeleteFunc(u.Finalizers, func(finalizer string) bool { return finalizer == builtInFinalizer })
		return nil
	})
	return err
}
