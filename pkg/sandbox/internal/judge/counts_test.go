package judge

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCountsSeeEveryRepeat(t *testing.T) {
	const (
		idle     = `{"metadata": {"name": "plan", "labels": {"rke.cattle.io/machine-name": "m"}}}`
		draining = `{"metadata": {"name": "plan", "labels": {"rke.cattle.io/machine-name": "m"}, "annotations": {"rke.cattle.io/drain-options": "x"}}}`
		vm       = `{"metadata": {"namespace": "default", "name": "vm"}}`
		stopping = `{"metadata": {"namespace": "default", "name": "vm", "deletionTimestamp": "now"}}`
	)
	var observations []observation
	write := func(at revision, s *source, document string) {
		o, err := s.decode([]byte(document))
		require.NoError(t, err)
		observations = append(observations, observation{revision: at, source: s, key: o.key, object: o})
	}
	write(0, machinePlans.source, idle)
	write(0, instances.source, vm)
	write(0, nodes.source, `{"metadata": {"name": "node", "annotations": {"cluster.x-k8s.io/machine": "m"}}}`)
	for _, name := range []string{"first", "second"} {
		write(1, machinePlans.source, draining)
		write(1, machinePlans.source, draining)
		write(1, instances.source, stopping)
		observations = append(observations, observation{revision: 1, source: instances.source, key: "default/vm"})
		write(1, instances.source, vm)
		write(1, hostJobs.source, `{"metadata": {"name": "`+name+`", "labels": {"upgrade.cattle.io/plan": "preload", "upgrade.cattle.io/node": "node"}}}`)
		write(1, machinePlans.source, idle)
	}

	assert.Equal(t, Counts{
		Created: map[string]int{"virtualmachineinstances default/vm": 2, "jobs of plan preload on node": 2},
		Drained: map[string]int{"node": 2},
		Stopped: map[string]int{"default/vm": 2},
	}, count(observations))
}
