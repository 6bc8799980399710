package neighbours

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/deploy"
)

func TestNodeDownFollowsTheRunningHarvester(t *testing.T) {
	const (
		node     = nodes + "spare"
		upgrades = "/apis/harvesterhci.io/v1beta1/namespaces/harvester-system/upgrades/"
		plans    = "/apis/management.harvesterhci.io/v1beta1/upgradeplans/"
		policy   = "/apis/harvesterhci.io/v1beta1/settings/vm-force-reset-policy"
		pods     = "/api/v1/namespaces/default/pods/"
		drain    = `[{"effect":"NoSchedule","key":"kubevirt.io/drain"}]`
	)
	c := open(t, "")
	source := c.get(serverVersion).at("value")
	t.Cleanup(func() {
		for _, path := range []string{node, upgrades + "open", plans + "waiting", policy, pods + "tolerant"} {
			c.remove(path)
		}
		c.patch(serverVersion, `{"value":%q}`, source)
	})
	crd, err := deploy.Charts.ReadFile("charts/harvester-upgrade-manager/templates/management.harvesterhci.io_upgradeplans.yaml")
	assert.NoError(t, err)
	c.apply("%s\n---\n{apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, metadata: {name: waiting}, spec: {version: v}}", crd)
	c.apply(`{apiVersion: v1, kind: Node, metadata: {name: spare}}`)
	report := func(ready string) {
		c.patch(node+"/status", `{"status":{"conditions":[{"type":"Ready","status":%q,"lastTransitionTime":"2020-01-01T00:00:00Z"}]}}`, ready)
	}
	keepsTaint := func() bool {
		c.patch(node, `{"spec":{"taints":%s}}`, drain)
		c.settle("harvester")
		return c.get(node).at("spec", "taints") == drain
	}

	report("True")
	for version, off := range map[string]bool{"v1.7.1": false, "v1.8.2": false, "v1.9.0-rc3": false, "v1.9.0-rc4": true, "v1.9.0": true} {
		c.patch(serverVersion, `{"value":%q}`, version)
		assert.Equal(t, off, keepsTaint(), "%s, with an unfinished plan", version)
	}
	c.patch(plans+"waiting/status", `{"status":{"currentPhase":"Failed"}}`)
	c.apply(`{apiVersion: harvesterhci.io/v1beta1, kind: Upgrade, metadata: {namespace: harvester-system, name: open}, spec: {}}`)
	assert.True(t, keepsTaint(), "with an open Upgrade")
	c.remove(upgrades + "open")
	assert.False(t, keepsTaint())

	report("Unknown")
	c.settle("harvester")
	assert.Equal(t, drain, c.get(node).at("spec", "taints"), "out-of-service is three minutes away")
	for name, tolerations := range map[string]string{"plain": "", "tolerant": "{operator: Exists}"} {
		c.apply(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: spare, tolerations: [%s], containers: [{name: c, image: i}]}}`, name, tolerations)
	}
	c.apply(`{apiVersion: harvesterhci.io/v1beta1, kind: Setting, metadata: {name: vm-force-reset-policy}, value: '{"enable":true,"period":1,"vmMigrationTimeout":1}'}`)
	c.run(nil, "harvester")
	c.until("the pod is evicted", func() bool { return !c.exists(pods + "plain") })
	assert.True(t, c.exists(pods+"tolerant"))
	report("True")
	c.await(node, "", "spec", "taints")
}
