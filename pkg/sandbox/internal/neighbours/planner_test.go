package neighbours

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/planner"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const (
	controlPlane = "/apis/rke.cattle.io/v1/namespaces/fleet-local/rkecontrolplanes/local"

	preDrain  = "rke.cattle.io/pre-drain"
	postDrain = "rke.cattle.io/post-drain"
	preHook   = "example.com/pre"
	postHook  = "example.com/post"

	hooks = `"force":true,"deleteEmptyDirData":true,"ignoreDaemonSets":true,` +
		`"preDrainHooks":[{"annotation":"example.com/pre"}],"postDrainHooks":[{"annotation":"example.com/post"}]`
)

// machineOrder is the bootstrap node, then the etcd tier and the workers, each by Machine name.
var machineOrder = []string{"node-1", "node-3", "node-2", "node-4", "node-5"}

// rollout plays the hosts and the owner of the hooks.
type rollout struct {
	*cluster
	mu        sync.Mutex
	installed []string
	held      atomic.Bool
}

func startRollout(t *testing.T, keys string, standIns ...string) *rollout {
	r := &rollout{cluster: open(t, keys)}
	r.run(r, append(standIns, "planner")...)
	// A planner that misbehaved in an earlier test leaves plans that this one replaces.
	r.patch(provisioning, `{"spec":{"rkeConfig":{"upgradeStrategy":{"workerConcurrency":"%d"}}}}`, r.get(provisioning).GetGeneration()+10)
	r.awaitFinished()
	r.takeInstalled()
	t.Cleanup(r.removeHooks)
	return r
}

func (r *rollout) InstallRKE2(ctx context.Context, node, version string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.installed = append(r.installed, node)
	patch := fmt.Appendf(nil, `{"status":{"nodeInfo":{"kubeletVersion":%q}}}`, scenario.KubeletVersion(version))
	_, err := r.client.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

func (r *rollout) AgentHeld(string) bool { return r.held.Load() }

func (r *rollout) takeInstalled() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	installed := r.installed
	r.installed = nil
	return installed
}

// trigger asks for a round with a new generation.
func (r *rollout) trigger(evict bool, workerConcurrency string) {
	options := fmt.Sprintf(`{"enabled":%t,%s}`, evict, hooks)
	r.patch(provisioning, `{"spec":{"kubernetesVersion":%q,"rkeConfig":{"provisionGeneration":%d,"upgradeStrategy":`+
		`{"controlPlaneConcurrency":"0","workerConcurrency":%q,"controlPlaneDrainOptions":%s,"workerDrainOptions":%[4]s}}}}`,
		r.scenario.Release.Kubernetes, r.get(provisioning).GetGeneration(), workerConcurrency, options)
}

func (r *rollout) removeHooks() {
	r.patch(provisioning, `{"spec":{"rkeConfig":{"upgradeStrategy":null}}}`)
}

func planSecret(node string) string {
	return "/api/v1/namespaces/fleet-local/secrets/" + planner.MachineName(node) + "-machine-plan"
}

// drainAnnotations leaves out the date of the node's plan, which every Secret that has one bears.
func (r *rollout) drainAnnotations(node string) map[string]string {
	const updated = "rke.cattle.io/plan-last-updated"
	annotations := r.get(planSecret(node)).GetAnnotations()
	assert.Contains(r.t, annotations, updated)
	delete(annotations, updated)
	return annotations
}

// asked returns the nodes whose Secret carries the request.
func (r *rollout) asked(request string) []string {
	return slices.DeleteFunc(slices.Clone(machineOrder), func(node string) bool { return r.get(planSecret(node)).GetAnnotations()[request] == "" })
}

func (r *rollout) awaitRequest(node, request, hook string) (token string) {
	r.t.Helper()
	r.until(request+" is pending on "+node, func() bool {
		annotations := r.get(planSecret(node)).GetAnnotations()
		token = annotations[request]
		return token != "" && annotations[hook] != token
	})
	return token
}

func (r *rollout) answer(node, request, hook string) {
	r.t.Helper()
	r.patch(planSecret(node), `{"metadata":{"annotations":{%q:%q}}}`, hook, r.awaitRequest(node, request, hook))
}

func (r *rollout) pass(nodes ...string) {
	r.t.Helper()
	for _, node := range nodes {
		r.answer(node, preDrain, preHook)
		r.answer(node, postDrain, postHook)
	}
}

func (r *rollout) awaitFinished() {
	r.t.Helper()
	wanted := r.get(provisioning)
	r.until("Rancher has finished", func() bool {
		plane := r.get(controlPlane)
		applied := func(fields ...string) bool {
			return plane.at(append([]string{"status", "appliedSpec"}, fields...)...) == wanted.at(append([]string{"spec", "rkeConfig"}, fields...)...)
		}
		return plane.condition("Reconciled").Status == metav1.ConditionTrue && plane.at("status", "observedGeneration") == plane.at("metadata", "generation") &&
			applied("provisionGeneration") && applied("upgradeStrategy", "workerConcurrency")
	})
}

func (r *rollout) cordoned(node string) bool {
	return r.get(nodes+node).at("spec", "unschedulable") == "true"
}

func TestTheDrainProtocol(t *testing.T) {
	r := startRollout(t, "", "longhorn", "kubevirt")
	r.apply("{apiVersion: v1, kind: Pod, metadata: {name: tenant}, spec: {nodeName: node-1, containers: [{name: app, image: app}]}}")
	const tenant = "/api/v1/namespaces/default/pods/tenant"
	web := r.get(instance("web")).GetUID()
	r.trigger(true, "2")

	token := r.awaitRequest("node-1", preDrain, preHook)
	assert.Equal(t, `{"deleteEmptyDirData":true,"disableEviction":false,"enabled":true,"force":true,"gracePeriod":0,"ignoreDaemonSets":true,`+
		`"postDrainHooks":[{"annotation":"example.com/post"}],"preDrainHooks":[{"annotation":"example.com/pre"}],"skipWaitForDeleteTimeoutSeconds":0,"timeout":0}`, token)
	r.until("the Cluster shows the wait", func() bool {
		return r.get(provisioning).condition("Updated").Message == "draining bootstrap node(s) "+planner.MachineName("node-1")+": draining node"
	})
	assert.Equal(t, metav1.ConditionTrue, r.get(provisioning).condition("Ready").Status)
	assert.True(t, r.cordoned("node-1"))
	assert.True(t, r.exists(tenant))
	assert.Empty(t, r.takeInstalled())

	r.answer("node-1", preDrain, preHook)
	r.awaitRequest("node-1", postDrain, postHook)
	assert.False(t, r.exists(tenant))
	assert.True(t, r.cordoned("node-1"))
	assert.Equal(t, web, r.get(instance("web")).GetUID(), "the VM moved instead of being evicted")
	assert.Equal(t, map[string]string{
		"rke.cattle.io/drain-options": token, "rke.cattle.io/drain-done": token, "rke.cattle.io/uncordon": token,
		preDrain: token, preHook: token, postDrain: token,
	}, r.drainAnnotations("node-1"))

	r.answer("node-1", postDrain, postHook)
	r.awaitRequest("node-3", preDrain, preHook)
	assert.Empty(t, r.drainAnnotations("node-1"))
	assert.False(t, r.cordoned("node-1"))
	assert.Equal(t, []string{"node-3"}, r.asked(preDrain), "etcd members go one at a time, whatever the concurrency")

	r.pass("node-3", "node-2")
	r.until("both workers are asked", func() bool { return slices.Equal(r.asked(preDrain), []string{"node-4", "node-5"}) })
	r.pass("node-4", "node-5")
	r.awaitFinished()
	assert.Equal(t, machineOrder, r.takeInstalled())
}

func TestHooksRemovedTooSoon(t *testing.T) {
	r := startRollout(t, "")
	r.trigger(false, "1")
	r.awaitRequest("node-1", preDrain, preHook)

	r.removeHooks()
	r.until("the node is upgraded undrained", func() bool { return slices.Contains(r.takeInstalled(), "node-1") })
	assert.True(t, r.cordoned("node-1"))

	r.pass("node-1")
	r.awaitFinished()
	assert.Equal(t, machineOrder[1:], r.takeInstalled(), "the others got RKE2 with no hooks")
}

func TestALeftoverAnswerApprovesTheNextDrain(t *testing.T) {
	r := startRollout(t, "")
	r.trigger(false, "1")
	token := r.awaitRequest("node-1", preDrain, preHook)
	r.patch(planSecret("node-3"), `{"metadata":{"annotations":{%q:%q,%q:%[2]q}}}`, preHook, token, postHook)

	r.pass("node-1", "node-2", "node-4", "node-5")

	r.awaitFinished()
	assert.Equal(t, machineOrder, r.takeInstalled())
}

func TestOnlyTheDrainHashStartsARound(t *testing.T) {
	r := startRollout(t, "")

	r.patch(provisioning, `{"spec":{"rkeConfig":{"upgradeStrategy":{"workerConcurrency":"50%%","controlPlaneDrainOptions":{%s}}}}}`, hooks)
	r.awaitFinished()
	assert.Empty(t, r.takeInstalled())

	t.Log("Hooks that were left behind catch an unrelated change")
	r.patch(provisioning, `{"spec":{"rkeConfig":{"registries":{"mirrors":{"example.com":{"endpoint":["https://mirror-%d.example.com"]}}}}}}`, r.get(provisioning).GetGeneration())
	r.pass(machineOrder[:3]...)
	r.awaitFinished()
}

func TestRancherAsksForTwoNodesAndAgainForAFinishedOne(t *testing.T) {
	r := startRollout(t, "rancher: {extraDrains: 1, drainAgain: [node-4]}")
	r.trigger(false, "1")

	r.until("two etcd members are asked", func() bool { return slices.Equal(r.asked(preDrain), []string{"node-3", "node-2"}) })
	r.pass("node-3", "node-2", "node-1", "node-4", "node-5", "node-4")

	r.awaitFinished()
	assert.ElementsMatch(t, append(machineOrder, "node-4"), r.takeInstalled())

	// The next planner will change node-4's plan back, and must find no hook to wait for.
	r.removeHooks()
	r.awaitFinished()
}

func TestAPlanWithNoDrainHashIsReplacedWithoutHooks(t *testing.T) {
	r := startRollout(t, "")
	r.trigger(false, "1")
	r.awaitRequest("node-1", preDrain, preHook)
	image := "rancher/system-agent-installer-rke2:" + strings.ReplaceAll(r.scenario.Release.Kubernetes, "+", "-")
	plan := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, `{"instructions":[{"name":"install","image":%q}]}`, image))
	r.patch(planSecret("node-5"), `{"data":{"plan":%q}}`, plan)
	r.until("that plan is applied", func() bool { return r.get(planSecret("node-5")).at("data", "appliedPlan") == plan })
	r.takeInstalled()

	r.pass(machineOrder[:4]...)

	r.awaitFinished()
	assert.Equal(t, machineOrder, r.takeInstalled())
}

func TestRancherWaitsAtAVersionThatItDoesNotKnow(t *testing.T) {
	r := startRollout(t, "")
	r.patch(provisioning, `{"spec":{"kubernetesVersion":"v1.35.2-rke2r1"}}`)
	r.until("Rancher waits for release data", func() bool { return strings.Contains(r.get(controlPlane).condition("Ready").Message, "release data") })
	r.patch(provisioning, `{"spec":{"kubernetesVersion":%q}}`, r.scenario.Release.Kubernetes)
	r.awaitFinished()
	assert.Equal(t, r.scenario.Release.Kubernetes, r.get(controlPlane).at("status", "appliedSpec", "kubernetesVersion"))
}

func (r *rollout) awaitSaid(path, condition, message string) {
	r.t.Helper()
	r.until(path+" says "+message, func() bool { return r.get(path).condition(condition).Message == message })
}

func machineOf(node string) string {
	return "/apis/cluster.x-k8s.io/v1beta1/namespaces/fleet-local/machines/" + planner.MachineName(node)
}

func TestRancherNamesEveryMachineThatAwaitsItsTurn(t *testing.T) {
	r := startRollout(t, "")
	r.trigger(false, "1")
	r.pass("node-1")
	r.awaitRequest("node-3", preDrain, preHook)
	const probes = `{"metadata":{"annotations":{"sandbox.harvesterhci.io/failing-probes":%s}}}`
	r.patch(nodes+"node-3", probes, `"etcd"`)
	r.awaitSaid(machineOf("node-3"), "Reconciled", "waiting for probes: etcd, draining node")
	r.answer("node-3", preDrain, preHook)

	r.awaitSaid(controlPlane, "Ready", "configuring etcd node(s) "+planner.MachineName("node-3")+","+planner.MachineName("node-2"))
	r.awaitSaid(machineOf("node-3"), "Reconciled", "waiting for probes: etcd")
	assert.Equal(t, metav1.ConditionTrue, r.get(machineOf("node-2")).condition("Reconciled").Status)

	r.patch(nodes+"node-3", probes, "null")
	r.answer("node-3", postDrain, postHook)
	r.pass(machineOrder[2:]...)
	r.awaitFinished()
}

func TestRancherIsNotReadyWhilePausedOrComplaining(t *testing.T) {
	r := startRollout(t, "")
	r.patch(controlPlane, `{"metadata":{"annotations":{"cluster.x-k8s.io/paused":""}}}`)
	r.awaitSaid(controlPlane, "Ready", "CAPI cluster or RKEControlPlane is paused")
	r.patch(controlPlane, `{"metadata":{"annotations":{"cluster.x-k8s.io/paused":null}}}`)
	r.awaitFinished()

	const health = `{"status":{"conditions":[{"type":"NodeHealthy","status":%q,"reason":"Conditions","message":%q,"lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`
	r.patch(machineOf("node-1")+"/status", health, "False", "disk pressure")
	r.patch(provisioning, `{"spec":{"rkeConfig":{"provisionGeneration":%d}}}`, r.get(provisioning).GetGeneration())
	var installed []string
	r.until("every plan is delivered", func() bool {
		installed = append(installed, r.takeInstalled()...)
		return len(installed) == len(machineOrder)
	})
	r.awaitSaid(controlPlane, "Ready", "non-ready bootstrap machine(s) "+planner.MachineName("node-1")+": disk pressure")
	assert.NotEqual(t, r.get(controlPlane).at("spec", "provisionGeneration"), r.get(controlPlane).at("status", "appliedSpec", "provisionGeneration"))
	r.patch(machineOf("node-1")+"/status", health, "True", "healthy")
	r.awaitFinished()
}

func TestAHeldAgentAppliesItsPlanWithoutARestart(t *testing.T) {
	r := startRollout(t, "")
	r.held.Store(true)
	r.patch(provisioning, `{"spec":{"rkeConfig":{"provisionGeneration":%d}}}`, r.get(provisioning).GetGeneration())
	r.awaitFinished()
	assert.Empty(t, r.takeInstalled())
}

func TestPostDrainCanPrecedeTheNewKubelet(t *testing.T) {
	r := startRollout(t, "rancher: {kubeletDelay: 1h}")
	r.patch(provisioning, `{"spec":{"rkeConfig":{"provisionGeneration":%d,"upgradeStrategy":{"controlPlaneDrainOptions":{%s}}}}}`, r.get(provisioning).GetGeneration(), hooks)

	r.pass(machineOrder[:3]...)

	r.awaitFinished()
	assert.Empty(t, r.takeInstalled())
}
