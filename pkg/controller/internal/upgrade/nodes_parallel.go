package upgrade

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/turns"
)

// sharingPace spares most passes a walk through every replica. Replicas seldom move during an upgrade.
var sharingPace = timers.Pace{Shortest: 10 * time.Second, Longest: 10 * time.Second}

// sequence is the order of the workers, with what it was made from.
type sequence struct {
	basis   string
	workers []string
}

// chooseWorkers returns the candidates that can go now, and what holds the others whose turn it is.
func chooseWorkers(ctx context.Context, p *Pass, course decide.Course, candidates []*decide.Node, allowed int) (chosen []*decide.Node, outcome Outcome, err error) {
	waived := contract.WaivedVolumes(p.Plan)
	sharing := sync.OnceValue(func() func(a, b string) bool {
		return timers.Poll(p.Timers, fmt.Sprint("the volumes but for ", sets.List(waived)), sharingPace, func() (func(a, b string) bool, error) {
			return p.Cluster.Storage().Sharing(waived), nil
		})
	})
	rules := turns.Rules{Listed: turns.Listed(p.Plan), Allowed: allowed, Share: func(a, b string) bool { return sharing()(a, b) }}

	// Finished workers stay in the sequence, so that it is the same all along, and the preview's.
	workers := namesOf(slices.DeleteFunc(slices.Clone(course.All), (*decide.Node).GoesAlone))
	if basis := fmt.Sprint(workers, rules.Listed, allowed, sets.List(waived)); basis != p.Scratch.sequence.basis {
		p.Scratch.sequence = sequence{basis, rules.Sequence(workers)}
	}
	byName := map[string]*decide.Node{}
	for _, n := range candidates {
		byName[n.Name] = n
	}
	queue := slices.DeleteFunc(slices.Clone(p.Scratch.sequence.workers), func(name string) bool { return byName[name] == nil })

	outcome = waiting()
	next, limit := rules.Next(queue, namesOf(course.Taken), func(name string, others []string) bool {
		if err != nil || outcome.Failure != nil {
			return false
		}
		var spared Outcome
		if spared, err = canSpare(ctx, p, byName[name], sets.New(others...)); spared.Failure != nil {
			outcome = spared
			return false
		}
		outcome.Blockers = append(outcome.Blockers, spared.Blockers...)
		return err == nil && spared.Done()
	})
	if limit == turns.SharedVolumes {
		p.tell("ConcurrencyLimited", fmt.Sprintf("Upgrading fewer than %d workers at a time: those that share a volume never go together", allowed))
	}
	for _, name := range next {
		chosen = append(chosen, byName[name])
	}
	return chosen, outcome, err
}

func namesOf(nodes []*decide.Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

// capacityBlockers keeps a node from joining others that are away, unless all their VMs fit on the rest.
// A node that goes alone is not held here: its Job names any VM that cannot move.
func capacityBlockers(ctx context.Context, p *Pass, n *decide.Node, busy sets.Set[string]) ([]v1beta1.Blocker, error) {
	if busy.Len() == 0 {
		return nil, nil
	}
	placement, err := readPlacement(ctx, p)
	if err != nil {
		return nil, err
	}
	vm := placement.Leftover(func(node string) bool { return node == n.Name || busy.Has(node) })
	if vm == nil {
		return nil, nil
	}
	return []v1beta1.Blocker{{
		Reason:  reasons.NoRoomForVM,
		Object:  foreign.VMIs.Ref(vm.Namespace, vm.Name),
		Node:    n.Name,
		Message: fmt.Sprintf("the VM needs %s, which no node would have left if %s joined the nodes that are away", vm.Requests, n.Name),
		Remedy:  "none; the node starts when another has finished",
	}}, nil
}

// readPlacement reads the pods that run no VM only once. They are mostly the same on every node, and stay so.
func readPlacement(ctx context.Context, p *Pass) (*vms.Placement, error) {
	if p.Scratch.otherPods == nil {
		pods, err := foreign.PodLoads.In(p.Cluster.Client, "").List(ctx, metav1.ListOptions{LabelSelector: foreign.NoLaunchers, FieldSelector: foreign.LivePods})
		if err != nil {
			return nil, fmt.Errorf("read what the nodes' pods request: %w", err)
		}
		p.Scratch.otherPods = append([]*foreign.PodLoad{}, pods...)
	}
	return vms.Cluster{Nodes: p.nodes, Pods: append(p.Cluster.VMs.List(), p.Scratch.otherPods...)}.Placement(), nil
}
