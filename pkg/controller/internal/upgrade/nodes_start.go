package upgrade

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
)

// startNodes starts each waiting node that can safely go, and says what holds the others. It never answers done.
func startNodes(ctx context.Context, p *Pass, nodes []*decide.Node, gate *decide.HealthGate) (Outcome, error) {
	queue := decide.NewQueue(p.Plan, nodes, cachedRollout(p).Tier(nodes, p.Timers), p.Timers)
	var blockers []v1beta1.Blocker
	for _, n := range nodes {
		if !n.Waiting() {
			continue
		}
		if held := passGate(ctx, p, gate, n, queue.Blockers(n), queue.AnyInTurn()); held != nil {
			blockers = append(blockers, held...)
			continue
		}
		if !n.Progress.Interrupted {
			spared, err := canSpare(ctx, p, n, queue.Away())
			if err != nil || spared.Failure != nil {
				return spared, err
			}
			if !spared.Done() {
				blockers = append(blockers, spared.Blockers...)
				continue
			}
		}
		if err := confirmStart(ctx, p, n); err != nil {
			return Outcome{}, err
		}
		queue.Start(n)
	}
	return waiting(blockers...), nil
}

// passGate opens the health gate for a node, or returns what keeps the node back. held is what does so already.
func passGate(ctx context.Context, p *Pass, gate *decide.HealthGate, n *decide.Node, held []v1beta1.Blocker, othersAway bool) []v1beta1.Blocker {
	broken := func() []v1beta1.Blocker { return brokenComponents(ctx, p, gate.After(), othersAway) }
	if held != nil && gate.SoakNotBegun() {
		// The soak runs during a pause too.
		gate.Blockers(n, p.Record, p.Timers, broken)
	}
	// An interrupted node is out of service already. A marked one was cordoned with the gate open, just before another finished.
	if held != nil || n.Progress.Interrupted || justMarked(p, n) {
		return held
	}
	unhealthy := gate.Blockers(n, p.Record, p.Timers, broken)
	if unhealthy == nil {
		gate.Open()
	}
	return unhealthy
}

// brokenComponents names the components that were healthy at the start, and are not after some nodes.
// While other nodes are away, their pods are missing too, so only an outage counts. So it does if the start is unknown.
func brokenComponents(ctx context.Context, p *Pass, after string, othersAway bool) []v1beta1.Blocker {
	return timers.Poll(p.Timers, fmt.Sprint("the health after ", after, othersAway), healthPace, func() ([]v1beta1.Blocker, error) {
		report := checks.Run(ctx, p.Cluster.Client, checks.Request{Plan: p.Plan, Stage: checks.BetweenNodes, Record: p.Record})
		findings := report.NewSince(p.Record.Unhealthy)
		if othersAway || !p.Record.HealthNoted {
			findings = findings.Outages()
		}
		return findingBlockers(reasons.HealthGate, findings), nil
	})
}

// canSpare is done when the cluster can do without the node, as well as those that are away.
func canSpare(ctx context.Context, p *Pass, n *decide.Node, away sets.Set[string]) (Outcome, error) {
	// The node will fetch its OS from the repo.
	repo, outcome, err := ensureRepo(ctx, p)
	switch {
	case err != nil || !outcome.Done():
		return outcome, err
	case repo.Status.AvailableReplicas == 0:
		return waiting(p.explain().Repo()), nil
	case n.Single:
		return done(), nil
	}
	// Set before the caches are read, so that no change falls between the reading and the waiting.
	p.WatchingWorkloads.Store(true)
	blockers, err := capacityBlockers(ctx, p, n, away)
	if err == nil && blockers == nil {
		blockers, err = volumeBlockers(ctx, p, n, away)
	}
	if err != nil || blockers != nil {
		return waiting(blockers...), err
	}
	return done(), nil
}

// volumeBlockers applies safety rule 4.
func volumeBlockers(ctx context.Context, p *Pass, n *decide.Node, busy sets.Set[string]) ([]v1beta1.Blocker, error) {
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
	if storage.Engines, err = readEnginesLive(ctx, p, storage.Engines); err != nil {
		return nil, err
	}
	return storage.Blockers(n.Name, busy, waived), nil
}

// readEnginesLive gets engines from the API server, by name: a list would have it go through every engine
// of the cluster for every node. One that has gone is left out, which can only hold the node.
// One that is too new for the cache is missed; pre-drain lists those of the node's volumes before it touches a VM.
func readEnginesLive(ctx context.Context, p *Pass, cached []*foreign.Engine) ([]*foreign.Engine, error) {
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
func confirmStart(ctx context.Context, p *Pass, n *decide.Node) error {
	if nodestate.Done(n.Progress) {
		// An old version of the Secret looks just like Rancher asking again.
		live, err := p.Cluster.MachinePlans.Live.Get(ctx, n.Secret.Name)
		if err != nil {
			return err
		}
		if !rancher.PreHook.Pending(live) {
			return ErrStale
		}
	}
	return p.confirmPlan(ctx)
}
