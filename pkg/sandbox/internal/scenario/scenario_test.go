package scenario_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

func parse(t *testing.T, content string, nodeCount int) *scenario.Scenario {
	t.Helper()
	s, err := scenario.Parse([]byte(content), nodeCount)
	require.NoError(t, err)
	return s
}

func TestLayouts(t *testing.T) {
	const m, w = scenario.Management, scenario.Worker
	for count, want := range map[int]struct {
		roles    []scenario.Role
		replicas int
	}{
		0: {[]scenario.Role{m, m, m}, 3},
		1: {[]scenario.Role{m}, 1},
		2: {[]scenario.Role{m, w}, 2},
		5: {[]scenario.Role{m, m, m, w, w}, 3},
	} {
		s := parse(t, "", count)
		require.Len(t, s.Nodes, len(want.roles))
		require.Len(t, s.VMs, len(want.roles))
		for i, node := range s.Nodes {
			assert.Equal(t, want.roles[i], node.Role)
			assert.Equal(t, node.Name, s.VMs[i].Node)
			assert.Equal(t, want.replicas, s.VMs[i].Replicas)
		}
	}
}

func TestAWitnessHasNoVMsAndNoReplicas(t *testing.T) {
	s := parse(t, "nodes: [{}, {role: witness}, {}]", 0)

	assert.Equal(t, []string{"node-1", "node-3"}, s.StorageNodes())
	require.Len(t, s.VMs, 2)
	assert.Equal(t, "node-3", s.VMs[1].Node)
	assert.Equal(t, 2, s.VMs[1].Replicas)
	assert.NotContains(t, s.Nodes[1].AllLabels(), "node-role.kubernetes.io/control-plane")
}

func TestVMPlacement(t *testing.T) {
	s := parse(t, `
nodes: [{labels: {harvesterhci.io/managed: "false"}}, {labels: {rack: b}}]
vms: [{nodeSelector: {rack: b}}, {node: node-1, pinned: true}]`, 2)

	assert.Equal(t, "false", s.Nodes[0].AllLabels()["harvesterhci.io/managed"])
	assert.Equal(t, "node-2", s.VMs[0].Node)
	assert.Equal(t, map[string]string{"kubernetes.io/hostname": "node-1"}, s.VMs[1].NodeSelector)
	assert.Empty(t, parse(t, "vms: []", 0).VMs)
}

func TestReleasesFollowFromTheVersion(t *testing.T) {
	for version, want := range map[string][4]string{
		"v1.7.1":      {"1.7.1", "v1.34.3+rke2r1", "v2.13.1", "v1.6.0"},
		"v1.8.0":      {"1.8.0", "v1.35.2+rke2r1", "v2.14.0", "v1.7.0"},
		"v1.9.0-rc10": {"1.9.0-rc10", "v1.36.2+rke2r1", "v2.15.0", "v1.8.0"},
		"v1.10.12":    {"1.10.12", "v1.37.14+rke2r1", "v2.16.12", "v1.9.0"},
		"v1.8-head":   {"0.0.0-v1.8-head", "v1.35.2+rke2r1", "v2.14.0", ""},
		"master-head": {"0.0.0-master-head", "v1.36.2+rke2r1", "v2.15.0", ""},
	} {
		r := scenario.ReleaseOf(version)
		assert.Equal(t, want, [4]string{r.HarvesterChart, r.Kubernetes, r.Rancher, *r.MinUpgradableVersion}, version)
		assert.Equal(t, "Harvester "+version, r.OS)
	}
}

func TestStatedReleaseKeysWin(t *testing.T) {
	s := parse(t, `release: {kubernetes: v1.35.9-rc2+rke2r1, minUpgradableVersion: ""}`, 0)

	assert.Equal(t, "v1.7.1", s.From)
	assert.Equal(t, "v1.8.0", s.Release.Harvester)
	assert.Equal(t, "v1.35.9+rke2r1", s.Release.KubeletVersion())
	assert.Empty(t, *s.Release.MinUpgradableVersion)
}

func TestACompleteScenarioReadsBackTheSame(t *testing.T) {
	s := parse(t, "{plan: {restoreVM: true}, vms: [{pinned: true}], rancher: {kubeletDelay: 2s}}", 5)
	content, err := yaml.Marshal(s)
	require.NoError(t, err)

	assert.Equal(t, s, parse(t, string(content), 0))
}

func TestErrorsNameTheKey(t *testing.T) {
	for content, want := range map[string]string{
		"node: []":                                    `unknown field "node"`,
		"from: a\nfrom: b":                            `key "from" already set`,
		"from: ../v1":                                 `from: Invalid value`,
		"plan: [restoreVM]":                           `plan: Invalid value`,
		"nodes: []":                                   `a cluster needs a management node`,
		"nodes: [{name: a}, {name: a}]":               `nodes[1].name: Duplicate value`,
		"nodes: [{name: ../a}]":                       `nodes[0].name: Invalid value`,
		"nodes: [{}, {role: master}]":                 `nodes[1].role: Unsupported value: "master"`,
		"vms: [{node: node-9}]":                       `vms[0].node: Invalid value`,
		"vms: [{nodeSelector: {rack: b}}]":            `vms[0].node: Invalid value`,
		"vms: [{evictionStrategy: Never}]":            `vms[0].evictionStrategy: Unsupported value`,
		"vms: [{replicaNodes: [node-1, node-1]}]":     `vms[0].replicaNodes[1]: Invalid value`,
		"vms: [{replicaNodes: [node-9]}]":             `vms[0].replicaNodes[0]: Invalid value`,
		"hosts: {node-1: {bootTime: -1s}}":            `hosts[node-1].bootTime: Invalid value`,
		"vms: [{memory: 16GB}]":                       `vms[0].memory: Invalid value`,
		"vms: [{memory: -1Gi}]":                       `vms[0].memory: Invalid value`,
		"vms: [{paused: true, stopped: true}]":        `a stopped VM cannot be paused`,
		"volumes: [{name: vm-1-disk}]":                `volumes[0].name: Duplicate value`,
		"volumes: [{replicas: -1}]":                   `volumes[0].replicas: Invalid value`,
		"addons: {deschedule: false}":                 `addons: Unsupported value`,
		"rancher: {drainAgain: [node-9]}":             `rancher.drainAgain[0]: Not found`,
		"fleet: {stuckRelease: rancher}":              `fleet.stuckRelease: Unsupported value`,
		"longhorn: {rebuildDelay: -1s}":               `longhorn.rebuildDelay: Invalid value`,
		"{from: '', kubevirt: {migrationDelay: abc}}": `invalid duration "abc"`,
	} {
		_, err := scenario.Parse([]byte(content), 0)
		assert.ErrorContains(t, err, want, content)
	}
}

func TestNodeCountMustMakeSense(t *testing.T) {
	for count, want := range map[int]string{-1: "cannot have -1 nodes", 2: "2 nodes were asked for, but the scenario lists 1"} {
		_, err := scenario.Parse([]byte("nodes: [{}]"), count)
		assert.ErrorContains(t, err, want)
	}
	_, err := scenario.Parse(nil, 1<<40)
	assert.ErrorContains(t, err, "cannot have")
}
