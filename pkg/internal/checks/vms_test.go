package checks

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

func launcherOn(t *testing.T, node, vm, gibibytes int) *foreign.PodLoad {
	return parse[foreign.PodLoad](t, `{
		metadata: {namespace: default, labels: {kubevirt.io: virt-launcher}, ownerReferences: [{kind: VirtualMachineInstance, name: vm-%d}]},
		spec: {nodeName: node-%d, containers: [{resources: {requests: {memory: %dGi}, limits: {memory: %[3]dGi}}}]}}`, vm, node, gibibytes)
}

func TestVMsWithSeveralCoresAreListedOnTheWayToV190(t *testing.T) {
	blocks, warns := []Severity{Blocker}, []Severity{Warning}
	for name, c := range map[string]struct {
		from, to, spec string
		restore        bool
		want           []Severity
	}{
		"cores":               {from: "v1.8.2", to: "v1.9.0", spec: "domain: {cpu: {cores: 2}}", want: blocks},
		"threads":             {from: "v1.8.0", to: "v1.9.0-rc7", spec: "domain: {cpu: {cores: 1, threads: 2}}", want: blocks},
		"sockets":             {from: "v1.8.2", to: "v1.9.0", spec: "domain: {cpu: {cores: 1, sockets: 4}}"},
		"ARM":                 {from: "v1.8.2", to: "v1.9.0", spec: "architecture: arm64, domain: {cpu: {cores: 2}}"},
		"with consent":        {from: "v1.8.2", to: "v1.9.0", spec: "domain: {cpu: {cores: 2}}", restore: true, want: warns},
		"an unknown release":  {from: "v1.8.2", to: "next", spec: "domain: {cpu: {cores: 2}}", want: warns},
		"within v1.8":         {from: "v1.8.0", to: "v1.8.1", spec: "domain: {cpu: {cores: 2}}"},
		"from another source": {from: "v1.7.1", to: "next", spec: "domain: {cpu: {cores: 2}}"},
	} {
		s := clusterOf(t, "hh")
		s.Plan.Spec.Version, s.Plan.Spec.RestoreVM = c.to, ptr.To(c.restore)
		s.settings = append(s.settings, parse[foreign.Setting](t, "{metadata: {name: server-version}, value: %s}", c.from))
		s.instances = append(s.instances, parse[foreign.VMI](t, "{spec: {%s}, status: {nodeName: node-0}}", c.spec))
		assert.Equal(t, c.want, severities(checkVMMigration(s)), name)
	}
}

func TestQuotasNeedRoomForASecondPod(t *testing.T) {
	const ranchers = `labels: {resourcequota.management.cattle.io/default-resource-quota: "true"}`
	for name, c := range map[string]struct{ metadata, spec, hard, used, remedy string }{
		"just enough":          {hard: "requests.memory: 7Gi", used: "requests.memory: 4Gi"},
		"for the largest VM":   {hard: "requests.memory: 6Gi", used: "requests.memory: 4Gi", remedy: `-p '{"spec":{"hard":{"requests.memory":"7Gi"}}}'`},
		"pods":                 {hard: "pods: 2", used: "pods: 2", remedy: `{"pods":"3"}`},
		"limits":               {hard: "limits.memory: 4Gi", used: "limits.memory: 4Gi", remedy: `"limits.memory":"7Gi"`},
		"what no VM takes":     {hard: "secrets: 1", used: "secrets: 2"},
		"other pods":           {spec: "scopes: [Terminating]", hard: "pods: 2", used: "pods: 2"},
		"Harvester raises it":  {metadata: ranchers, hard: "limits.memory: 4Gi", used: "limits.memory: 4Gi"},
		"but not the requests": {metadata: ranchers, hard: "requests.memory: 4Gi", used: "requests.memory: 4Gi", remedy: "to requests.memory:7Gi in Rancher"},
		"nor by what it lacks": {metadata: ranchers, hard: "limits.memory: 3Gi", used: "limits.memory: 4Gi", remedy: "to limits.memory:4Gi in Rancher"},
	} {
		t.Run(name, func(t *testing.T) {
			s := clusterOf(t, "hh")
			s.loads = []*foreign.PodLoad{launcherOn(t, 0, 0, 1), launcherOn(t, 1, 1, 3)}
			s.quotas = append(s.quotas, parse[corev1.ResourceQuota](t,
				"{metadata: {namespace: default, name: budget, %s}, spec: {%s}, status: {hard: {%s}, used: {%s}}}", c.metadata, c.spec, c.hard, c.used))
			found := checkVMQuotas(s)
			if c.remedy == "" {
				assert.Empty(t, found)
				return
			}
			require.Len(t, found, 1)
			assert.Contains(t, found[0].Message, "default/budget")
			assert.Contains(t, found[0].Remedy, c.remedy)
		})
	}
}

func TestOneHostStopsEveryVMThatCanComeBack(t *testing.T) {
	for name, c := range map[string]struct {
		status   string
		bare     bool
		restore  *bool
		severity Severity
		message  string
	}{
		"by default":             {severity: Warning, message: "will be stopped and started again"},
		"told to leave it":       {restore: ptr.To(false), severity: Warning, message: "will be stopped and will stay so"},
		"paused":                 {status: `conditions: [{type: Paused, status: "True"}]`, restore: ptr.To(true), severity: Blocker, message: "it is paused"},
		"an instance with no VM": {bare: true, restore: ptr.To(true), severity: Blocker, message: "need to be shut off"},
	} {
		s := clusterOf(t, "hw")
		s.Plan.Spec.RestoreVM = c.restore
		s.instances = append(s.instances, parse[foreign.VMI](t, `{metadata: {name: db}, status: {nodeName: node-0, %s}}`, c.status))
		if !c.bare {
			s.vms = append(s.vms, parse[foreign.VM](t, `{metadata: {name: db}}`))
		}
		found := checkVMMigration(s)
		require.Equal(t, []Severity{c.severity}, severities(found), name)
		assert.Contains(t, found[0].Message, c.message, name)
	}
}
