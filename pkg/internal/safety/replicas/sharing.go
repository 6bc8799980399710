package replicas

import (
	"k8s.io/apimachinery/pkg/util/sets"
)

// Sharing returns a test for whether two nodes have replicas of one attached volume, which safety rule 4
// then keeps from being away together. Failed replicas count, so the answer outlasts a reboot.
func (s Storage) Sharing(waived sets.Set[string]) func(a, b string) bool {
	pairs, replicas := sets.New[[2]string](), s.ByVolume()
	for _, volume := range s.Volumes {
		if volume.Status.State != "attached" || waived.Has(volume.Name) {
			continue
		}
		for _, a := range replicas[volume.Name] {
			for _, b := range replicas[volume.Name] {
				pairs.Insert([2]string{a.Spec.NodeID, b.Spec.NodeID})
			}
		}
	}
	return func(a, b string) bool { return a != b && pairs.Has([2]string{a, b}) }
}
