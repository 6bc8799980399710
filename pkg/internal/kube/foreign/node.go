package foreign

import (
	"regexp"

	corev1 "k8s.io/api/core/v1"
)

// Keys that Harvester and Rancher put on Nodes.
const (
	ManagedLabel      = "harvesterhci.io/managed"
	WitnessLabel      = "node-role.harvesterhci.io/witness"
	EtcdLabel         = "node-role.kubernetes.io/etcd"
	ControlPlaneLabel = "node-role.kubernetes.io/control-plane"
	MachineAnnotation = "cluster.x-k8s.io/machine"
	// DrainTaint makes KubeVirt migrate the VMs off a node. We never add it: Harvester uses it for
	// nodes that are down, and before v1.9 takes it off all others.
	DrainTaint = "kubevirt.io/drain"
)

// DefaultGCThreshold is the use of its disk, in percent, at which a kubelet by default removes
// the images that no container uses, the preloaded ones among them.
const DefaultGCThreshold = 85

// IsManaged reports whether the node is one of Harvester's.
func IsManaged(node *corev1.Node) bool { return node.Labels[ManagedLabel] == "true" }

// IsWitness reports whether the node only votes in etcd.
func IsWitness(node *corev1.Node) bool {
	_, witness := node.Labels[WitnessLabel]
	return witness
}

// HostsVMs reports whether the node runs VMs and holds volume replicas.
func HostsVMs(node *corev1.Node) bool { return IsManaged(node) && !IsWitness(node) }

// IsReady reports whether the node's kubelet says that it is ready.
func IsReady(node *corev1.Node) bool {
	return ReadyCondition(node).Status == corev1.ConditionTrue
}

// ReadyCondition returns the node's Ready condition, or the zero condition.
func ReadyCondition(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

var releaseCandidate = regexp.MustCompile(`-rc\d+`)

// RunsKubelet reports whether the node's kubelet is of an RKE2 version. A kubelet does not show
// which release candidate it belongs to.
func RunsKubelet(node *corev1.Node, rke2Version string) bool {
	plain := func(version string) string { return releaseCandidate.ReplaceAllString(version, "") }
	return plain(node.Status.NodeInfo.KubeletVersion) == plain(rke2Version)
}

// IsWorker reports whether a node is no member of etcd.
func IsWorker(node *corev1.Node) bool {
	return node.Labels[EtcdLabel] != "true" && node.Labels[ControlPlaneLabel] != "true" && !IsWitness(node)
}
