package upgrade

import (
	"context"
	"fmt"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// startRollout asks Rancher, once, to upgrade RKE2 on every node with our hooks, and keeps the
// hooks in place from then on (safety rule 6).
func startRollout(ctx context.Context, p *Pass, nodes []*decide.Node) (Outcome, error) {
	started := p.Record.Steps[record.StepRolloutStarted]
	cached := p.Cluster.LocalCluster()
	if started && cached != nil && decide.RolloutRequested(cached, p.Record) {
		p.Plan.Status.ProvisionGeneration = p.Record.Generation
		return done(), nil
	}
	if !started {
		if holds := decide.BeforeDisruption(p.Plan, "the nodes are next", p.Timers); holds != nil {
			return waiting(holds...), nil
		}
		if outcome, err := awaitFirstNode(ctx, p, nodes); err != nil || !outcome.Done() {
			return outcome, err
		}
		if outcome, err := prepareRollout(ctx, p); err != nil || !outcome.Done() {
			return outcome, err
		}
	}

	clusters := foreign.ProvisioningClusters.In(p.Cluster.Client, contract.FleetNamespace)
	live, err := clusters.Get(ctx, foreign.LocalCluster)
	if err != nil {
		return Outcome{}, fmt.Errorf("read the provisioning Cluster: %w", err)
	}
	if !decide.RolloutRequested(live, p.Record) {
		if err := p.confirm(ctx); err != nil {
			return Outcome{}, err
		}
		if err := p.confirmPlan(ctx); err != nil {
			return Outcome{}, err
		}
		hooked := decide.HasHooks(live)
		live, err = clusters.EditSeen(ctx, live, func(cluster *foreign.ProvisioningCluster) error {
			decide.RequestRollout(cluster, p.Record)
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

// awaitFirstNode is done when the node that Rancher will cordon at once can start.
func awaitFirstNode(ctx context.Context, p *Pass, nodes []*decide.Node) (Outcome, error) {
	all := decide.NewCourse(p.Plan, nodes).All
	if len(all) == 0 {
		return done(), nil
	}
	if holds := decide.BeforeNode(p.Plan, all[0], p.Timers); holds != nil {
		return waiting(holds...), nil
	}
	outcome, err := canSpare(ctx, p, all[0], nil)
	if outcome.Done() {
		p.WatchingWorkloads.Store(false)
	}
	return outcome, err
}

// prepareRollout does all that must be in place before Rancher takes the first node.
func prepareRollout(ctx context.Context, p *Pass) (Outcome, error) {
	if outcome, err := skipManifests(ctx, p); err != nil || !outcome.Done() {
		return outcome, err
	}
	for _, secret := range p.Cluster.MachinePlans.List() {
		if stale := rancher.StaleAnswers(secret); stale != nil {
			return waiting(v1beta1.Blocker{
				Reason:  reasons.StaleHookAnswer,
				Object:  kube.Secrets.Ref(secret.Namespace, secret.Name),
				Message: "an answer left by an earlier upgrade would approve a drain, and is being removed",
				Remedy:  "if it stays: " + rancher.Unannotate(secret, stale...),
			}), nil
		}
	}
	if p.Record.Generation == nil {
		if err := saveBeforeRollout(ctx, p); err != nil {
			return Outcome{}, err
		}
	}
	return done(), suspendRebuildsAndDescheduler(ctx, p)
}

func cachedRollout(p *Pass) decide.Rollout {
	return decide.Rollout{Record: p.Record, Cluster: p.Cluster.LocalCluster(), Plane: p.Cluster.ControlPlane()}
}

// rancherFinished reports whether Rancher has applied the rollout to every node, and ended every drain.
func rancherFinished(p *Pass) bool {
	// The Secret of a node that is gone stays until its Machine is deleted, which Rancher does not wait for.
	draining := func(secret *caches.MachinePlan) bool {
		return rancher.Draining(secret) && p.Cluster.NodeOfMachine(secret.Labels[foreign.MachineNameLabel]) != nil
	}
	return cachedRollout(p).Applied(p.Timers) && !slices.ContainsFunc(p.Cluster.MachinePlans.List(), draining)
}

// confirmRancherFinished asks the API server, because removing the hooks too soon leaves nodes undrained.
func confirmRancherFinished(ctx context.Context, p *Pass) error {
	cluster, err := foreign.ProvisioningClusters.In(p.Cluster.Client, contract.FleetNamespace).Get(ctx, foreign.LocalCluster)
	if err != nil {
		return err
	}
	plane, err := controlPlanes(p).Get(ctx, foreign.LocalCluster)
	if err != nil {
		return err
	}
	live := decide.Rollout{Record: p.Record, Cluster: cluster, Plane: plane}
	if !live.Applied(p.Timers) {
		return ErrStale
	}
	if wait := rancher.WaitOf(plane); wait.Complaint() {
		p.Warn("MachineNotReady", fmt.Sprintf("Rancher has upgraded every node, but says: %s. Remedy: %s", p.explain().WithNodeNames(wait.Message), rancher.Remedy(wait.Message)))
	}
	return nil
}
