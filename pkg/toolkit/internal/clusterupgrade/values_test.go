package clusterupgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
)

func parsed(t *testing.T, text string) map[string]any {
	var values map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(text), &values))
	return values
}

func TestRancherValues(t *testing.T) {
	const base = "multi-cluster-management=false,multi-cluster-management-agent=false,managed-system-upgrade-controller=false"
	for _, c := range []struct{ target, before, after string }{
		{
			"v1.7.2",
			"{rancherImageTag: old, replicas: -3, features: 'turtles=true, own'}",
			"{rancherImageTag: new, replicas: -3, features: '" + base + ",turtles=false,embedded-cluster-api=true,own'}",
		},
		{
			"v1.8.0",
			"{rancherImageTag: old, rancherImage: mirror/rancher, image: null, features: 'turtles=false,embedded-cluster-api=true'}",
			"{image: {tag: new, repository: mirror/rancher, pullPolicy: IfNotPresent}, features: '" + base + "'}",
		},
		{
			"v1.9.0",
			"{image: {tag: old, registry: mirror}, features: 'turtles=true,multi-cluster-management=true'}",
			"{image: {tag: new, registry: mirror}, features: '" + base + ",crt-token-ttl-rotation=false,turtles=true'}",
		},
	} {
		upgrade, _ := profile.ForTarget(c.target)
		values := parsed(t, c.before)
		for range 2 {
			require.NoError(t, editRancherValues(values, upgrade.Profile, "new", nil))
			assert.Equal(t, parsed(t, c.after), values, c.target)
		}
	}
}

func TestHarvesterValuesStayUnlessTheyWouldBlockADrain(t *testing.T) {
	for text, facts := range map[string]storageFacts{
		"{}": {drainPolicy: "always-allow", detachWhenCordoned: "true"},
		"longhorn: {defaultSettings: {nodeDrainPolicy: block-if-contains-last-replica, concurrentAutomaticEngineUpgradePerNodeLimit: null}}": {
			drainPolicy: "block-if-contains-last-replica",
		},
	} {
		values := parsed(t, text)
		require.NoError(t, facts.editValues(values))
		assert.Equal(t, parsed(t, text), values)
	}
}

func TestMergingAddonValues(t *testing.T) {
	for name, c := range map[string]struct{ users, shipped, want string }{
		"none of the user's":  {"", "a: 1 # why\n", "a: 1 # why\n"},
		"none shipped":        {"a:   1", "", "a:   1"},
		"nothing new":         {"a:    2\n\n# note", "a: 1", "a:    2\n\n# note"},
		"new keys":            {"# mine\na:\n  x: 1.10\n  y: on\n", "a:\n  x: 2\n  z: 3\n", "# mine\na:\n  x: 1.10\n  y: on\n  z: 3\n"},
		"the user's list":     {"a: [1]\n", "a: [2, 3]\n", "a: [1]\n"},
		"an empty section":    {"a:\n", "a:\n  b: 1\n", "a:\n  b: 1\n"},
		"images follow along": {"image: {repository: a, tag: old, pullPolicy: Never}\n", "image: {repository: b, tag: new, pullPolicy: Always}", "image: {repository: b, tag: new, pullPolicy: Never}\n"},
	} {
		merged, err := mergeValues(c.users, c.shipped)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, merged, name)
		again, err := mergeValues(merged, c.shipped)
		require.NoError(t, err, name)
		assert.Equal(t, merged, again, name)
	}
	for _, broken := range []string{"a: [", "just text", "tag: &t old\nother: *t"} {
		_, err := mergeValues(broken, "tag: new")
		assert.Error(t, err, broken)
	}
}

func TestEventRouterImage(t *testing.T) {
	const tailer = "eventTailer:\n  workloadOverrides:\n    containers:\n      - name: tailer\n"
	for before, after := range map[string]string{
		"":                              "",
		"eventTailer: {}":               "eventTailer: {}",
		tailer:                          tailer,
		tailer + "        image: old\n": tailer + "        image: router:new\n",
	} {
		edited, err := setEventRouterImage(before, "router:new")
		require.NoError(t, err)
		assert.Equal(t, after, edited)
	}
}

func TestLonghornImage(t *testing.T) {
	release := &helmrelease.Content{}
	_, err := longhornImage(release, "manager")
	assert.ErrorContains(t, err, "lack longhorn.image.longhorn.manager")

	release.Chart.Values = parsed(t, "longhorn: {image: {longhorn: {manager: {repository: lh/manager, tag: v1}}}}")
	for users, want := range map[string]string{
		"{}": "lh/manager:v1",
		"longhorn: {image: {longhorn: {manager: {registry: own, tag: v2}}}}":                         "own/lh/manager:v2",
		"longhorn: {global: {imageRegistry: global}, image: {longhorn: {manager: {registry: own}}}}": "global/lh/manager:v1",
	} {
		release.Config = parsed(t, users)
		image, err := longhornImage(release, "manager")
		require.NoError(t, err)
		assert.Equal(t, want, image)
	}
}
