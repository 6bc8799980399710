// Package room works out whether VMs fit on the nodes that are left, going by requests as the
// scheduler does.
package room

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Room is an amount of memory, in bytes, and of CPU, in thousandths of a core.
type Room struct{ Memory, CPU int64 }

// Of gives the room in a list of resources.
func Of(resources corev1.ResourceList) Room {
	return Room{resources.Memory().Value(), resources.Cpu().MilliValue()}
}

// Plus adds.
func (r Room) Plus(other Room) Room { return Room{r.Memory + other.Memory, r.CPU + other.CPU} }

// Minus subtracts, down to nothing.
func (r Room) Minus(other Room) Room {
	return Room{max(0, r.Memory-other.Memory), max(0, r.CPU-other.CPU)}
}

// Holds reports whether the other fits in this.
func (r Room) Holds(other Room) bool { return r.Memory >= other.Memory && r.CPU >= other.CPU }

func (r Room) String() string {
	const gibibyte = 1 << 30
	return fmt.Sprintf("%.1f GiB of memory and %g CPUs", float64(r.Memory)/gibibyte, math.Round(float64(r.CPU)/10)/100)
}

// VM is a VM that must move, by namespace/name.
type VM struct {
	Namespace, Name string
	Room
}

// Leftover places the VMs, largest first, and gives the first that finds no room, or nil.
func Leftover(vms []VM, free []Room) *VM {
	vms, free = slices.Clone(vms), slices.Clone(free)
	slices.SortFunc(vms, func(a, b VM) int {
		return cmp.Or(cmp.Compare(b.Memory, a.Memory), cmp.Compare(b.CPU, a.CPU), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for i, vm := range vms {
		target := slices.IndexFunc(free, func(node Room) bool { return node.Holds(vm.Room) })
		if target < 0 {
			return &vms[i]
		}
		free[target] = free[target].Minus(vm.Room)
	}
	return nil
}

// Host is a node that runs VMs.
type Host struct {
	Name   string
	Worker bool
	Free   Room
	VMs    []VM
}

// Spared gives the largest number of workers, up to most, that can be cordoned together while the
// VMs of any one of them still fit on the rest. It is at least 1.
func Spared(hosts []Host, most int) int {
	spared := 1
	for spared < most && canSpare(hosts, spared+1) {
		spared++
	}
	return spared
}

// canSpare assumes the worst of Rancher's choice: that the other cordoned workers are the emptiest.
func canSpare(hosts []Host, count int) bool {
	hosts = slices.Clone(hosts)
	for _, scarce := range []func(Room) int64{func(r Room) int64 { return r.Memory }, func(r Room) int64 { return r.CPU }} {
		slices.SortStableFunc(hosts, func(a, b Host) int { return cmp.Compare(scarce(b.Free), scarce(a.Free)) })
		for _, drained := range hosts {
			if !drained.Worker {
				continue
			}
			var free []Room
			cordoned := 1
			for _, other := range hosts {
				switch {
				case other.Name == drained.Name:
				case other.Worker && cordoned < count:
					cordoned++
				default:
					free = append(free, other.Free)
				}
			}
			if Leftover(drained.VMs, free) != nil {
				return false
			}
		}
	}
	return true
}
