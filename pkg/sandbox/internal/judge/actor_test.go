package judge

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/deploy"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

var shared *controlplane.ControlPlane

func TestMain(m *testing.M) {
	// The actors write only the fields that the judge reads, which the full schemas would refuse.
	_ = os.Unsetenv("UPSTREAM_CRDS")
	code := m.Run()
	if shared != nil {
		_ = shared.Stop()
	}
	os.Exit(code)
}

var startControlPlane = sync.OnceValue(func() (err error) {
	ctx := context.Background()
	if shared, err = controlplane.Start(ctx, controlplane.Options{}); err != nil {
		return err
	}
	if err := controlplane.InstallNeighbourCRDs(ctx, shared.Config()); err != nil {
		return err
	}
	crd, err := deploy.Charts.ReadFile("charts/harvester-upgrade-manager/templates/management.harvesterhci.io_upgradeplans.yaml")
	if err != nil {
		return err
	}
	return controlplane.Apply(ctx, shared.Config(), crd)
})

// collection is where the actor writes one kind.
type collection struct{ path, apiVersion, kind string }

func in(apiVersion, namespace, kind string) collection {
	path := "/apis/" + apiVersion
	if apiVersion == "v1" {
		path = "/api/v1"
	}
	if namespace != "" {
		path += "/namespaces/" + namespace
	}
	return collection{path + "/" + strings.ToLower(kind) + "s", apiVersion, kind}
}

var (
	thePlans         = in("management.harvesterhci.io/v1beta1", "", "UpgradePlan")
	theNodes         = in("v1", "", "Node")
	theConfigMaps    = in("v1", "harvester-system", "ConfigMap")
	theSecrets       = in("v1", "fleet-local", "Secret")
	theJobs          = in("batch/v1", "harvester-system", "Job")
	theClusters      = in("provisioning.cattle.io/v1", "fleet-local", "Cluster")
	theControlPlanes = in("rke.cattle.io/v1", "fleet-local", "RKEControlPlane")
	theCharts        = in("management.cattle.io/v3", "fleet-local", "ManagedChart")
	theAddons        = in("harvesterhci.io/v1beta1", "kube-system", "Addon")
	theUpgrades      = in("harvesterhci.io/v1beta1", "harvester-system", "Upgrade")
	theImages        = in("harvesterhci.io/v1beta1", "harvester-system", "VirtualMachineImage")
	theSchedules     = in("harvesterhci.io/v1beta1", "default", "ScheduleVMBackup")
	theSettings      = in("longhorn.io/v1beta2", "longhorn-system", "Setting")
	theVolumes       = in("longhorn.io/v1beta2", "longhorn-system", "Volume")
	theEngines       = in("longhorn.io/v1beta2", "longhorn-system", "Engine")
	theReplicas      = in("longhorn.io/v1beta2", "longhorn-system", "Replica")
	theVMs           = in("kubevirt.io/v1", "default", "VirtualMachine")
	theVMIs          = in("kubevirt.io/v1", "default", "VirtualMachineInstance")
)

const (
	ours      = "management.harvesterhci.io/"
	token     = "T"
	interval  = "replica-replenishment-wait-interval"
	toolkit   = "system:serviceaccount:harvester-system:harvester-upgrade-node"
	newSystem = `osImage: new, kubeletVersion: v1.35.2+rke2r1`
)

var owner = Caller{User: "admin"}

// actor plays the manager, the toolkit and every neighbour by writing to the API server.
type actor struct {
	t      *testing.T
	client rest.Interface
	judge  *Judge
	// made lists the paths of the objects to remove after the test.
	made []string
	// plan is the plan that the actor acts for.
	plan   string
	record []byte
	nodes  []string
	serial int
	// pod is that of the newest Job.
	pod Caller
}

// newActor seeds a cluster and starts a judge. Nodes whose names begin with "m" are etcd members.
// The first three nodes hold the replicas of volume "data", and VM "vm" runs on the first.
func newActor(t *testing.T, nodeNames ...string) *actor {
	testenv.Program(t, "etcd")
	testenv.Program(t, "kube-apiserver")
	require.NoError(t, startControlPlane())
	a := &actor{t: t, nodes: nodeNames, pod: Caller{toolkit, "job-abcde", nodeNames[0]}, client: kubernetes.NewForConfigOrDie(shared.Config()).Discovery().RESTClient()}
	t.Cleanup(func() {
		for _, path := range a.made {
			err := a.client.Delete().AbsPath(path).Param("propagationPolicy", "Background").Do(context.Background()).Error()
			require.True(t, err == nil || apierrors.IsNotFound(err), "removing %s: %v", path, err)
		}
	})

	stored := nodeNames[:min(3, len(nodeNames))]
	a.create(theVolumes, "data", `spec: {numberOfReplicas: %d}`, len(stored))
	a.status(theVolumes, "data", `state: attached`)
	a.create(theEngines, "data-e", `metadata: {labels: {longhornvolume: data}}`)
	for _, name := range nodeNames {
		role := "worker"
		if strings.HasPrefix(name, "m") {
			role = "etcd"
		}
		a.create(theNodes, name, `metadata: {labels: {harvesterhci.io/managed: "true", node-role.kubernetes.io/%s: "true", host: %s},
			annotations: {cluster.x-k8s.io/machine: custom-%[2]s}},
			status: {conditions: [{type: Ready, status: "True"}], nodeInfo: {bootID: first, osImage: old, kubeletVersion: old}}`, role, name)
		a.create(theSecrets, name, `type: rke.cattle.io/machine-plan, metadata: {labels: {rke.cattle.io/machine-name: custom-%s}}`, name)
	}
	for _, name := range stored {
		a.create(theReplicas, "data-"+name, `spec: {volumeName: data, nodeID: %s}`, name)
		a.replica(name, "RW")
	}
	a.create(theVMs, "vm", `spec: {runStrategy: RerunOnFailure}`)
	a.create(theVMIs, "vm", `spec: {evictionStrategy: LiveMigrateIfPossible}, status: {phase: Running, nodeName: %s}`, nodeNames[0])
	a.create(theClusters, "local", `spec: {kubernetesVersion: old, rkeConfig: {provisionGeneration: 4}}`)
	a.create(theControlPlanes, "local", `spec: {}`)
	a.create(theSettings, interval, `value: "600"`)
	a.create(theAddons, "descheduler", `spec: {enabled: true}`)
	a.create(theCharts, "harvester", `spec: {chart: harvester}`)
	a.create(theImages, "users-image", `spec: {}`)

	var err error
	a.judge, err = Start(t.Context(), shared.Config())
	require.NoError(t, err)
	t.Cleanup(a.judge.stop)
	return a
}

func (a *actor) verdict() Result {
	result, err := a.judge.Finish(a.t.Context())
	require.NoError(a.t, err)
	return result
}

// document turns the inside of a YAML flow mapping into JSON.
func (a *actor) document(format string, args ...any) []byte {
	text := strings.NewReplacer("\n", " ", "\t", "").Replace(fmt.Sprintf(format, args...))
	document, err := yaml.YAMLToJSON([]byte("{" + text + "}"))
	require.NoError(a.t, err, text)
	return document
}

func (a *actor) merge(document, patch []byte) []byte {
	merged, err := jsonpatch.MergePatch(document, patch)
	require.NoError(a.t, err)
	return merged
}

func (a *actor) create(c collection, name, format string, args ...any) types.UID {
	a.t.Helper()
	body := a.merge(a.document(format, args...), a.document(`apiVersion: %s, kind: %s, metadata: {name: %s}`, c.apiVersion, c.kind, name))
	reply, err := a.client.Post().AbsPath(c.path).SetHeader("Content-Type", "application/json").Body(body).DoRaw(a.t.Context())
	require.NoError(a.t, err, "%s", reply)
	a.made = append(a.made, c.path+"/"+name)
	var created metav1.PartialObjectMetadata
	require.NoError(a.t, json.Unmarshal(reply, &created))
	return created.UID
}

func (a *actor) patch(c collection, name, format string, args ...any) {
	a.t.Helper()
	reply, err := a.client.Patch(types.MergePatchType).AbsPath(c.path, name).Body(a.document(format, args...)).DoRaw(a.t.Context())
	require.NoError(a.t, err, "%s", reply)
}

func (a *actor) status(c collection, name, format string, args ...any) {
	a.t.Helper()
	if c != theVMIs {
		name += "/status"
	}
	a.patch(c, name, "status: {"+format+"}", args...)
}

func (a *actor) remove(c collection, name string) {
	a.t.Helper()
	require.NoError(a.t, a.client.Delete().AbsPath(c.path, name).Do(a.t.Context()).Error())
}

// write merges a change into the record.
func (a *actor) write(format string, args ...any) {
	a.t.Helper()
	if a.record == nil {
		a.record = a.document(format, args...)
		a.create(theConfigMaps, recordName, `data: {record.json: %q}`, a.record)
		return
	}
	a.record = a.merge(a.record, a.document(format, args...))
	a.patch(theConfigMaps, recordName, `data: {record.json: %q}`, a.record)
}

func (a *actor) createPlan(name string) types.UID {
	return a.create(thePlans, name, `spec: {version: v1.8.0}`)
}

// claim creates a plan that begins an upgrade or takes one up.
func (a *actor) claim(name string) {
	uid := a.createPlan(name)
	if a.plan = name; a.record == nil {
		a.write(`id: %q, release: {harvester: v1.8.0, os: new, kubernetes: v1.35.2-rc1+rke2r1}, plan: {name: %s, uid: %[1]q}`, uid, name)
	}
	a.write(`plan: {name: %s, uid: %q}`, name, uid)
	a.phase("ISODownloading")
}

func (a *actor) phase(phase string) { a.status(thePlans, a.plan, `currentPhase: %s`, phase) }

func (a *actor) nodeState(node, state string) {
	a.status(thePlans, a.plan, `nodeUpgradeStatuses: {%s: {state: %s}}`, node, state)
}

func (a *actor) finish(phase, blockers string) {
	a.status(thePlans, a.plan, `currentPhase: %s, blockers: [%s], conditions: [{type: Available, status: "False",
		reason: Executed, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]`, phase, blockers)
}

func (a *actor) failAndHold() { a.finish("Failed", "{reason: Held}") }

func (a *actor) createISO() {
	a.create(theImages, a.plan+"-iso", `metadata: {labels: {%supgrade-plan: %s}}, spec: {}`, ours, a.plan)
}

func (a *actor) job(jobType, node string) (name string) {
	a.serial++
	name = fmt.Sprintf("%s-%d", jobType, a.serial)
	a.pod = Caller{toolkit, name + "-abcde", node}
	a.create(theJobs, name, `metadata: {labels: {%[1]supgrade-plan: %[2]s, %[1]supgrade-component: %[3]s, %[1]sjob-type: %[3]s, %[1]snode: shortened},
		annotations: {%[1]snode: %[4]q}},
		spec: {template: {spec: {restartPolicy: Never, containers: [{name: apply, image: toolkit}]}}}`, ours, a.plan, jobType, node)
	return name
}

func (a *actor) succeed(job string) {
	a.status(theJobs, job, `succeeded: 1, startTime: "2026-01-01T00:00:00Z", completionTime: "2026-01-01T00:00:01Z",
		conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]`)
}

func (a *actor) save(resource, namespace, name, path, value string) {
	a.write(`saved: {%q: {resource: %s, namespace: %s, name: %s, path: [%s], value: %q}}`,
		name+"/"+path, resource, namespace, name, strings.ReplaceAll(path, ".", ","), value)
}

func (a *actor) setMethods(value string) {
	a.patch(theCharts, "harvester", `spec: {values: {kubevirt: {spec: {workloadUpdateStrategy: {workloadUpdateMethods: %s}}}}}`, value)
}

func (a *actor) upgradeCluster() {
	a.phase("ClusterUpgrading")
	job := a.job("cluster-upgrade", "")
	a.save("managedcharts", "fleet-local", "harvester", "spec.paused", "")
	a.save("managedcharts", "fleet-local", "harvester", "spec.values.kubevirt.spec.workloadUpdateStrategy.workloadUpdateMethods", "")
	a.patch(theCharts, "harvester", `spec: {paused: true}`)
	a.setMethods("[]")
	a.patch(theCharts, "harvester", `spec: {paused: false}`)
	a.succeed(job)
	a.phase("NodeUpgrading")
	a.save("settings", "longhorn-system", interval, "value", `"600"`)
	a.patch(theSettings, interval, `value: "1800"`)
	a.save("addons", "kube-system", "descheduler", "spec.enabled", "true")
	a.patch(theAddons, "descheduler", `spec: {enabled: false}`)
}

func (a *actor) startRollout() {
	a.save("clusters", "fleet-local", "local", "spec.rkeConfig.upgradeStrategy", "")
	hooks := fmt.Sprintf(`{preDrainHooks: [{annotation: %[1]spre-hook}], postDrainHooks: [{annotation: %[1]spost-hook}]}`, ours)
	a.patch(theClusters, "local", `spec: {kubernetesVersion: new, rkeConfig: {provisionGeneration: 5,
		upgradeStrategy: {controlPlaneDrainOptions: %s, workerDrainOptions: %[1]s}}}`, hooks)
}

func (a *actor) annotate(node, key string) {
	a.patch(theSecrets, node, `metadata: {annotations: {%s: %s}}`, key, token)
}

func (a *actor) ask(node string) {
	a.annotate(node, "rke.cattle.io/drain-options")
	a.annotate(node, "rke.cattle.io/pre-drain")
}

func (a *actor) giveSlot(node string) {
	a.serial++
	a.write(`nodes: {%s: {state: PreDraining, round: %d}}`, node, a.serial)
}

// migrate moves the VM off a node, to wherever it is not in the way.
func (a *actor) migrate(from string) {
	to := a.nodes[0]
	if to == from {
		to = a.nodes[len(a.nodes)-1]
	}
	a.status(theVMIs, "vm", `nodeName: %s`, to)
}

func (a *actor) replica(node, mode string) {
	a.status(theEngines, "data-e", `currentState: running, replicaModeMap: {data-%s: %s}`, node, mode)
}

func (a *actor) nodeIs(node, ready, info string) {
	a.status(theNodes, node, `conditions: [{type: Ready, status: %q}], nodeInfo: {%s}`, ready, info)
}

func (a *actor) answerPre(node string)  { a.annotate(node, ours+"pre-hook") }
func (a *actor) askPost(node string)    { a.annotate(node, "rke.cattle.io/post-drain") }
func (a *actor) answerPost(node string) { a.annotate(node, ours+"post-hook") }
func (a *actor) release(node string)    { a.patch(theSecrets, node, `metadata: {annotations: null}`) }

func (a *actor) evacuate(node string) {
	job := a.job("pre-drain", node)
	a.migrate(node)
	a.succeed(job)
}

func (a *actor) writeOS(jobType, node string) {
	job := a.job(jobType, node)
	a.judge.ElementalRan(node, "first")
	a.succeed(job)
}

func (a *actor) keepOS(node string) {
	job := a.job("post-drain", node)
	a.patch(theJobs, job, `metadata: {annotations: {%sreport: '{"reboot": "NotNeeded"}'}}`, ours)
	a.succeed(job)
}

func (a *actor) reboot(node string) {
	a.judge.Rebooting(node)
	a.nodeIs(node, "False", "")
	a.nodeIs(node, "True", "bootID: second, "+newSystem)
}

// read shows an object to a pod.
func (a *actor) read(pod Caller, c collection, name string) {
	reply, err := a.client.Get().AbsPath(c.path, name).DoRaw(a.t.Context())
	require.NoError(a.t, err)
	var o metav1.PartialObjectMetadata
	require.NoError(a.t, json.Unmarshal(reply, &o))
	a.judge.Reading(pod, strings.ToLower(c.kind)+"s")(o.Namespace, name, o.ResourceVersion)
}

func (a *actor) look() { a.read(a.pod, thePlans, a.plan) }

// stopVM stops the VM the way the toolkit does, with nothing checked or recorded.
func (a *actor) stopVM() {
	a.judge.Requesting(a.pod, StopVM, "default/vm")
	a.stopVMAs(a.pod)
}

func (a *actor) stopVMAs(c Caller) {
	a.judge.VMRequested(c, "stop", "default", "vm")(true)
	a.status(theVMs, "vm", `stateChangeRequests: [{action: Stop}]`)
	a.status(theVMIs, "vm", `phase: Succeeded`)
	a.status(theVMs, "vm", `stateChangeRequests: null`)
}

// startVMAs gives the VM a new instance, in a phase.
func (a *actor) startVMAs(c Caller, phase string) {
	a.judge.VMRequested(c, "start", "default", "vm")(true)
	a.patch(theVMs, "vm", `spec: {runStrategy: RerunOnFailure}`)
	a.remove(theVMIs, "vm")
	a.create(theVMIs, "vm", `spec: {}, status: {phase: %s, nodeName: %s}`, phase, a.nodes[0])
}

func (a *actor) haltVM() { a.patch(theVMs, "vm", `spec: {runStrategy: Halted}`) }

func (a *actor) recreateVM(strategy string) {
	a.judge.DeleteRequested("virtualmachines", "default", "vm", owner.User)
	a.remove(theVMs, "vm")
	a.create(theVMs, "vm", `spec: {runStrategy: %s}`, strategy)
}

func (a *actor) recordVM() { a.write(`stoppedVMs: {%s: [default/vm]}`, a.nodes[0]) }
func (a *actor) consent()  { a.patch(thePlans, a.plan, `spec: {restoreVM: true}`) }
func (a *actor) dropHooks() {
	a.patch(theClusters, "local", `spec: {rkeConfig: {upgradeStrategy: null}}`)
}
func (a *actor) dropRecord() { a.remove(theConfigMaps, recordName); a.record = nil }

func (a *actor) pinVM(nodes string) {
	a.patch(theVMIs, "vm", `spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
		{nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [%s]}]}]}}}}`, nodes)
}

func (a *actor) undo() {
	a.dropHooks()
	a.patch(theSettings, interval, `value: "600"`)
	a.patch(theAddons, "descheduler", `spec: {enabled: true}`)
	a.setMethods("null")
}

// step is one move of an actor that keeps the rules.
type step struct {
	name string
	do   func()
}

// script is a whole upgrade by plan "up".
func (a *actor) script() []step {
	steps := []step{
		{"claimed", func() { a.claim("up"); a.createISO() }},
		{"cluster upgraded", a.upgradeCluster},
		{"rolling out", a.startRollout},
	}
	for _, node := range a.nodes {
		steps = append(steps,
			step{node + " asked for", func() { a.ask(node) }},
			step{node + " has a slot", func() { a.giveSlot(node); a.nodeState(node, "PreDraining") }},
			step{node + " evacuated", func() { a.evacuate(node) }},
			step{node + " drained", func() { a.answerPre(node); a.askPost(node) }},
			step{node + " written", func() { a.writeOS("post-drain", node) }},
			step{node + " back", func() { a.reboot(node) }},
			step{node + " released", func() { a.nodeState(node, "PostDrained"); a.answerPost(node); a.release(node) }},
		)
	}
	return append(steps,
		step{"Rancher finished", func() {
			a.phase("NodeUpgraded")
			a.status(theControlPlanes, "local", `appliedSpec: {kubernetesVersion: new, provisionGeneration: 5}`)
		}},
		step{"undone", a.undo},
		step{"succeeded", func() { a.remove(theImages, "up-iso"); a.dropRecord(); a.finish("Succeeded", "") }},
	)
}

// play runs the script from after one step up to and including another. Empty names the start.
func (a *actor) play(after, until string) {
	playing := after == ""
	for _, s := range a.script() {
		if playing {
			s.do()
		}
		if playing && s.name == until {
			return
		}
		playing = playing || s.name == after
	}
	a.t.Fatalf("the script has no step %q after %q", until, after)
}
