package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

const (
	defaultFrom      = "v1.7.1"
	defaultTarget    = "v1.8.0"
	defaultNodeCount = 3
	defaultReplicas  = 3
	hostnameLabel    = "kubernetes.io/hostname"
)

// Layout returns node-1 to node-<count>. The first three are management nodes,
// or only the first if there are fewer than three.
func Layout(count int) []Node {
	nodes := make([]Node, count)
	setNodeDefaults(nodes)
	return nodes
}

// AllLabels returns the labels of the Node object: those of its role, overridden by its own.
func (n Node) AllLabels() map[string]string {
	defaults := labels.Set{
		hostnameLabel:             n.Name,
		"kubernetes.io/os":        "linux",
		"kubernetes.io/arch":      "amd64",
		"harvesterhci.io/managed": "true",
	}
	switch n.Role {
	case Management:
		defaults["node-role.kubernetes.io/control-plane"] = "true"
		defaults["node-role.kubernetes.io/etcd"] = "true"
		defaults["kubevirt.io/schedulable"] = "true"
	case Witness:
		defaults["node-role.kubernetes.io/etcd"] = "true"
	case Worker:
		defaults["kubevirt.io/schedulable"] = "true"
	}
	defaults["node-role.harvesterhci.io/"+string(n.Role)] = "true"
	return labels.Merge(defaults, n.Labels)
}

func setNodeDefaults(nodes []Node) {
	for i := range nodes {
		role := Worker
		if i == 0 || i < 3 && len(nodes) >= 3 {
			role = Management
		}
		nodes[i].Name = cmp.Or(nodes[i].Name, fmt.Sprintf("node-%d", i+1))
		nodes[i].Role = cmp.Or(nodes[i].Role, role)
	}
}

func (s *Scenario) setDefaults() {
	s.From = cmp.Or(s.From, defaultFrom)
	s.Release.Harvester = cmp.Or(s.Release.Harvester, defaultTarget)
	s.Release.setDefaults()
	if s.Nodes == nil {
		s.Nodes = make([]Node, defaultNodeCount)
	}
	setNodeDefaults(s.Nodes)

	hosts := s.StorageNodes()
	replicas := min(defaultReplicas, len(hosts))
	if s.VMs == nil {
		s.VMs = make([]VM, len(hosts))
	}
	for i := range s.VMs {
		vm := &s.VMs[i]
		vm.Name = cmp.Or(vm.Name, fmt.Sprintf("vm-%d", i+1))
		vm.Namespace = cmp.Or(vm.Namespace, "default")
		vm.Memory = cmp.Or(vm.Memory, "1Gi")
		vm.Cores = cmp.Or(vm.Cores, 1)
		vm.Replicas = cmp.Or(vm.Replicas, replicas)
		vm.EvictionStrategy = cmp.Or(vm.EvictionStrategy, "LiveMigrateIfPossible")
		vm.RunStrategy = cmp.Or(vm.RunStrategy, "RerunOnFailure")
		if candidates := s.hostsFor(*vm); vm.Node == "" && len(candidates) > 0 {
			vm.Node = candidates[i%len(candidates)]
		}
		if vm.Pinned {
			vm.NodeSelector = labels.Merge(vm.NodeSelector, labels.Set{hostnameLabel: vm.Node})
		}
	}
	for i := range s.Volumes {
		volume := &s.Volumes[i]
		volume.Name = cmp.Or(volume.Name, fmt.Sprintf("volume-%d", i+1))
		volume.Replicas = cmp.Or(volume.Replicas, replicas)
	}

	if s.Manager.Embedded {
		s.Embed()
	}
	s.Manager.Replicas = cmp.Or(s.Manager.Replicas, 1)
	s.Manager.CAPIWindow.Duration = cmp.Or(s.Manager.CAPIWindow.Duration, 500*time.Millisecond)
	s.Manager.LogLevel = cmp.Or(s.Manager.LogLevel, "info")
	s.KubeVirt.StartDelay.Duration = cmp.Or(s.KubeVirt.StartDelay.Duration, time.Second)
	s.SUC.BackoffLimit = cmp.Or(s.SUC.BackoffLimit, ptr.To[int32](99))
	s.SUC.JobDeadline.Duration = cmp.Or(s.SUC.JobDeadline.Duration, 15*time.Minute)
	s.SUC.JobTTL.Duration = cmp.Or(s.SUC.JobTTL.Duration, 15*time.Minute)
}

// hostsFor returns the storage nodes that match the VM's node selector.
func (s *Scenario) hostsFor(vm VM) []string {
	selector := labels.SelectorFromValidatedSet(vm.NodeSelector)
	return slices.DeleteFunc(s.StorageNodes(), func(name string) bool {
		return !slices.ContainsFunc(s.Nodes, func(node Node) bool {
			return node.Name == name && selector.Matches(labels.Set(node.AllLabels()))
		})
	})
}
