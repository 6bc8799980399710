package handlers

import (
	"context"
	"maps"
	"slices"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/upgrade"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

// hookHandler answers Rancher's drain hooks (safety rule 3).
type hookHandler struct {
	cluster *caches.Cluster
}

func (h hookHandler) onChange(ctx context.Context, _ string, secret *caches.MachinePlan) error {
	if secret != nil {
		// The watch may not have brought back our own answer yet.
		secret = h.cluster.MachinePlans.Get(secret.Namespace, secret.Name)
	}
	if secret == nil || !needsAttention(secret) {
		return nil
	}
	cached, err := h.cluster.Record()
	if err != nil || !running(h.cluster, cached) || h.edits(secret, cached).Empty() {
		return err
	}
	// Rancher asks with the same words every time, so a record older than the Secret could approve
	// a later request. This one is read after the Secret, and the patch is tied to that Secret.
	// The plan is read too, because an abort may not have reached the cache.
	var live *record.Record
	var plan *v1beta1.UpgradePlan
	var reads errgroup.Group
	reads.Go(func() (err error) { live, err = h.cluster.Records.Load(ctx); return err })
	reads.Go(func() (err error) {
		plan, err = kube.UpgradePlans.In(h.cluster.Client, "").Find(ctx, cached.Plan.Name)
		return err
	})
	if err := reads.Wait(); err != nil || plan == nil || !live.HeldBy(plan) || !upgradeplan.Running(plan) {
		return err
	}
	edits := h.edits(secret, live)
	written, err := h.cluster.MachinePlans.Live.EditSeen(ctx, secret, func(secret *caches.MachinePlan) error {
		maps.Copy(secret.Annotations, edits.Set)
		for _, key := range edits.Remove {
			delete(secret.Annotations, key)
		}
		return nil
	})
	if err != nil {
		return kube.IgnoreNotFound(err)
	}
	h.cluster.MachinePlans.Remember(written)
	logrus.WithFields(logrus.Fields{"secret": secret.Name, "answered": slices.Sorted(maps.Keys(edits.Set)), "removed": edits.Remove}).Info("Updated the drain hooks")
	return nil
}

// edits is empty while Harvester's built-in upgrade runs, which uses the same annotations.
func (h hookHandler) edits(secret *caches.MachinePlan, rec *record.Record) decide.HookEdits {
	if len(upgrade.BuiltInUpgrades(h.cluster.Upgrades.List())) > 0 {
		return decide.HookEdits{}
	}
	var progress record.Node
	if node := h.cluster.NodeOfMachine(secret.Labels[foreign.MachineNameLabel]); node != nil {
		progress, _ = rec.ProgressOf(node)
	}
	return decide.Hooks(secret, progress)
}

// wakePending looks again at the Secrets whose answer depends on what has just changed.
func (h hookHandler) wakePending() {
	for _, secret := range h.cluster.MachinePlans.List() {
		if needsAttention(secret) {
			h.cluster.SecretController.EnqueueAfter(secret.Namespace, secret.Name, 0)
		}
	}
}

func needsAttention(secret *caches.MachinePlan) bool {
	return rancher.PreHook.Pending(secret) || rancher.PostHook.Pending(secret) || rancher.StaleAnswers(secret) != nil
}

// running reports whether the plan that holds the record, which may be nil, is still at work.
func running(cluster *caches.Cluster, rec *record.Record) bool {
	if rec == nil {
		return false
	}
	plan := cluster.Plans.Get("", rec.Plan.Name)
	return plan != nil && rec.HeldBy(plan) && upgradeplan.Running(plan)
}
