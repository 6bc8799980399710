package caches

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// A Node's own annotation leads to its Machine. The Machine is not read, because its API version
// changes in mid-upgrade.
func (c *Cluster) indexNodes() error {
	return c.Nodes.index(byMachine, func(node *corev1.Node) string { return node.Annotations[foreign.MachineAnnotation] })
}

// ManagedNodes lists Harvester's nodes by name.
func (c *Cluster) ManagedNodes() []*corev1.Node {
	nodes := slices.DeleteFunc(c.Nodes.List(), func(node *corev1.Node) bool { return !foreign.IsManaged(node) })
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

// NodeOfMachine returns a Machine's Node, or nil.
func (c *Cluster) NodeOfMachine(machine string) *corev1.Node {
	return c.Nodes.lookup(byMachine, machine)
}

// MachinePlanOf returns a Node's machine-plan Secret, or nil.
func (c *Cluster) MachinePlanOf(node *corev1.Node) *MachinePlan {
	secret := c.MachinePlans.lookup(byMachine, node.Annotations[foreign.MachineAnnotation])
	if secret == nil {
		return nil
	}
	// The index lacks what we have just written.
	return c.MachinePlans.Get(secret.Namespace, secret.Name)
}
