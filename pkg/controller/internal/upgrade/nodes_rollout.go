package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// startRollout asks Rancher, once, to upgrade RKE2 on every node with our hooks, and keeps the
// hooks in place from then on (safety rule 6).
func (p *Pass) startRollout(ctx context.Context) (Outcome, error) {
	if err := p.chooseConcurrency(ctx); err != nil {
		return Outcome{}, err
	}
	started := p.Record.Steps[record.StepRolloutStarted]
	cached := p.Cluster.Provisioning.Get(contract.FleetNamespace, foreign.LocalCluster)
	if started && cached != nil && p.asksForRollout(cached) {
		p.Plan.Status.ProvisionGeneration = p.Record.Generation
		return done(), nil
	}
	if !started {
		if outcome, err := p.prepareRollout(ctx); err != nil || !outcome.Done() {
			return outcome, err
		}
	}

	clusters := foreign.ProvisioningClusters.In(p.Cluster.Client, contract.FleetNamespace)
	live, err := clusters.Get(ctx, foreign.LocalCluster)
	if err != nil {
		return Outcome{}, fmt.Errorf("read the provisioning Cluster: %w", err)
	}
	if !p.asksForRollout(live) {
		if err := p.confirm(ctx); err != nil {
			return Outcome{}, err
		}
		hooked := hasHooks(live)
		live, err = clusters.EditSeen(ctx, live, func(cluster *foreign.ProvisioningCluster) error {
			p.askForRollout(cluster)
			return nil
		})
		if err != nil {
			return Outcome{}, fmt.Errorf("ask Rancher to upgrade the nodes: %w", err)
		}
		if started && !hooked {
			p.Warn("DrainHooksRestored", fmt.Sprintf("The drain hooks were removed from the provisioning Cluster in mid-rollout and have been put back (generation %d)", live.Generation))
		}
	}
	p.Cluster.Provisioning.Remember(live)
	p.Plan.Status.ProvisionGeneration = p.Record.Generation
	return done(), p.finishStep(ctx, record.StepRolloutStarted)
}

// prepareRollout does all that must be in place before Rancher takes the first node.
func (p *Pass) prepareRollout(ctx context.Context) (Outcome, error) {
	if outcome, err := p.skipManifests(ctx); err != nil || !outcome.Done() {
		return outcome, err
	}
	for _, secret := range p.Cluster.MachinePlans.List() {
		if caches.PreHook.Stale(secret) || caches.PostHook.Stale(secret) {
			return waiting(v1beta1.Blocker{
				Reason:  reasons.StaleHookAnswer,
				Object:  kube.Secrets.Ref(secret.Namespace, secret.Name),
				Message: "an answer left by an earlier upgrade would approve a drain, and is being removed",
				Remedy:  "if it stays: " + rancher.Unannotate(secret, contract.PreHookAnnotation, contract.PostHookAnnotation),
			}), nil
		}
	}
	if p.Record.Generation == nil {
		if err := p.saveBeforeRollout(ctx); err != nil {
			return Outcome{}, err
		}
	}
	return done(), p.suspendRebuildsAndDescheduler(ctx)
}

// askForRollout sets version, generation and strategy, which Rancher must get in one write.
func (p *Pass) askForRollout(cluster *foreign.ProvisioningCluster) {
	drain := foreign.DrainOptions{
		Enabled: true, Force: true, IgnoreDaemonSets: true, DeleteEmptyDirData: true,
		PreDrainHooks:  []foreign.DrainHook{{Annotation: contract.PreHookAnnotation}},
		PostDrainHooks: []foreign.DrainHook{{Annotation: contract.PostHookAnnotation}},
	}
	config := cmp.Or(cluster.Spec.RKEConfig, &foreign.RKEConfig{})
	// An operator may raise the generation further, to have Rancher go round again.
	config.ProvisionGeneration = max(config.ProvisionGeneration, *p.Record.Generation)
	config.UpgradeStrategy = &foreign.UpgradeStrategy{
		ControlPlaneConcurrency: "1", WorkerConcurrency: strconv.Itoa(p.sparedWorkers()),
		ControlPlaneDrainOptions: drain, WorkerDrainOptions: drain,
	}
	cluster.Spec.RKEConfig, cluster.Spec.KubernetesVersion = config, p.Record.Release.Kubernetes
}

func (p *Pass) asksForRollout(cluster *foreign.ProvisioningCluster) bool {
	wanted := cluster.DeepCopy()
	p.askForRollout(wanted)
	return equality.Semantic.DeepEqual(cluster.Spec, wanted.Spec)
}

func hasHooks(cluster *foreign.ProvisioningCluster) bool {
	if cluster.Spec.RKEConfig == nil || cluster.Spec.RKEConfig.UpgradeStrategy == nil {
		return false
	}
	hooked := func(drain foreign.DrainOptions) bool {
		return slices.Contains(drain.PreDrainHooks, foreign.DrainHook{Annotation: contract.PreHookAnnotation}) &&
			slices.Contains(drain.PostDrainHooks, foreign.DrainHook{Annotation: contract.PostHookAnnotation})
	}
	strategy := cluster.Spec.RKEConfig.UpgradeStrategy
	return hooked(strategy.ControlPlaneDrainOptions) && hooked(strategy.WorkerDrainOptions)
}

// workingTier gives the tier that Rancher is at in this rollout, if it says so.
func (p *Pass) workingTier() rancher.Tier {
	plane := p.controlPlane()
	if !p.rolloutSeen(p.Cluster.Provisioning.Get(contract.FleetNamespace, foreign.LocalCluster), plane) {
		return 0
	}
	return rancher.WaitOf(plane).Tier
}

// rancherFinished reports whether Rancher has applied the rollout to every node.
func (p *Pass) rancherFinished() bool {
	return p.rolloutApplied(p.Cluster.Provisioning.Get(contract.FleetNamespace, foreign.LocalCluster), p.controlPlane()) &&
		!slices.ContainsFunc(p.Cluster.MachinePlans.List(), p.drainOpen)
}

// confirmRancherFinished asks the API server, because removing the hooks too soon leaves nodes undrained.
func (p *Pass) confirmRancherFinished(ctx context.Context) error {
	cluster, err := foreign.ProvisioningClusters.In(p.Cluster.Client, contract.FleetNamespace).Get(ctx, foreign.LocalCluster)
	if err != nil {
		return err
	}
	plane, err := foreign.ControlPlanes.In(p.Cluster.Client, contract.FleetNamespace).Get(ctx, foreign.LocalCluster)
	if err != nil {
		return err
	}
	if !p.rolloutApplied(cluster, plane) {
		return ErrStale
	}
	if wait := rancher.WaitOf(plane); wait.Complaint() {
		p.Warn("MachineNotReady", fmt.Sprintf("Rancher has upgraded every node, but says: %s. Remedy: %s", p.withNodeNames(wait.Message), rancher.Remedy(wait.Message)))
	}
	return nil
}

// rolloutSeen reports whether what the RKEControlPlane says is of this rollout. The Cluster's own
// conditions lag, and are still true just after the rollout has been asked for.
func (p *Pass) rolloutSeen(cluster *foreign.ProvisioningCluster, plane *foreign.ControlPlane) bool {
	if cluster == nil || cluster.Spec.RKEConfig == nil || plane == nil || p.Record.Generation == nil {
		return false
	}
	return plane.Status.ObservedGeneration == plane.Generation && plane.Spec.KubernetesVersion == p.Record.Release.Kubernetes &&
		plane.Spec.ProvisionGeneration >= max(*p.Record.Generation, cluster.Spec.RKEConfig.ProvisionGeneration)
}

// rolloutApplied does not wait for the Machines' health, which may never come and has no bearing on the hooks.
func (p *Pass) rolloutApplied(cluster *foreign.ProvisioningCluster, plane *foreign.ControlPlane) bool {
	// Another of Rancher's handlers sets observedGeneration too, so a complaint may be from before the planner's pass.
	const plannerPass = 10 * time.Second
	if !p.rolloutSeen(cluster, plane) {
		return false
	}
	return plane.Status.Conditions.Get("Ready").True() && plane.Status.AppliedSpec == plane.Spec ||
		rancher.WaitOf(plane).Complaint() && p.lasted(fmt.Sprint("Rancher's complaint at generation ", plane.Generation), plannerPass)
}
