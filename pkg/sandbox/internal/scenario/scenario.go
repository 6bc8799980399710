// Package scenario describes a sandbox: the cluster it starts with, the release
// it is offered, and how its neighbours misbehave.
package scenario

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// Scenario is the content of a scenario file. Every key is optional; after
// Complete, every default is filled in.
type Scenario struct {
	// Description says what happens, and its first line sums that up.
	Description string `json:"description,omitempty"`
	// From is the Harvester version that the cluster runs.
	From string `json:"from,omitempty"`
	// Release is the harvester-release.yaml of the ISO.
	Release Release `json:"release,omitzero"`
	Nodes   []Node  `json:"nodes,omitempty"`
	// Plan is a JSON object that is merged into the spec that `run` creates.
	Plan json.RawMessage `json:"plan,omitempty"`
	// PlanAnnotations go on that plan.
	PlanAnnotations map[string]string `json:"planAnnotations,omitempty"`
	// VMs defaults to one migratable VM on each VM host; an empty list means none.
	VMs []VM `json:"vms"`
	// Volumes are those besides the VMs' own disks.
	Volumes []Volume `json:"volumes,omitempty"`
	Manager Manager  `json:"manager,omitzero"`
	ISO     ISO      `json:"iso,omitzero"`
	// Hosts describes the nodes' machines, by node name or EveryHost.
	Hosts map[string]Host `json:"hosts,omitempty"`
	// Settings gives Harvester's Settings a value, by name.
	Settings map[string]string `json:"settings,omitempty"`
	// Addons switches add-ons on or off, by name. Only the descheduler is on by default.
	Addons map[string]bool `json:"addons,omitempty"`

	Rancher  Rancher  `json:"rancher,omitzero"`
	Fleet    Fleet    `json:"fleet,omitzero"`
	SUC      SUC      `json:"suc,omitzero"`
	Longhorn Longhorn `json:"longhorn,omitzero"`
	KubeVirt KubeVirt `json:"kubevirt,omitzero"`

	Incidents []Incident `json:"incidents,omitempty"`
}

// Role is what a node was installed as.
type Role string

// The roles of a node.
const (
	Management Role = "management"
	Worker     Role = "worker"
	Witness    Role = "witness"
)

// Node is one host of the cluster.
type Node struct {
	Name string `json:"name,omitempty"`
	Role Role   `json:"role,omitempty"`
	// Labels override those that follow from the role.
	Labels map[string]string `json:"labels,omitempty"`
}

// VM is a virtual machine with one disk, the claim <name>-disk.
type VM struct {
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Node is where it runs at first.
	Node string `json:"node,omitempty"`
	// Memory is its request and its limit, 1Gi by default. Its pod takes a little more.
	Memory string `json:"memory,omitempty"`
	// Cores is the number in its one socket, 1 by default.
	Cores int `json:"cores,omitempty"`
	// Replicas of its disk: by default 3, or the number of storage nodes if that is less.
	Replicas int `json:"replicas,omitempty"`
	// ReplicaNodes get the first of those replicas. The rest go to the emptiest nodes.
	ReplicaNodes []string `json:"replicaNodes,omitempty"`
	// Pinned gives it a node selector on the hostname of its node.
	Pinned       bool              `json:"pinned,omitempty"`
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// HostDevice passes a PCI device of its node through.
	HostDevice bool `json:"hostDevice,omitempty"`
	// AntiAffinity names a group of VMs of which no two may share a node.
	AntiAffinity string `json:"antiAffinity,omitempty"`
	Paused       bool   `json:"paused,omitempty"`
	Stopped      bool   `json:"stopped,omitempty"`
	// EvictionStrategy defaults to LiveMigrateIfPossible.
	EvictionStrategy string `json:"evictionStrategy,omitempty"`
	// RunStrategy defaults to RerunOnFailure.
	RunStrategy string `json:"runStrategy,omitempty"`
	// FailedMigrations is how many of its migrations fail before one succeeds; negative means all.
	FailedMigrations int `json:"failedMigrations,omitempty"`
}

// Claim returns the name of the claim of the VM's disk.
func (vm VM) Claim() string {
	return vm.Name + "-disk"
}

// Volume returns the name of the Longhorn volume behind that claim.
func (vm VM) Volume() string {
	return "pvc-" + vm.Namespace + "-" + vm.Name
}

// Volume is a Longhorn volume that no VM uses. Its claim, in the default namespace, has its name.
type Volume struct {
	Name string `json:"name,omitempty"`
	// Replicas may exceed the number of storage nodes, which leaves the volume degraded for good.
	Replicas int `json:"replicas,omitempty"`
	// ReplicaNodes get the first of those replicas.
	ReplicaNodes []string `json:"replicaNodes,omitempty"`
	// Attached gives it a pod, which a Deployment moves when its node is drained.
	Attached bool `json:"attached,omitempty"`
}

// Manager says how the upgrade manager is deployed.
type Manager struct {
	// Embedded runs it inside a stand-in for Harvester, and installs no chart.
	Embedded bool `json:"embedded,omitempty"`
	Replicas int  `json:"replicas,omitempty"`
	// CAPIWindow is how long the cluster upgrade wants Cluster API settled.
	CAPIWindow metav1.Duration `json:"capiWindow,omitzero"`
	LogLevel   string          `json:"logLevel,omitempty"`
	// NoHealing switches off the repairs that delete or roll back.
	NoHealing bool `json:"noHealing,omitempty"`
}

// Parse reads the content of a scenario file. Unknown and repeated keys are errors. A positive
// nodeCount lays out that many nodes, and must agree with the file if that lists any.
func Parse(content []byte, nodeCount int) (*Scenario, error) {
	s := &Scenario{}
	if err := yaml.UnmarshalStrict(content, s); err != nil {
		return nil, fmt.Errorf("invalid scenario: %w", err)
	}
	switch {
	case nodeCount < 0 || nodeCount > maxNodes:
		return nil, fmt.Errorf("a sandbox cannot have %d nodes; it takes 1 to %d", nodeCount, maxNodes)
	case nodeCount > 0 && s.Nodes == nil:
		s.Nodes = Layout(nodeCount)
	case nodeCount > 0 && nodeCount != len(s.Nodes):
		return nil, fmt.Errorf("%d nodes were asked for, but the scenario lists %d", nodeCount, len(s.Nodes))
	}
	if err := s.Complete(); err != nil {
		return nil, err
	}
	return s, nil
}

// Complete fills in the defaults and reports everything that is wrong. It is safe to repeat.
func (s *Scenario) Complete() error {
	s.setDefaults()
	if err := s.validate().ToAggregate(); err != nil {
		return fmt.Errorf("invalid scenario: %w", err)
	}
	return nil
}

// Source returns the release that the cluster runs at first.
func (s *Scenario) Source() Release {
	return ReleaseOf(s.From)
}

// StorageNodes returns the names of the nodes that hold replicas and run VMs: all but a witness.
func (s *Scenario) StorageNodes() []string {
	var names []string
	for _, node := range s.Nodes {
		if node.Role != Witness {
			names = append(names, node.Name)
		}
	}
	return names
}

// HasNode reports whether the cluster has a node of that name.
func (s *Scenario) HasNode(name string) bool {
	return slices.ContainsFunc(s.Nodes, func(node Node) bool { return node.Name == name })
}
