package upgrade

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/explain"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

const (
	// pauseLimit is how long a finished node waits for Rancher to say that it has paused.
	pauseLimit = 10 * time.Second
	// refusalLimit is how long a refused pause or mark is tried before the upgrade goes on without it.
	refusalLimit = 30 * time.Second
	// longHold is how long a hold between two management nodes may last without a warning.
	longHold = time.Hour
)

// savedPause has no value, because the upgrade never replaces another's pause.
var savedPause = record.SavedField{
	Field:   record.FieldOf(foreign.ControlPlanes, contract.FleetNamespace, foreign.LocalCluster, "metadata", "annotations", rancher.PausedAnnotation),
	Parents: 2,
}

func controlPlanes(p *Pass) kube.Resource[foreign.ControlPlane] {
	return foreign.ControlPlanes.In(p.Cluster.Client, contract.FleetNamespace)
}

// chooseNext returns the nodes that Rancher is to take now, and what holds the others whose turn it is.
// It never answers done.
func chooseNext(ctx context.Context, p *Pass, course decide.Course, gate *decide.HealthGate) ([]*decide.Node, Outcome, error) {
	allowed := upgradeplan.AllowedWorkers(p.Plan, countNodes(p.nodes, foreign.IsWorker))
	candidates := course.Candidates(p.Plan, allowed)
	if len(candidates) == 0 || p.Record.SingleNode != "" || rancher.PausedByOthers(p.Cluster.ControlPlane()) {
		return nil, waiting(), nil
	}
	first := candidates[0]
	if held := passGate(ctx, p, gate, first, decide.BeforeNode(p.Plan, first, p.Timers), course.AnyAway()); held != nil {
		return nil, waiting(held...), nil
	}
	if !first.GoesAlone() {
		chosen, outcome, err := chooseWorkers(ctx, p, course, candidates, allowed)
		if err == nil && len(chosen) > 0 {
			if reached := reachesWorkers(ctx, p); !reached.Done() {
				return nil, reached, nil
			}
		}
		return chosen, outcome, err
	}
	if spared, err := canSpare(ctx, p, first, nil); err != nil || !spared.Done() {
		return nil, spared, err
	}
	return candidates, waiting(), nil
}

// steer has Rancher take the chosen nodes, and keeps it from taking any other.
func steer(ctx context.Context, p *Pass, course decide.Course, chosen []*decide.Node) error {
	if p.Record.SingleNode != "" {
		return nil
	}
	paused := rancher.PausedByUpgrade(p.Cluster.ControlPlane())
	pause := pausesRancher(p, course)
	for _, n := range chosen {
		marked, err := mark(ctx, p, n)
		if err = unlessRefusedForLong(p, "choose the next worker", err); err != nil {
			return err
		}
		// Without a mark, Rancher picks for itself.
		pause = pause && marked && paused
	}
	if pause == paused || rancher.PausedByOthers(p.Cluster.ControlPlane()) {
		return nil
	}
	err := setPause(ctx, p, pause)
	if pause {
		return unlessRefusedForLong(p, "pause Rancher between two nodes", err)
	}
	return err
}

// pausesRancher is false while a host is joining, which only the planner can give its first plan.
func pausesRancher(p *Pass, course decide.Course) bool {
	if p.Record.SingleNode != "" || !course.Pauses(rancher.PausedByUpgrade(p.Cluster.ControlPlane())) {
		return false
	}
	for _, secret := range p.Cluster.MachinePlans.List() {
		if machine := secret.Labels[foreign.MachineNameLabel]; secret.Annotations[foreign.PlanUpdatedAnnotation] == "" && p.Cluster.NodeOfMachine(machine) == nil {
			p.Warn("SteeringSuspended", fmt.Sprintf("Machine %s awaits its first plan, so Rancher is not paused, and may cordon the next node during a hold", machine))
			return false
		}
	}
	return true
}

// awaitsPause reports whether Rancher might still pick the next node, were one to finish now.
func awaitsPause(p *Pass, course decide.Course) bool {
	return pausesRancher(p, course) && !rancher.WaitOf(p.Cluster.ControlPlane()).Paused() && !p.Timers.Lasted("Rancher's pause to begin", pauseLimit)
}

func setPause(ctx context.Context, p *Pass, pause bool) error {
	// A rollout that an earlier release began has not saved it.
	if err := p.writeRecord(ctx, func(r *record.Record) { r.Keep(decide.SavedPause, savedPause) }); err != nil {
		return err
	}
	// The planner writes the status so often that a cached copy would conflict. It is read before the
	// record is confirmed, so that the write of a manager that has been replaced does conflict.
	plane, err := controlPlanes(p).Get(ctx, foreign.LocalCluster)
	if err != nil {
		return err
	}
	p.confirmed = false
	if err := p.confirm(ctx); err != nil {
		return err
	}
	plane, err = controlPlanes(p).EditSeen(ctx, plane, func(plane *foreign.ControlPlane) error {
		switch {
		case rancher.PausedByOthers(plane):
		case pause:
			metav1.SetMetaDataAnnotation(&plane.ObjectMeta, rancher.PausedAnnotation, rancher.OwnPause)
		default:
			delete(plane.Annotations, rancher.PausedAnnotation)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("change annotation %s of the RKEControlPlane: %w", rancher.PausedAnnotation, err)
	}
	p.Cluster.ControlPlanes.Remember(plane)
	return nil
}

// unlessRefusedForLong turns an error that lasts into a warning. Without steering, an upgrade is only slower.
func unlessRefusedForLong(p *Pass, what string, err error) error {
	if err == nil || errors.Is(err, ErrStale) || apierrors.IsConflict(err) || !p.Timers.Lasted("a refusal to "+what, p.atMost(refusalLimit)) {
		return err
	}
	p.Warn("SteeringRefused", fmt.Sprintf("Could not %s, so Rancher picks and cordons the nodes itself: %v", what, err))
	return nil
}

// showHoldCost adds to the first of the blockers, which hold the next node, what that hold costs.
func showHoldCost(p *Pass, course decide.Course, blockers []v1beta1.Blocker) {
	if len(blockers) == 0 || len(course.Taken) > 0 || !rancher.PausedByUpgrade(p.Cluster.ControlPlane()) {
		return
	}
	blockers[0].Message += "; " + explain.PauseCost
	if !course.BetweenServers() {
		return
	}
	blockers[0].Message += "; " + explain.MixedServers
	if p.Timers.Lasted("a hold between management nodes", p.DurationOption(contract.PatienceAnnotation, longHold)) {
		p.Warn("LongHold", fmt.Sprintf("Node %s has been held for long, and %s. Let them all finish before a long hold", course.Left[0].Name, explain.MixedServers))
	}
}
