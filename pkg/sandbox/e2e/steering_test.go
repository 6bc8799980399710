package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/planner"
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

// refuseUpdates has the API server refuse the updates of a resource for which a CEL expression is true.
func (c *cluster) refuseUpdates(t *testing.T, group, resource, when string) (allow func(*testing.T)) {
	admission := func(name string) kind { return kind{"admissionregistration.k8s.io/v1", name, ""} }
	c.create(t, admission("ValidatingAdmissionPolicy"), resource, `spec: {
		matchConstraints: {resourceRules: [{apiGroups: [%q], apiVersions: [v1], operations: [UPDATE], resources: [%s]}]},
		validations: [{expression: "!(%s)"}]}`, group, resource, when)
	c.create(t, admission("ValidatingAdmissionPolicyBinding"), resource, `spec: {policyName: %s, validationActions: [Deny]}`, resource)
	return func(t *testing.T) { c.remove(t, admission("ValidatingAdmissionPolicyBinding"), resource) }
}

func (c *cluster) awaitEvent(t *testing.T, plan, text string) {
	c.awaitPlan(t, plan, text, func(*upgradePlan) bool { return strings.Contains(strings.Join(c.events(t, plan), "\n"), text) })
}

func (c *cluster) awaitOnly(t *testing.T, plan, wait string) {
	c.awaitPlan(t, plan, wait, func(p *upgradePlan) bool { return slices.Equal(p.waitsFor(), []string{wait}) })
}

const fourWorkers = `
nodes: [{role: management}, {role: worker}, {role: worker}, {role: worker}, {role: worker}]
vms: [{node: node-2, replicaNodes: [node-1, node-2, node-3]}]
`

func TestSteeringOutlastsAnAbortWithNoNodeCordoned(t *testing.T) {
	testenv.SoakOnly(t)
	c := start(t, fourWorkers+`plan: {nodeUpgradeOption: {maxUnavailable: 2, order: [node-3], pauseNodes: [node-1, node-3]}}`)
	c.createPlan(t, "up")
	stage(t, "before the first node", func(t *testing.T) {
		assert.Contains(t, c.awaitBlocker(t, "up", "NodePaused"), "node-1")
		assert.Empty(t, c.cordoned(t))
		c.succeed(t, "resume", "--next")
	})
	stage(t, "the aborted plan says that Rancher stays paused", func(t *testing.T) {
		c.awaitOnly(t, "up", "NodePaused node-3")
		c.succeed(t, "abort")
		c.awaitFailure(t, "up", "aborted")
		assert.Contains(t, c.succeed(t, "status"), "Rancher is paused")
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

func TestSteeringThatRancherIgnoresIsOnlySlower(t *testing.T) {
	testenv.SoakOnly(t)
	c := start(t, fourWorkers+`
rancher: {ignoresPause: true, extraDrains: 1}
plan: {nodeUpgradeOption: {maxUnavailable: 2, order: [node-5, node-4]}}`)
	c.createPlan(t, "up")
	c.assertCleanEnd(t, "up")
	c.assertHostsUpgradedOnce(t)
}

func TestSteeringThatIsRefusedIsOnlySlower(t *testing.T) {
	testenv.SoakOnly(t)
	c := start(t, `nodes: [{role: management}, {role: worker}]`)
	c.refuseUpdates(t, "rke.cattle.io", "rkecontrolplanes", "request.userInfo.username.contains('upgrade-manager')")
	write := c.Host("node-1").Hold("elemental upgrade")
	defer write.Release()
	c.createPlan(t, "up")
	c.awaitEvent(t, "up", "Warning SteeringRefused")
	require.False(t, c.rancherPaused(t))
	write.Release()
	c.awaitSuccess(t, "up")
	c.assertHostsUpgradedOnce(t)
}

func TestSteeringGivesWayToAJoinAndAPromotion(t *testing.T) {
	testenv.SoakOnly(t)
	// By Machine name node-3 is the first worker.
	c := start(t, `
nodes: [{role: management}, {role: worker}, {role: worker}]
plan: {nodeUpgradeOption: {pauseNodes: [node-3, node-2]}}`)
	awaitHold := func(t *testing.T, node string) {
		c.awaitOnly(t, "up", "NodePaused "+node)
		require.True(t, c.rancherPaused(t))
	}
	c.createPlan(t, "up")
	stage(t, "a host that joins gets its first plan", func(t *testing.T) {
		awaitHold(t, "node-3")
		machines := kind{"cluster.x-k8s.io/v1beta1", "Machine", "fleet-local"}
		c.create(t, machines, "joining", `spec: {clusterName: local, bootstrap: {dataSecretName: none},
			infrastructureRef: {apiVersion: rke.cattle.io/v1, kind: CustomMachine, name: joining}}`)
		c.create(t, machinePlans, "joining-machine-plan", `type: rke.cattle.io/machine-plan,
			metadata: {labels: {rke.cattle.io/cluster-name: local, rke.cattle.io/machine-name: joining, rke.cattle.io/worker-role: "true"}}`)
		c.awaitPlan(t, "up", "the first plan", func(*upgradePlan) bool {
			return c.field(t, machinePlans, "joining-machine-plan", "data.plan") != ""
		})
		c.awaitEvent(t, "up", "Warning SteeringSuspended")
		c.remove(t, machines, "joining")
		c.succeed(t, "resume", "node-3")
	})
	stage(t, "a worker that is being promoted has the planner", func(t *testing.T) {
		awaitHold(t, "node-2")
		promoted := planner.MachineName("node-3") + "-machine-plan"
		c.patch(t, machinePlans, promoted, `metadata: {labels: {rke.cattle.io/etcd-role: "true"}}`)
		c.awaitPlan(t, "up", "Rancher to pick the paused node", func(*upgradePlan) bool { return c.isAskedFor(t, "node-2") })
		assert.Empty(t, c.names(t, jobs, ours+"node=node-2"))
		c.patch(t, machinePlans, promoted, `metadata: {labels: {rke.cattle.io/etcd-role: null}}`)
		c.succeed(t, "resume", "node-2")
		c.awaitSuccess(t, "up")
		c.assertHostsUpgradedOnce(t)
	})
}

func TestSteeringKeepsTheHealthGateAmongWorkers(t *testing.T) {
	testenv.SoakOnly(t)
	c := start(t, `
nodes: [{role: management}, {role: worker}, {role: worker}, {role: worker}, {role: worker}]
vms: [{node: node-1, replicaNodes: [node-1, node-4, node-5]}]
plan: {nodeUpgradeOption: {maxUnavailable: 2, order: [node-2, node-3, node-4, node-5]}}`)
	allowCordon := c.refuseUpdates(t, "", "nodes", "object.metadata.name == 'node-4' && has(object.spec.unschedulable)")
	writes := map[string]*host.Hold{}
	for _, node := range []string{"node-2", "node-3", "node-4"} {
		writes[node] = c.Host(node).Hold("elemental upgrade")
		defer writes[node].Release()
	}
	c.createPlan(t, "up")
	stage(t, "a worker that was just chosen does not wait cordoned for another's soak", func(t *testing.T) {
		c.awaitSignal(t, "up", "the second worker's turn", writes["node-3"].Reached())
		writes["node-2"].Release()
		c.awaitPlan(t, "up", "the choice of node-4", func(*upgradePlan) bool {
			return c.find(t, machinePlans, planner.MachineName("node-4")+"-machine-plan").GetAnnotations()["rke.cattle.io/drain-options"] != ""
		})
		c.succeed(t, "set", "--soak", "30m")
		writes["node-3"].Release()
		c.awaitPlan(t, "up", "node-3 to finish", func(p *upgradePlan) bool { return p.state("node-3") == "PostDrained" })
		allowCordon(t)
		c.awaitSignal(t, "up", "the turn of node-4", writes["node-4"].Reached())
	})
	stage(t, "after a worker that went alone, a component that is only short holds the next", func(t *testing.T) {
		c.succeed(t, "set", "--soak", "0")
		components := deployments.in("kube-system")
		c.create(t, components, "short", `spec: {replicas: 2, selector: {matchLabels: &app {app: short}}, template: {metadata: {labels: *app}, spec: {
			nodeSelector: {kubernetes.io/hostname: node-1}, containers: [{name: app, image: app, ports: [{containerPort: 81, hostPort: 81}]}]}}}`)
		c.awaitField(t, components, "short", "status.availableReplicas", "1")
		writes["node-4"].Release()
		c.awaitOnly(t, "up", "HealthGate short")
		assert.Empty(t, c.cordoned(t))
		c.remove(t, components, "short")
		c.awaitSuccess(t, "up")
	})
}

func TestSteeringChoosesNoWorkerThatRancherWouldNotUpgrade(t *testing.T) {
	testenv.SoakOnly(t)
	c := start(t, `
nodes: [{role: management}, {role: worker}, {role: worker}]
rancher: {skipHooks: [node-3]}
plan: {nodeUpgradeOption: {order: [node-2], pauseNodes: [node-2]}}`)
	c.provoked = []string{"rule 6: provisionGeneration changed a second time in one upgrade, from 1 to 2"}
	c.createPlan(t, "up")
	stage(t, "none while somebody else has Cluster API paused", func(t *testing.T) {
		capiClusters := kind{"cluster.x-k8s.io/v1beta1", "Cluster", "fleet-local"}
		c.awaitOnly(t, "up", "NodePaused node-2")
		c.patch(t, capiClusters, "local", `spec: {paused: true}`)
		c.succeed(t, "resume", "node-2")
		c.awaitBlocker(t, "up", "ClusterPaused")
		assert.Empty(t, c.cordoned(t))
		c.patch(t, capiClusters, "local", `spec: {paused: false}`)
	})
	stage(t, "not one that it gives its plan undrained", func(t *testing.T) {
		assert.Contains(t, c.awaitBlocker(t, "up", "NodeUpgradedWithoutHooks"), "node-3")
		assert.Empty(t, c.cordoned(t))
		assert.Empty(t, c.names(t, jobs, ours+"node=node-3"))
		c.patch(t, clusters, "local", `spec: {rkeConfig: {provisionGeneration: 2}}`)
		c.assertCleanEnd(t, "up")
		c.assertHostsUpgradedOnce(t)
	})
}

func TestSteeringLetsRancherBeginAgainAfterAHold(t *testing.T) {
	testenv.SoakOnly(t)
	c := start(t, `
nodes: [{role: management}, {role: management}, {role: management}, {role: worker}]
vms: []
plan: {nodeUpgradeOption: {pauseNodes: [node-4]}}`)
	c.createPlan(t, "up")
	c.awaitOnly(t, "up", "NodePaused node-4")
	const mirrors = `{"example.com":{"endpoint":["https://mirror.example.com"]}}`
	c.patch(t, clusters, "local", `spec: {rkeConfig: {registries: {mirrors: %s}}}`, mirrors)
	c.awaitField(t, controlPlanes, "local", "spec.registries.mirrors", mirrors)
	// Nothing but its tier then keeps the worker from starting between two management nodes.
	c.succeed(t, "set", "--skip-health-gate")
	c.succeed(t, "resume", "node-4")
	c.awaitSuccess(t, "up")
	c.assertHostsUpgradedOnce(t)
	for _, node := range c.nodeNames()[:3] {
		assert.Len(t, c.names(t, jobs, ours+"node="+node+","+ours+"job-type=pre-drain"), 2, node)
	}
}

func TestSteeringCordonsNoWorkerWhileRancherIsHeldAtAManagementNode(t *testing.T) {
	testenv.SoakOnly(t)
	// A planner that has paused names no tier.
	c := start(t, `
nodes: [{role: management}, {role: worker}]
vms: []
rancher: {ignoresPause: true}`)
	const probes = `metadata: {annotations: {sandbox.harvesterhci.io/failing-probes: %s}}`
	write := c.Host("node-1").Hold("elemental upgrade")
	defer write.Release()
	c.createPlan(t, "up")
	c.awaitSignal(t, "up", "the first node's write", write.Reached())
	c.patch(t, nodes, "node-1", probes, "kube-scheduler")
	write.Release()
	c.awaitPlan(t, "up", "the first node to finish", func(p *upgradePlan) bool { return p.state("node-1") == "PostDrained" })
	c.awaitPlan(t, "up", "it to be uncordoned", func(*upgradePlan) bool { return !slices.Contains(c.cordoned(t), "node-1") })
	assert.Contains(t, c.awaitBlocker(t, "up", "WaitingForRancher"), "kube-scheduler")
	assert.Empty(t, c.cordoned(t))
	c.patch(t, nodes, "node-1", probes, "null")
	c.assertCleanEnd(t, "up")
}
