package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

func (c *cluster) cordoned(t *testing.T) []string {
	return slices.DeleteFunc(c.nodeNames(), func(node string) bool { return c.field(t, nodes, node, "spec.unschedulable") != "true" })
}

func (c *cluster) rancherPaused(t *testing.T) bool {
	_, paused := c.find(t, controlPlanes, "local").GetAnnotations()["cluster.x-k8s.io/paused"]
	return paused
}

// writeOrder lists the nodes as their OS was written, each before its reboot.
func (c *cluster) writeOrder() (nodes []string) {
	for _, run := range c.PodRuns() {
		if slices.Contains(run.Command, "post-drain") && !slices.Contains(nodes, run.Node) {
			nodes = append(nodes, run.Node)
		}
	}
	return nodes
}

const fourWorkers = `
nodes: [{role: management}, {role: worker}, {role: worker}, {role: worker}, {role: worker}]
vms: [{node: node-2, replicaNodes: [node-1, node-2, node-3]}]
`

func TestAHoldOutlastsAnAbortWithNoNodeCordoned(t *testing.T) {
	testenv.SoakOnly(t)
	c := start(t, fourWorkers+`plan: {nodeUpgradeOption: {maxUnavailable: 2, order: [node-3], pauseNodes: [node-1, node-3]}}`)
	c.createPlan(t, "up")
	stage(t, "before the first node", func(t *testing.T) {
		assert.Contains(t, c.awaitBlocker(t, "up", "NodePaused"), "node-1")
		assert.Empty(t, c.cordoned(t))
		c.succeed(t, "resume", "--next")
	})
	stage(t, "the aborted plan says that Rancher stays paused", func(t *testing.T) {
		c.awaitPlan(t, "up", "the canary's pause", func(p *upgradePlan) bool { return slices.Equal(p.waitsFor(), []string{"NodePaused node-3"}) })
		c.succeed(t, "abort")
		c.awaitFailure(t, "up", "aborted")
		assert.Contains(t, c.succeed(t, "status", "--full"), "Rancher is paused")
		assert.True(t, c.rancherPaused(t))
		assert.Empty(t, c.cordoned(t))
	})
	stage(t, "the retry takes the listed worker first", func(t *testing.T) {
		c.succeed(t, "retry", "--name", "again", "--pause=")
		c.assertCleanEnd(t, "again")
		c.assertHostsUpgradedOnce(t)
		order := c.writeOrder()
		assert.Contains(t, order[1:3], "node-3")
		assert.Contains(t, order[3:], "node-2", "it shares a volume with node-3")
	})
}

func TestARancherThatIgnoresSteeringIsOnlySlower(t *testing.T) {
	testenv.SoakOnly(t)
	c := start(t, fourWorkers+`
rancher: {ignoresPause: true, extraDrains: 1}
plan: {nodeUpgradeOption: {maxUnavailable: 2, order: [node-5, node-4]}}`)
	c.createPlan(t, "up")
	c.assertCleanEnd(t, "up")
	c.assertHostsUpgradedOnce(t)
}

func TestARefusedPauseIsOnlySlower(t *testing.T) {
	testenv.SoakOnly(t)
	c := start(t, `nodes: [{role: management}, {role: worker}]`)
	admission := func(name string) kind { return kind{"admissionregistration.k8s.io/v1", name, ""} }
	c.create(t, admission("ValidatingAdmissionPolicy"), "no-pause", `spec: {
		matchConstraints: {resourceRules: [{apiGroups: [rke.cattle.io], apiVersions: [v1], operations: [UPDATE], resources: [rkecontrolplanes]}]},
		validations: [{expression: "!request.userInfo.username.contains('upgrade-manager')"}]}`)
	c.create(t, admission("ValidatingAdmissionPolicyBinding"), "no-pause", `spec: {policyName: no-pause, validationActions: [Deny]}`)
	write := c.Host("node-1").Hold("elemental upgrade")
	defer write.Release()
	c.createPlan(t, "up")
	c.awaitPlan(t, "up", "the warning", func(*upgradePlan) bool {
		return strings.Contains(strings.Join(c.events(t, "up"), "\n"), "Warning SteeringRefused")
	})
	require.False(t, c.rancherPaused(t))
	write.Release()
	c.awaitSuccess(t, "up")
	c.assertHostsUpgradedOnce(t)
}
