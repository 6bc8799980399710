package handlers

import (
	"context"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/upgrade"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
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
	if err != nil || !running(h.cluster, cached) || len(h.edits(secret, cached)) == 0 {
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
		for key, value := range edits {
			if secret.Annotations[key] = value; value == "" {
				delete(secret.Annotations, key)
			}
		}
		return nil
	})
	if err != nil {
		return kube.IgnoreNotFound(err)
	}
	h.cluster.MachinePlans.Remember(written)
	for key := range edits {
		logrus.WithFields(logrus.Fields{"secret": secret.Name, "hook": key, "answered": edits[key] != ""}).Info("Updated a drain hook")
	}
	return nil
}

// edits gives the annotations to set, and with an empty value those to remove.
func (h hookHandler) edits(secret *caches.MachinePlan, rec *record.Record) map[string]string {
	if len(upgrade.BuiltInUpgrades(h.cluster.Upgrades.List())) > 0 {
		return nil
	}
	var progress record.Node
	if node := h.cluster.NodeOfMachine(secret.Labels[foreign.MachineNameLabel]); node != nil {
		progress, _ = rec.ProgressOf(node)
	}
	edits := map[string]string{}
	for hook, earned := range map[caches.Hook]bool{
		caches.PreHook:  nodestate.MayAnswerPre(progress),
		caches.PostHook: nodestate.MayAnswerPost(progress),
	} {
		switch {
		case hook.Stale(secret):
			edits[hook.Answer] = ""
		case hook.Pending(secret) && earned:
			edits[hook.Answer] = secret.Annotations[hook.Request]
		}
	}
	return edits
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
	return caches.PreHook.Pending(secret) || caches.PostHook.Pending(secret) || caches.PreHook.Stale(secret) || caches.PostHook.Stale(secret)
}

// running reports whether the plan that holds the record, which may be nil, is still at work.
func running(cluster *caches.Cluster, rec *record.Record) bool {
	if rec == nil {
		return false
	}
	plan := cluster.Plans.Get("", rec.Plan.Name)
	return plan != nil && rec.HeldBy(plan) && upgradeplan.Running(plan)
}
