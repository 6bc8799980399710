// Package handlers holds the four OnChange handlers. Each change to the cluster has one author:
// the plan's handler writes the plan, its children and the provisioning Cluster; the Job and Node
// handlers set and clear a node's pending OS; the Secret handler answers Rancher's hooks.
package handlers

import (
	"context"
	"errors"
	"time"

	"github.com/rancher/lasso/pkg/controller"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"

	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/upgrade"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/util/panics"
)

const (
	// passTimeout frees a worker from a request that the API server never answers.
	passTimeout = 30 * time.Second
	// workloadSettle gathers the changes to volumes and VMs, which come in bursts, into one pass.
	workloadSettle = 50 * time.Millisecond
)

// Register attaches the handlers. They act until ctx ends.
func Register(ctx context.Context, cluster *caches.Cluster, settings contract.Settings, installer upgrade.Installer) error {
	hooks := hookHandler{cluster}
	env := &upgrade.Env{
		Settings:      settings,
		Installer:     installer,
		Cluster:       cluster,
		Clock:         clock.RealClock{},
		Lifetime:      ctx,
		RecordWritten: hooks.wakePending,
		// Enqueue would go through the rate limiter.
		Wake: func(plan string) { cluster.PlanController.EnqueueAfter(plan, 0) },
	}
	plans := &planHandler{env: env, patience: settings.Patience}
	reboots := rebootHandler{cluster}
	cluster.PlanController.OnChange(ctx, "upgrade-plan", guarded(ctx, plans.onChange))
	cluster.JobController.OnChange(ctx, "upgrade-job", guarded(ctx, reboots.onJobChange))
	cluster.NodeController.OnChange(ctx, "upgrade-node", guarded(ctx, reboots.onNodeChange))
	cluster.SecretController.OnChange(ctx, "upgrade-hooks", guarded(ctx, hooks.onChange))

	// Other kinds only wake the plans, which read everything afresh, so a missed change loses nothing.
	wakeAfter := func(delay time.Duration) {
		for _, plan := range cluster.Plans.List() {
			if !upgradeplan.Finished(plan) {
				cluster.PlanController.EnqueueAfter(plan.Name, delay)
			}
		}
	}
	wake := func() { wakeAfter(0) }
	wakeForWorkloads := func() {
		if env.WatchingWorkloads.Load() {
			wakeAfter(workloadSettle)
		}
	}
	wakeAll := func() {
		hooks.wakePending()
		wake()
	}
	return errors.Join(
		cluster.Plans.Notify(wakeAll), cluster.RecordMaps.Notify(wakeAll), cluster.Upgrades.Notify(wakeAll), cluster.Nodes.Notify(wakeAll),
		cluster.Jobs.Notify(wake), cluster.Pods.Notify(wake), cluster.PodWarnings.Notify(wake), cluster.MachinePlans.Notify(wake),
		cluster.Images.Notify(wake), cluster.Deployments.Notify(wake), cluster.Services.Notify(wake), cluster.SUCPlans.Notify(wake),
		cluster.Provisioning.Notify(wake), cluster.ControlPlanes.Notify(wake),
		cluster.Volumes.Notify(wakeForWorkloads), cluster.Engines.Notify(wakeForWorkloads), cluster.Replicas.Notify(wakeForWorkloads),
		cluster.VMs.Notify(wakeForWorkloads),
	)
}

const handlerPanicked = "handler panicked, from a bug or from damage to the plan or to ConfigMap " + record.Name

// guarded bounds a handler in time, and keeps its panic from ending the process, which may be
// Harvester's own.
func guarded[T any](lifetime context.Context, handle func(context.Context, string, *T) error) func(string, *T) (*T, error) {
	return func(key string, object *T) (_ *T, err error) {
		defer panics.AsError(&err, handlerPanicked)
		ctx, cancel := context.WithTimeout(lifetime, passTimeout)
		defer cancel()
		if err = handle(ctx, key, object); lifetime.Err() != nil {
			err = controller.ErrIgnore
		}
		return nil, err
	}
}

// lostRace reports whether an error only means that someone else wrote first.
func lostRace(err error) bool {
	return errors.Is(err, upgrade.ErrStale) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}
