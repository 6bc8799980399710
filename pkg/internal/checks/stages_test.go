package checks

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

func TestARepeatedCheckDoesNotCountWhatThePreparationHasTaken(t *testing.T) {
	for name, c := range map[string]struct {
		usedPercent float64
		repeated    bool
		blocks      bool
	}{
		"no room for the images":          {80, false, true},
		"they have taken their room":      {80, true, false},
		"the disk has filled in the wait": {90, true, true},
	} {
		s := clusterOf(t, "h")
		s.Repeated = c.repeated
		s.kubelets = []kubelet{{node: s.nodes[0], capacity: 100 * gibibyte, used: c.usedPercent * gibibyte, gcThreshold: 85}}
		assert.Equal(t, c.blocks, checkDiskSpace(s) != nil, name)
	}
}

func TestBetweenNodes(t *testing.T) {
	s := clusterOf(t, "hh")
	s.Stage, s.Record = BetweenNodes, &record.Record{Steps: map[string]bool{record.StepCommitted: true}}

	s.deployments = append(s.deployments, parse[workload](t, `{metadata: {namespace: kube-system}, status: {conditions: [{type: Progressing, status: "False"}]}}`))
	assert.Empty(t, checkSystemWorkloads(s), "the rollout may need the cordoned node")

	unreadable := check{traits: lenient | health, run: func(*snapshot) Findings { panic("unreadable") }}
	assert.Len(t, unreadable.evaluate(s).Outages(), 1, "what cannot be read is not healthy")

	var run []string
	for _, c := range all {
		if c.applies(s.Request) {
			run = append(run, c.name)
		}
	}
	assert.Contains(t, run, "system-workloads")
	assert.NotContains(t, run, "volume-health")
	assert.NotContains(t, run, "nodes", "the next one is cordoned")
}
