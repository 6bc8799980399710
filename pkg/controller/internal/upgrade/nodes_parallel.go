package upgrade

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

// chooseConcurrency settles how many workers Rancher may take. It cordons them all before it asks
// for any, so with too many not even one could be emptied.
func chooseConcurrency(ctx context.Context, p *Pass) error {
	allowed, chosen := upgradeplan.AllowedWorkers(p.Plan, countNodes(p.nodes, decide.IsWorker)), p.Record.Workers
	if chosen == nil && allowed == 1 || chosen != nil && chosen.Allowed == allowed {
		return nil
	}
	placement, err := readPlacement(ctx, p)
	if err != nil {
		return err
	}
	spared := placement.Spared(allowed, decide.IsWorker)
	if spared < allowed {
		p.tell("ConcurrencyLimited", fmt.Sprintf("Upgrading %d workers at a time, not %d: with more cordoned, one node's VMs would not fit on the rest", spared, allowed))
	}
	return p.writeRecord(ctx, func(r *record.Record) { r.Workers = &record.Concurrency{Allowed: allowed, Spared: spared} })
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
