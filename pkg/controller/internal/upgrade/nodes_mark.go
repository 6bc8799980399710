package upgrade

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
)

const (
	// markLife is how long a mark stands for the health gate's consent. Rancher asks for the node within seconds.
	markLife = time.Minute
	// othersPauseRecheck is how often a pause of Cluster API's Cluster is looked at, which no watch follows.
	othersPauseRecheck = 5 * time.Second
)

// reachesWorkers is done unless Rancher could cordon a marked worker but not upgrade it, because only its planner is held up.
func reachesWorkers(ctx context.Context, p *Pass) Outcome {
	if tier := rancher.WaitOf(p.Cluster.ControlPlane()).Tier; tier != 0 && tier < rancher.Worker {
		return waiting()
	}
	// The Ready condition cannot tell this pause from ours. A wrong guess only cordons a node early, so an error holds nothing.
	var pauses []v1beta1.Blocker
	if cluster, err := p.Cluster.CAPICluster(ctx); err == nil {
		pauses = rancher.Pauses(cluster, nil)
	}
	if pauses == nil {
		return done()
	}
	p.Timers.RecheckIn(othersPauseRecheck)
	return waiting(pauses...)
}

// mark puts a worker into Rancher's drain, which cordons it and cannot be taken back.
func mark(ctx context.Context, p *Pass, n *decide.Node) (marked bool, _ error) {
	if p.Record.DrainOptions == "" || !n.Markable() {
		return false, nil
	}
	whole, err := kube.Secrets.In(p.Cluster.Client, n.Secret.Namespace).Get(ctx, n.Secret.Name)
	if err != nil {
		return false, fmt.Errorf("read Rancher's plan for %s: %w", n.Name, err)
	}
	// Such a node would be emptied, and then wait for ever for an RKE2 that its held agent never installs.
	if !rancher.WillDrain(whole, n.Object, p.Record.Release.Kubernetes) {
		p.Warn("SteeringSuspended", fmt.Sprintf("Rancher's plan for %s does not call for a drain, so Rancher picks and cordons the workers itself", n.Name))
		return false, nil
	}
	if err := errors.Join(p.confirm(ctx), p.confirmPlan(ctx)); err != nil {
		return false, err
	}
	written, err := p.Cluster.MachinePlans.Live.EditSeen(ctx, n.Secret, func(secret *caches.MachinePlan) error {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, foreign.DrainOptionsAnnotation, p.Record.DrainOptions)
		return nil
	})
	if err != nil {
		return false, fmt.Errorf("have Rancher drain %s: %w", n.Name, err)
	}
	p.Cluster.MachinePlans.Remember(written)
	p.Scratch.marked[n.Name] = p.Clock.Now()
	return true, nil
}

func justMarked(p *Pass, n *decide.Node) bool {
	return n.Progress.State == "" && p.Timers.Since(p.Scratch.marked[n.Name]) < markLife
}
