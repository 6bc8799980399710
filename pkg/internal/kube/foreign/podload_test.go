package foreign

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/safety/capacity"
)

func TestAPodLoadIsTheSameFromAListAndFromAWatch(t *testing.T) {
	pod := []byte(`
metadata:
  name: virt-launcher-db
  resourceVersion: "7"
  labels: {kubevirt.io: virt-launcher}
  ownerReferences: [{kind: VirtualMachineInstance, name: db}]
spec:
  nodeName: node-1
  nodeSelector: {cpumanager: "true"}
  overhead: {memory: "1"}
  initContainers:
  - {restartPolicy: Always, resources: {requests: {memory: "10", cpu: 5m}}}
  - {resources: {requests: {memory: "20", cpu: "1"}}}
  containers: [{resources: {requests: {memory: "300", cpu: 100m, hugepages-2Mi: 2Mi}}}]`)
	var listed, watched PodLoad
	var content map[string]any
	require.NoError(t, yaml.Unmarshal(pod, &listed))
	require.NoError(t, yaml.Unmarshal(pod, &content))
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(content, &watched))

	assert.True(t, listed.Rules == watched.Rules, "the rules are held once")
	assert.Equal(t, listed, watched)
	assert.Equal(t, []string{"db", "node-1", "7"}, []string{listed.VM, listed.Node, listed.ResourceVersion})
	assert.Equal(t, capacity.Room{311, 1005, 2 << 20}, listed.Requests)
	assert.Equal(t, map[string]string{"cpumanager": "true"}, listed.Rules.Get().Selector)
}
