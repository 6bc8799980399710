package preview

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/turns"
)

// Role is what a node does in the cluster.
type Role string

// The roles. Rancher has no plan for a node of an unknown one, which the checks refuse.
const (
	Management Role = "management"
	Witness    Role = "witness"
	Worker     Role = "worker"
	Unknown    Role = "unknown"
)

// Node is one node's turn, with the VMs that run there now, as namespace/name.
type Node struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Turn counts from 1, and is the same for workers that go together. LimitedBy is what keeps one more from joining them.
	Turn      int         `json:"turn"`
	LimitedBy turns.Limit `json:"limitedBy,omitempty"`
	// Paused is set if the node waits for the operator, and Done if an earlier plan has upgraded it.
	Paused bool `json:"paused,omitempty"`
	Done   bool `json:"done,omitempty"`

	Migrates []string `json:"migrates,omitempty"`
	Stops    []VM     `json:"stops,omitempty"`
	// Holds can neither move nor be stopped, as things are.
	Holds []VM `json:"holds,omitempty"`
}

// VM is one that does not migrate.
type VM struct {
	Name string `json:"name"`
	Why  string `json:"why"`
	// StaysOff is set if it is not started again.
	StaysOff bool `json:"staysOff,omitempty"`
}

func (f facts) nodes() []Node {
	byName, running, stuck := map[string]*corev1.Node{}, map[string][]*foreign.VMI{}, map[*foreign.VMI]vms.Verdict{}
	for _, node := range f.Nodes {
		byName[node.Name] = node
	}
	for _, vmi := range f.Running {
		running[vmi.Node()] = append(running[vmi.Node()], vmi)
	}
	for _, verdict := range f.Stuck {
		stuck[verdict.VMI] = verdict
	}
	// A pause map that cannot be read has a check of its own.
	paused, _ := options.PausedNodes(f.Plan)
	mayStop, restarts := f.consent()

	nodes := make([]Node, len(f.Order))
	for i, place := range f.Order {
		node, here := &nodes[i], running[place.Node]
		*node = Node{Name: place.Node, Role: roleOf(byName[place.Node], place.Tier), Done: f.done(byName[place.Node])}
		if node.Done {
			continue
		}
		node.Paused = paused.Has(place.Node)
		slices.SortFunc(here, func(a, b *foreign.VMI) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
		for _, vmi := range here {
			switch verdict, isStuck := stuck[vmi]; {
			case isStuck && mayStop && verdict.Stoppable():
				node.Stops = append(node.Stops, VM{Name: verdict.Name(), Why: verdict.Why(), StaysOff: !restarts})
			case isStuck:
				node.Holds = append(node.Holds, VM{Name: verdict.Name(), Why: verdict.Why()})
			default:
				node.Migrates = append(node.Migrates, kube.Key(vmi))
			}
		}
	}
	return nodes
}

// consent says whether VMs that cannot migrate are stopped, and whether they are started again.
func (f facts) consent() (mayStop, restarts bool) {
	hosts := slices.DeleteFunc(slices.Clone(f.Nodes), func(node *corev1.Node) bool { return !foreign.HostsVMs(node) })
	restore, oneHost := f.Plan.Spec.RestoreVM, len(hosts) == 1
	if f.Resumes != nil {
		restore, oneHost = cmp.Or(restore, f.Resumes.RestoreVM), f.Resumes.HadOneVMHost()
	}
	return oneHost || ptr.Deref(restore, false), ptr.Deref(restore, true)
}

func (f facts) done(node *corev1.Node) bool {
	if f.Resumes == nil {
		return false
	}
	progress, _ := f.Resumes.ProgressOf(node)
	return nodestate.Done(progress)
}

func roleOf(node *corev1.Node, tier rancher.Tier) Role {
	switch {
	case foreign.IsWitness(node):
		return Witness
	case tier == 0:
		return Unknown
	case tier == rancher.Worker:
		return Worker
	}
	return Management
}
