package vms

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// patch lays YAML over an object.
func patch[T any](object *T, format string, args ...any) *T {
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), object); err != nil {
		panic(err)
	}
	return object
}

func node(name string) *corev1.Node {
	return patch(&corev1.Node{}, `{metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s, zone: a}},
  status: {conditions: [{type: Ready, status: "True"}], allocatable: {cpu: "64", memory: 64Gi}}}`, name)
}

func vmi(name, node, app string) *foreign.VMI {
	return patch(&foreign.VMI{}, `{metadata: {namespace: default, name: %s, labels: {app: %s}, creationTimestamp: "2026-01-02T00:00:00Z"},
  status: {phase: Running, nodeName: %s}}`, name, app, node)
}

// launcher is a VM's pod. Spec is more fields of its spec.
func launcher(vm, node, requests, spec string) *foreign.PodLoad {
	return patch(&foreign.PodLoad{}, `{metadata: {namespace: default, labels: {kubevirt.io: virt-launcher}, ownerReferences: [{kind: VirtualMachineInstance, name: %s}]},
  spec: {nodeName: %s, containers: [{resources: {requests: {%s}}}], %s}}`, vm, node, requests, spec)
}

func ownPod(requests, spec string) func(*Cluster) {
	return func(c *Cluster) { c.Pods[0] = launcher("vm", "n1", requests, spec) }
}

func podsTaking(memory string) func(*Cluster) {
	return func(c *Cluster) {
		for _, other := range c.Nodes[1:] {
			c.Pods = append(c.Pods, patch(&foreign.PodLoad{}, "spec: {nodeName: %s, containers: [{resources: {requests: {memory: %s}}}]}", other.Name, memory))
		}
	}
}

func both(first, second func(*Cluster)) func(*Cluster) {
	return func(c *Cluster) { first(c); second(c) }
}

func mismatch(labels string) func(*Cluster) {
	return migrations(patch(migration("m1", "03", "Failed", "n1"), `{metadata: {labels: {%s}},
  status: {migrationState: {failureReason: "operation failed: guest CPU doesn't match specification: extra features: ht"}}}`, labels))
}

func migration(name, created, phase, source string) *foreign.Migration {
	return patch(&foreign.Migration{}, `{metadata: {namespace: default, name: %s, creationTimestamp: "2026-01-%sT00:00:00Z"},
  spec: {vmiName: vm}, status: {phase: %s, migrationState: {sourceNode: %s, failureReason: disk full}}}`, name, created, phase, source)
}

func nodeAffinity(operator, value string) string {
	return fmt.Sprintf(`affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
  {matchExpressions: [{key: kubernetes.io/hostname, operator: %s, values: [%s]}]}]}}}`, operator, value)
}

func antiAffinity(app, topology, extra string) string {
	return fmt.Sprintf(`affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
  {topologyKey: %s, labelSelector: {matchLabels: {app: %s}}, %s}]}}`, topology, app, extra)
}

func others(change string) func(*Cluster) {
	return func(c *Cluster) {
		for _, other := range c.Nodes[1:] {
			patch(other, "%s", change)
		}
	}
}

func peersOn(change string, nodes ...string) func(*Cluster) {
	return func(c *Cluster) {
		for _, name := range nodes {
			c.VMIs = append(c.VMIs, patch(vmi("peer-"+name, name, "db"), "%s", change))
		}
	}
}

func migrations(all ...*foreign.Migration) func(*Cluster) {
	return func(c *Cluster) { c.Migrations = all }
}

func TestCauses(t *testing.T) {
	const (
		hostname = "kubernetes.io/hostname"
		cordoned = "spec: {unschedulable: true}"
		tainted  = "spec: {taints: [{key: db, effect: NoSchedule}]}"
		cdrom    = "domain: {devices: {disks: [{name: root}, {name: iso, cdrom: {}}]}}"
	)
	const hostModel = "domain: {cpu: {model: host-model}}"
	icelake := func(c *Cluster) { c.Nodes[0].Labels["host-model-cpu.node.kubevirt.io/Icelake"] = "true" }
	before18 := func(c *Cluster) { c.MediaPins = true }
	for name, c := range map[string]struct {
		spec    string
		change  func(*Cluster)
		reason  string
		lasting bool
		says    string
	}{
		"a plain VM moves": {},
		"one host":         {change: func(c *Cluster) { c.Nodes = c.Nodes[:1] }, reason: OnlyHost, lasting: true},
		"one host and witnesses": {
			change: others(`metadata: {labels: {node-role.harvesterhci.io/witness: ""}}`), reason: OnlyHost, lasting: true,
		},
		"own selector, which others match": {spec: "nodeSelector: {zone: a}"},
		"own selector, which no other matches": {
			spec: "nodeSelector: {zone: a}", change: others("metadata: {labels: {zone: b}}"), reason: NodeSelector, lasting: true, says: "zone=a, which excludes n2, n3",
		},
		"KubeVirt's selector on the pod": {
			change: ownPod("", `nodeSelector: {cpumanager: "true"}`), reason: NodeFeature, lasting: true, says: "cpumanager",
		},
		"the pod wants a virt-handler":     {change: ownPod("", `nodeSelector: {kubevirt.io/schedulable: "true"}`)},
		"the pod was steered to its node":  {change: ownPod("", "nodeSelector: {kubernetes.io/hostname: n1}")},
		"the affinity was widened since":   {change: ownPod("", nodeAffinity("In", "n1"))},
		"no other node has the host's CPU": {spec: hostModel, change: icelake, reason: NodeFeature, lasting: true, says: "Icelake"},
		"another node has the host's CPU":  {spec: hostModel, change: both(icelake, others(`metadata: {labels: {cpu-model-migration.node.kubevirt.io/Icelake: "true"}}`))},
		"the guest began on an older CPU": {
			spec: hostModel, change: both(both(icelake, ownPod("", `nodeSelector: {cpu-model-migration.node.kubevirt.io/Haswell: "true"}`)),
				others(`metadata: {labels: {cpu-model-migration.node.kubevirt.io/Haswell: "true"}}`)),
		},
		"selector on the VMI only": {
			change: func(c *Cluster) { patch(c.VMIs[0], "spec: {nodeSelector: {%s: n2}}", hostname) }, reason: LeftoverSelector, says: "hostname=n2",
		},
		"selector on the VM only": {change: func(c *Cluster) { patch(&c.VMs[0].Spec.Template.Spec, "nodeSelector: {zone: a}") }},
		"host device":             {spec: "domain: {devices: {hostDevices: [{name: usb}]}}", reason: HostDevice, lasting: true, says: "usb"},
		"vGPU":                    {spec: "domain: {devices: {gpus: [{name: a40}]}}", reason: GPU, lasting: true, says: "a40"},
		"CD-ROM from v1.8":        {spec: cdrom},
		"CD-ROM before":           {spec: cdrom, change: before18, reason: Media, lasting: true, says: "disk iso"},
		"container disk before":   {spec: "volumes: [{name: vmdp, containerDisk: {}}]", change: before18, reason: Media, lasting: true},
		"KubeVirt says no": {
			change: func(c *Cluster) {
				patch(c.VMIs[0], `status: {conditions: [{type: LiveMigratable, status: "False", reason: DisksNotLiveMigratable}]}`)
			},
			reason: NotMigratable, lasting: true, says: "(DisksNotLiveMigratable)",
		},
		"strategy None":          {spec: "evictionStrategy: None", reason: EvictionStrategy, lasting: true},
		"strategy External":      {spec: "evictionStrategy: External", reason: EvictionStrategy, lasting: true},
		"default strategy None":  {change: func(c *Cluster) { c.EvictionStrategy = "None" }, reason: EvictionStrategy, lasting: true},
		"own strategy overrides": {spec: "evictionStrategy: LiveMigrate", change: func(c *Cluster) { c.EvictionStrategy = "None" }},

		"affinity to its node": {spec: nodeAffinity("In", "n1"), reason: NodeAffinity, lasting: true},
		"affinity to another":  {spec: nodeAffinity("In", "n3")},
		"affinity to a cordoned one": {
			spec: nodeAffinity("In", "n3"), change: others(cordoned), reason: NoTarget, says: "(cordoned: n3)",
		},
		"malformed affinity": {spec: nodeAffinity("Near", "n3"), reason: MalformedAffinity},

		"targets cordoned":  {change: others(cordoned), reason: NoTarget, says: "cordoned: n2, n3"},
		"targets not Ready": {change: others("status: {conditions: [{type: Ready, status: Unknown}]}"), reason: NoTarget, says: "not Ready"},
		"targets without KubeVirt": {
			change: others(`metadata: {labels: {kubevirt.io/schedulable: "false"}}`), reason: NoTarget, says: "virt-handler",
		},
		"targets tainted":      {change: others(tainted), reason: NoTarget, says: "tainted db"},
		"taint tolerated":      {spec: "tolerations: [{key: db, operator: Exists}]", change: others(tainted)},
		"taint is only a wish": {change: others("spec: {taints: [{key: db, effect: PreferNoSchedule}]}")},
		"targets full":         {change: podsTaking("64Gi"), reason: NoTarget, says: "short of memory"},
		"targets just fit":     {change: podsTaking("63Gi")},
		"a sidecar counts": {
			change: both(podsTaking("63Gi"), ownPod("memory: 1Gi", "initContainers: [{restartPolicy: Always, resources: {requests: {memory: 35M}}}]")),
			reason: NoTarget, says: "short of memory",
		},
		"no hugepages elsewhere": {change: ownPod("hugepages-1Gi: 8Gi", ""), reason: NoTarget, says: "short of hugepages-1Gi"},
		"hugepages take no memory": {
			change: both(both(podsTaking("63Gi"), ownPod("hugepages-1Gi: 8Gi, memory: 300Mi", "")), others("status: {allocatable: {hugepages-1Gi: 8Gi}}")),
		},
		"a lasting cause hides passing ones": {spec: "evictionStrategy: None", change: others(cordoned), reason: EvictionStrategy, lasting: true},

		"a peer on every node": {
			spec: antiAffinity("db", hostname, ""), change: peersOn("{}", "n2", "n3"), reason: PodAntiAffinity, lasting: true, says: "default/peer-n3",
		},
		"a node without a peer": {spec: antiAffinity("db", hostname, ""), change: peersOn("{}", "n2")},
		"the node without a peer is cordoned": {
			spec: antiAffinity("db", hostname, ""), change: func(c *Cluster) { peersOn("{}", "n2")(c); others(cordoned)(c) }, reason: NoTarget,
		},
		"peers have ended":    {spec: antiAffinity("db", hostname, ""), change: peersOn("status: {phase: Succeeded}", "n2", "n3")},
		"peers are elsewhere": {spec: antiAffinity("db", hostname, ""), change: peersOn("metadata: {namespace: other}", "n2", "n3")},
		"peers anywhere count": {
			spec: antiAffinity("db", hostname, "namespaceSelector: {}"), change: peersOn("metadata: {namespace: other}", "n2", "n3"),
			reason: PodAntiAffinity, lasting: true,
		},
		"peers differ in a label key": {spec: antiAffinity("db", hostname, "matchLabelKeys: [app]"), change: peersOn("{}", "n2", "n3")},
		"a peer in the only zone":     {spec: antiAffinity("db", "zone", ""), change: peersOn("{}", "n2"), reason: PodAntiAffinity, lasting: true},

		"failed migration": {change: migrations(migration("m1", "03", "Failed", "n1")), reason: MigrationFailed, says: "m1 failed: disk full"},
		"guest CPU mismatch": {
			change: mismatch("management.harvesterhci.io/upgrade-component: node-upgrade"), reason: GuestCPU, lasting: true, says: "extra features: ht",
		},
		"a mismatch on a chosen node": {
			change: both(mismatch("management.harvesterhci.io/upgrade-component: node-upgrade"), func(c *Cluster) {
				patch(c.Migrations[0], "spec: {addedNodeSelector: {kubernetes.io/hostname: n2}}")
			}),
			reason: MigrationFailed,
		},
		"a mismatch in its owner's own try": {change: mismatch(""), reason: MigrationFailed},
		"tried again":                       {change: migrations(migration("m2", "03", "Running", "n1"), migration("m1", "03", "Failed", "n1"))},
		"failed in an earlier run":          {change: migrations(migration("m1", "01", "Failed", "n1"))},
		"failed on another node":            {change: migrations(migration("m1", "03", "Failed", "n2"))},
	} {
		t.Run(name, func(t *testing.T) {
			subject, vm := vmi("vm", "n1", "web"), &foreign.VM{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "vm"}}
			patch(&subject.Spec, "{%s}", c.spec)
			// We read less of a VM's template than of its instance.
			require.NoError(t, yaml.Unmarshal([]byte("{"+c.spec+"}"), &vm.Spec.Template.Spec))
			cluster := Cluster{Nodes: []*corev1.Node{node("n1"), node("n2"), node("n3")}, VMIs: []*foreign.VMI{subject}, VMs: []*foreign.VM{vm}}
			cluster.Pods = []*foreign.PodLoad{launcher("vm", "n1", "memory: 1Gi", "")}
			if c.change != nil {
				c.change(&cluster)
			}
			placement := cluster.Placement()
			verdicts := placement.On("n1")
			require.Len(t, verdicts, 1)
			verdict := verdicts[0]
			if c.reason == "" {
				assert.Empty(t, verdict.Causes)
				return
			}
			require.Len(t, verdict.Causes, 1)
			assert.Equal(t, c.reason, verdict.Causes[0].Reason)
			assert.Equal(t, c.lasting, verdict.Stoppable())
			assert.Contains(t, verdict.Why(), c.says)
			assert.NotEmpty(t, verdict.Causes[0].Remedy)
			assert.Contains(t, placement.Stuck(), verdict)
		})
	}
}

func TestBareVMIIsNeverStoppable(t *testing.T) {
	stuck := Cluster{Nodes: []*corev1.Node{node("n1")}, VMIs: []*foreign.VMI{vmi("bare", "n1", "web")}}.Placement().Stuck()
	require.Len(t, stuck, 1)
	assert.True(t, stuck[0].Lasting())
	assert.False(t, stuck[0].Stoppable())
	assert.Equal(t, "VirtualMachineInstance default/bare", stuck[0].Blocker().Object.String())
}

func TestFinishedAndUnplacedVMIsAreIgnored(t *testing.T) {
	cluster := Cluster{Nodes: []*corev1.Node{node("n1")}, VMIs: []*foreign.VMI{
		patch(vmi("failed", "n1", "web"), "status: {phase: Failed}"),
		patch(vmi("ended", "n1", "web"), "status: {phase: Succeeded}"),
		vmi("pending", `""`, "web"),
	}}
	assert.Empty(t, cluster.Placement().Stuck())
	assert.Empty(t, cluster.Placement().On("n1"))
}

// largeCluster has 5,000 VMs with anti-affinity on 200 nodes, all but the last three cordoned, so
// that no search ends early. The first 200 VMs are peers, and the others are pairs.
func largeCluster() Cluster {
	var c Cluster
	for i := range 200 {
		c.Nodes = append(c.Nodes, patch(node(fmt.Sprint("n", i)), "spec: {unschedulable: %t}", i < 197))
	}
	for i := range 5000 {
		app := "everywhere"
		if i >= 200 {
			app = fmt.Sprint("pair", i/2)
		}
		instance := vmi(fmt.Sprint("vm", i), fmt.Sprint("n", i%200), app)
		patch(&instance.Spec, "{%s}", antiAffinity(app, "kubernetes.io/hostname", ""))
		c.VMIs, c.Pods = append(c.VMIs, instance), append(c.Pods, launcher(instance.Name, instance.Node(), "memory: 1Gi", ""))
	}
	return c
}

func TestLargeCluster(t *testing.T) {
	stuck := largeCluster().Placement().Stuck()
	require.Len(t, stuck, 200)
	for _, verdict := range stuck {
		assert.Equal(t, "everywhere", verdict.VMI.Labels["app"])
	}
}

func BenchmarkLargeCluster(b *testing.B) {
	cluster := largeCluster()
	for b.Loop() {
		cluster.Placement().Stuck()
	}
}
