package checks

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestSystemWorkloads(t *testing.T) {
	const unavailable = `spec: {replicas: 2}, status: {availableReplicas: 1, conditions: [{type: Available, status: "False"}]}`
	for name, c := range map[string]struct {
		deployment, daemonSet string
		want                  Severity
	}{
		"needed, and down":      {deployment: `metadata: {namespace: cattle-system, name: rancher}, spec: {replicas: 3}`, want: Blocker},
		"needed, and short":     {deployment: `metadata: {namespace: cattle-system, name: rancher}, ` + unavailable, want: Warning},
		"another scaled to 0":   {deployment: `metadata: {namespace: kube-system, name: dns}, spec: {replicas: 0}`},
		"a stuck rollout":       {deployment: `metadata: {namespace: kube-system}, status: {conditions: [{type: Progressing, status: "False"}]}`, want: Warning},
		"a user's":              {deployment: `metadata: {namespace: default}, ` + unavailable},
		"the repo":              {deployment: `metadata: {namespace: harvester-system, labels: {management.harvesterhci.io/upgrade-plan: p}}, ` + unavailable},
		"a DaemonSet short":     {daemonSet: `metadata: {namespace: kube-system}, status: {desiredNumberScheduled: 3, numberAvailable: 2}`, want: Warning},
		"a DaemonSet all there": {daemonSet: `metadata: {namespace: kube-system}, status: {desiredNumberScheduled: 3, numberAvailable: 3}`},
	} {
		var s snapshot
		require.NoError(t, yaml.Unmarshal([]byte("[{"+c.deployment+"}]"), &s.deployments), name)
		require.NoError(t, yaml.Unmarshal([]byte("[{"+c.daemonSet+"}]"), &s.daemonSets), name)
		var got Severity
		for _, finding := range checkSystemWorkloads(&s) {
			got += finding.Severity
		}
		assert.Equal(t, c.want, got, name)
	}
}
