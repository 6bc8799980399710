package room

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLeftover(t *testing.T) {
	vms := []VM{{Name: "small", Room: Room{2, 1}}, {Name: "large", Room: Room{6, 1}}}
	assert.Nil(t, Leftover(vms, []Room{{7, 9}, {2, 9}}), "the large VM must choose first")
	assert.Equal(t, "large", Leftover(vms, []Room{{5, 9}, {5, 9}}).Name, "room on two nodes does not add up")
	assert.Equal(t, "small", Leftover(vms, []Room{{9, 1}}).Name, "CPU counts too")
}

func TestSpared(t *testing.T) {
	// Each worker has four VMs of size 1.
	workers := func(free ...Room) (hosts []Host) {
		for i, room := range free {
			vm := VM{Room: Room{1, 1}}
			hosts = append(hosts, Host{Name: fmt.Sprint(i), Worker: true, Free: room, VMs: []VM{vm, vm, vm, vm}})
		}
		return hosts
	}
	one, roomy := Room{1, 1}, Room{9, 9}
	for name, c := range map[string]struct {
		hosts      []Host
		most, want int
	}{
		"plenty of room":                      {workers(roomy, roomy, roomy, roomy, roomy), 4, 4},
		"one worker must be left":             {workers(roomy, roomy, roomy), 3, 2},
		"four of six are needed":              {workers(one, one, one, one, one, one), 4, 2},
		"the one roomy worker may be taken":   {workers(roomy, one, one, one, one), 3, 1},
		"the one with spare CPU may be taken": {workers(Room{8, 9}, Room{9, 0}, Room{9, 0}, Room{9, 0}), 2, 1},
		"management nodes are never cordoned": {append(workers(Room{}, Room{}, Room{}), Host{Name: "m", Free: roomy}), 3, 3},
		"never below one":                     {workers(Room{}, Room{}), 2, 1},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, Spared(c.hosts, c.most)) })
	}
}
