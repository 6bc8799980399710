package upgrade

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
)

// startNodes gives a slot to each node that wants one and can safely have it, and says what holds
// the others.
func (p *Pass) startNodes(ctx context.Context, nodes []*node) (Outcome, error) {
	observations := make([]nodestate.Observation, len(nodes))
	for i, n := range nodes {
		observations[i] = n.Observation
	}
	slots := nodestate.SlotsOf(observations, p.allowedWorkers())
	outcome, working := waiting(), p.workingTier()
	for _, n := range nodes {
		if n.Progress.Interrupted {
			held, err := p.takeUp(ctx, n)
			if err != nil {
				return Outcome{}, err
			}
			outcome.Blockers = append(outcome.Blockers, held...)
		}
		if !n.WantsSlot() {
			continue
		}
		if n.OutOfTurn(observations, working) {
			outcome.Blockers = append(outcome.Blockers, outOfTurn(n))
			continue
		}
		held, err := p.holding(ctx, n, slots)
		if err != nil || held.Failure != nil {
			return held, err
		}
		if len(held.Blockers) > 0 {
			outcome.Blockers = append(outcome.Blockers, held.Blockers...)
			continue
		}
		if err := p.confirmStart(ctx, n); err != nil {
			return Outcome{}, err
		}
		n.Progress = slots.Start(n.Observation)
		n.Progress.UID = n.object.UID
	}
	if len(outcome.Blockers) == 0 {
		p.WatchingWorkloads.Store(false)
	}
	return outcome, nil
}

// holding gives what keeps a node from starting. With no blockers, it may start.
func (p *Pass) holding(ctx context.Context, n *node, slots *nodestate.Slots) (Outcome, error) {
	if held := p.operatorHolding(n); held != nil {
		return waiting(held...), nil
	}
	if !slots.FreeFor(n.Observation) {
		return waiting(p.queued(n, slots.Holders[0])), nil
	}
	if repo, err := p.repoServing(ctx); err != nil || !repo.Done() || n.Single {
		return repo, err
	}
	// Set before the caches are read, so that no change falls between the reading and the waiting.
	p.WatchingWorkloads.Store(true)
	busy := sets.New[string]()
	for _, holder := range slots.Holders {
		busy.Insert(holder.Name)
	}
	held, err := p.roomHolding(ctx, n, busy)
	if err == nil && held == nil {
		held, err = p.volumesHolding(ctx, n, busy)
	}
	return waiting(held...), err
}

func outOfTurn(n *node) v1beta1.Blocker {
	return v1beta1.Blocker{
		Reason:  reasons.DrainRequestOutOfTurn,
		Object:  kube.Secrets.Ref(n.secret.Namespace, n.secret.Name),
		Node:    n.Name,
		Message: "the request to drain the node is from an earlier rollout, so the node stays cordoned until Rancher comes to it",
		Remedy:  "if other nodes' VMs need the node meanwhile: " + rancher.Withdraw(n.secret, n.Name),
	}
}

func (p *Pass) queued(n *node, holder nodestate.Observation) v1beta1.Blocker {
	blocker := v1beta1.Blocker{
		Reason:  reasons.NodeQueued,
		Object:  kube.Nodes.Ref("", n.Name),
		Node:    n.Name,
		Message: fmt.Sprintf("Rancher has asked for the node, which waits for %s to finish", holder.Name),
		Remedy:  "none; see what that node is waiting for",
	}
	// Rancher will not give the holder its plan before this node has had its own, so each waits for the other.
	if holder.Progress.State == v1beta1.NodePreDrained && nodestate.Done(n.Progress) && holder.Tier > max(n.Tier, p.workingTier()) {
		blocker.Message += "; that cannot happen, because a change to the cluster has made Rancher begin again"
		blocker.Remedy = "take back that change to spec.rkeConfig of clusters.provisioning.cattle.io fleet-local/local, or to the setting behind it, such as containerd-registry; " +
			"then: " + rancher.Withdraw(n.secret, n.Name)
	}
	return blocker
}

// repoServing keeps a node in service while the repo that it will fetch its OS from is down.
func (p *Pass) repoServing(ctx context.Context) (Outcome, error) {
	deployment, outcome, err := p.ensureRepo(ctx)
	if deployment != nil && deployment.Status.AvailableReplicas == 0 {
		return waiting(p.repoBlocker()), nil
	}
	return outcome, err
}

// volumesHolding applies safety rule 4.
func (p *Pass) volumesHolding(ctx context.Context, n *node, busy sets.Set[string]) ([]v1beta1.Blocker, error) {
	storage := replicas.Storage{Nodes: p.nodes, Replicas: p.Cluster.Replicas.List()}
	touched := sets.New[string]()
	for _, replica := range storage.Replicas {
		if replica.Spec.NodeID == n.Name {
			touched.Insert(replica.Spec.VolumeName)
		}
	}
	if touched.Len() == 0 {
		return nil, nil
	}
	storage.Replicas = slices.DeleteFunc(storage.Replicas, func(r *foreign.Replica) bool { return !touched.Has(r.Spec.VolumeName) })
	storage.Volumes = slices.DeleteFunc(p.Cluster.Volumes.List(), func(v *foreign.Volume) bool { return !touched.Has(v.Name) })
	storage.Engines = slices.DeleteFunc(p.Cluster.Engines.List(), func(e *foreign.Engine) bool { return !touched.Has(e.VolumeName()) })
	waived := contract.WaivedVolumes(p.Plan)
	if blockers := storage.Blockers(n.Name, busy, waived); blockers != nil {
		return blockers, nil
	}

	// A lagging cache would still show the last node's replicas as in sync, so a yes is checked live.
	var err error
	if storage.Engines, err = p.readAgain(ctx, storage.Engines); err != nil {
		return nil, err
	}
	return storage.Blockers(n.Name, busy, waived), nil
}

// readAgain gets engines from the API server, by name: a list would have it go through every engine
// of the cluster for every node. One that has gone is left out, which can only hold the node.
// One that is too new for the cache is missed; pre-drain lists them all before it touches a VM.
func (p *Pass) readAgain(ctx context.Context, cached []*foreign.Engine) ([]*foreign.Engine, error) {
	const atOnce = 8
	live := make([]*foreign.Engine, len(cached))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, engine := range cached {
		group.Go(func() (err error) {
			live[i], err = foreign.Engines.In(p.Cluster.Client, engine.Namespace).Find(ctx, engine.Name)
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(live, func(engine *foreign.Engine) bool { return engine == nil }), err
}

// confirmStart checks on the API server that the node is still wanted, before its VMs are moved.
func (p *Pass) confirmStart(ctx context.Context, n *node) error {
	if nodestate.Done(n.Progress) {
		// An old version of the Secret looks just like Rancher asking again.
		live, err := p.Cluster.MachinePlans.Live.Get(ctx, n.secret.Name)
		if err != nil {
			return err
		}
		if !caches.PreHook.Pending(live) {
			return ErrStale
		}
	}
	return p.confirmPlan(ctx)
}
