package phases

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/room"
)

// launcherOverhead is roughly what KubeVirt adds to each VM's request.
var launcherOverhead = room.Room{Memory: 256 << 20}

// allowedWorkers is how many workers the plan lets go at once.
func (p *Pass) allowedWorkers() int {
	option := p.Plan.Spec.NodeUpgradeOption
	if option == nil || option.MaxUnavailable == nil {
		return 1
	}
	workers := countNodes(p.nodes, isWorker)
	allowed, err := strconv.Atoi(option.MaxUnavailable.String())
	if err != nil {
		// The schema admits only numbers and percentages.
		allowed, _ = intstr.GetScaledValueFromIntOrPercent(option.MaxUnavailable, workers, false)
	}
	return max(1, min(allowed, workers))
}

// sparedWorkers is how many workers Rancher may cordon at once.
func (p *Pass) sparedWorkers() int {
	if p.Record.Workers == nil {
		return 1
	}
	return p.Record.Workers.Spared
}

// chooseConcurrency settles how many workers Rancher may take. It cordons them all before it asks
// for any, so with too many not even one could be emptied.
func (p *Pass) chooseConcurrency(ctx context.Context) error {
	allowed, chosen := p.allowedWorkers(), p.Record.Workers
	if chosen == nil && allowed == 1 || chosen != nil && chosen.Allowed == allowed {
		return nil
	}
	hosts, err := p.hosts(ctx)
	if err != nil {
		return err
	}
	spared := room.Spared(hosts, allowed)
	if spared < allowed {
		p.tell("ConcurrencyLimited", fmt.Sprintf("Upgrading %d workers at a time, not %d: with more cordoned, one node's VMs would not fit on the rest", spared, allowed))
	}
	return p.writeRecord(ctx, func(r *record.Record) { r.Workers = &record.Concurrency{Allowed: allowed, Spared: spared} })
}

// roomHolding keeps a node from joining others that are away, unless all their VMs fit on the rest.
// A node that goes alone is not held here: its Job names any VM that cannot move.
func (p *Pass) roomHolding(ctx context.Context, n *node, busy sets.Set[string]) ([]v1beta1.Blocker, error) {
	if busy.Len() == 0 {
		return nil, nil
	}
	hosts, err := p.hosts(ctx)
	if err != nil {
		return nil, err
	}
	var moving []room.VM
	var free []room.Room
	for _, host := range hosts {
		switch object := p.Cluster.Nodes.Get("", host.Name); {
		case host.Name == n.Name || busy.Has(host.Name):
			moving = append(moving, host.VMs...)
		case object != nil && foreign.IsReady(object) && !object.Spec.Unschedulable:
			free = append(free, host.Free)
		}
	}
	vm := room.Leftover(moving, free)
	if vm == nil {
		return nil, nil
	}
	return []v1beta1.Blocker{{
		Reason:  "NoRoomForVM",
		Object:  foreign.VMLoads.Ref(vm.Namespace, vm.Name),
		Node:    n.Name,
		Message: fmt.Sprintf("the VM needs %s, which no node would have left if %s joined the nodes that are away", vm.Room, n.Name),
		Remedy:  "none; the node starts when another has finished",
	}}, nil
}

// hosts gives the nodes that run VMs, with what is left of them.
func (p *Pass) hosts(ctx context.Context) ([]room.Host, error) {
	if err := p.readReserved(ctx); err != nil {
		return nil, err
	}
	vms := map[string][]room.VM{}
	for _, vm := range p.Cluster.VMs.List() {
		if vm.Status.Phase != "Succeeded" && vm.Status.Phase != "Failed" {
			needs := launcherOverhead.Plus(vm.Spec.Domain.Resources.Requests.Room())
			vms[vm.Status.NodeName] = append(vms[vm.Status.NodeName], room.VM{Namespace: vm.Namespace, Name: vm.Name, Room: needs})
		}
	}
	var hosts []room.Host
	for _, object := range p.nodes {
		if !foreign.HostsVMs(object) {
			continue
		}
		host := room.Host{Name: object.Name, Worker: isWorker(object), VMs: vms[object.Name]}
		host.Free = room.Of(object.Status.Allocatable).Minus(p.Scratch.reserved[object.Name])
		for _, vm := range host.VMs {
			host.Free = host.Free.Minus(vm.Room)
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

// readReserved measures the other pods once. They are mostly the same on every node, and stay so.
func (p *Pass) readReserved(ctx context.Context) error {
	if p.Scratch.reserved != nil {
		return nil
	}
	type pod struct {
		Spec struct {
			NodeName   string `json:"nodeName"`
			Containers []struct {
				Resources corev1.ResourceRequirements `json:"resources"`
			} `json:"containers"`
		} `json:"spec"`
	}
	reserved := map[string]room.Room{}
	pods, err := kube.Kind[pod](kube.Pods).In(p.Cluster.Client, "").List(ctx, metav1.ListOptions{
		LabelSelector: "kubevirt.io!=virt-launcher",
		FieldSelector: "status.phase=Running",
	})
	if err != nil {
		return fmt.Errorf("read what the nodes' pods request: %w", err)
	}
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			reserved[pod.Spec.NodeName] = reserved[pod.Spec.NodeName].Plus(room.Of(container.Resources.Requests))
		}
	}
	p.Scratch.reserved = reserved
	return nil
}
