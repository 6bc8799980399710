package nodestate

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

func TestAWorkersRequestWaitsForTheEarlierTiers(t *testing.T) {
	worker, finished := Observation{Tier: rancher.Worker, PreRequested: true}, record.Node{State: "PostDrained"}
	for name, c := range map[string]struct {
		other   Observation
		working rancher.Tier
		held    bool
	}{
		"Rancher has not begun":        {Observation{Tier: rancher.Bootstrap}, 0, true},
		"Rancher is at etcd":           {Observation{Tier: rancher.Etcd}, rancher.Etcd, true},
		"Rancher has begun again":      {Observation{Tier: rancher.Bootstrap, Progress: finished, PreRequested: true}, rancher.Bootstrap, true},
		"Rancher passed over a server": {Observation{Tier: rancher.Etcd}, rancher.Worker, false},
		"Rancher's words are unknown":  {Observation{Tier: rancher.Etcd, Progress: finished}, 0, false},
		"another worker":               {Observation{Tier: rancher.Worker}, 0, false},
		"a node with no Secret":        {Observation{}, 0, false},
	} {
		assert.Equal(t, c.held, worker.OutOfTurn([]Observation{c.other, worker}, c.working), name)
	}
}
