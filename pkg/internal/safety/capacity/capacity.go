// Package capacity is the arithmetic of what pods request and nodes offer.
package capacity

import (
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Resources are those that VMs run short of.
var Resources = [...]corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceCPU, "hugepages-2Mi", "hugepages-1Gi"}

const memory, cpu = 0, 1

// Room is an amount of each of Resources: bytes, or thousandths of a core.
type Room [len(Resources)]int64

// Of returns the room in a list of resources.
func Of(resources corev1.ResourceList) (r Room) {
	for i, name := range Resources {
		if amount := resources[name]; i == cpu {
			r[i] = amount.MilliValue()
		} else {
			r[i] = amount.Value()
		}
	}
	return r
}

// List is the reverse of Of.
func (r Room) List() corev1.ResourceList {
	list := corev1.ResourceList{}
	for i, name := range Resources {
		if i == cpu {
			list[name] = *resource.NewMilliQuantity(r[i], resource.DecimalSI)
		} else {
			list[name] = *resource.NewQuantity(r[i], resource.BinarySI)
		}
	}
	return list
}

// Plus adds.
func (r Room) Plus(other Room) Room {
	for i := range r {
		r[i] += other[i]
	}
	return r
}

// Minus subtracts, down to nothing.
func (r Room) Minus(other Room) Room {
	for i := range r {
		r[i] = max(0, r[i]-other[i])
	}
	return r
}

// Max returns the larger amount of each resource.
func (r Room) Max(other Room) Room { return r.Plus(other.Minus(r)) }

// Lacks names a resource of which the other has more, and is empty if the other fits in this.
func (r Room) Lacks(other Room) corev1.ResourceName {
	for i := range r {
		if r[i] < other[i] {
			return Resources[i]
		}
	}
	return ""
}

// Holds reports whether the other fits in this.
func (r Room) Holds(other Room) bool { return r.Lacks(other) == "" }

func (r Room) String() string {
	const gibibyte = 1 << 30
	text := fmt.Sprintf("%.1f GiB of memory", float64(r[memory])/gibibyte)
	for i := cpu + 1; i < len(r); i++ {
		if r[i] > 0 {
			text += fmt.Sprintf(", %.1f GiB of %s", float64(r[i])/gibibyte, Resources[i])
		}
	}
	return fmt.Sprintf("%s and %g CPUs", text, math.Round(float64(r[cpu])/10)/100)
}
