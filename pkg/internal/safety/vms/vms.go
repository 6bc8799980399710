// Package vms says where VMs can go, which cannot leave their node, and why. It tells lasting causes,
// which lie in a VM's own spec or volumes, from passing ones, which never justify a stop (safety rule 5).
package vms

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// Lasting causes.
const (
	OnlyHost         = "OnlyHost"
	NodeSelector     = "NodeSelector"
	HostDevice       = "HostDevice"
	GPU              = "GPU"
	Media            = "Media"
	NotMigratable    = "NotMigratable"
	EvictionStrategy = "EvictionStrategy"
	NodeAffinity     = "NodeAffinity"
	NodeFeature      = "NodeFeature"
	PodAntiAffinity  = "PodAntiAffinity"
	GuestCPU         = "GuestCPU"
)

// Passing causes.
const (
	LeftoverSelector  = "LeftoverSelector"
	NoTarget          = "NoTarget"
	MigrationFailed   = "MigrationFailed"
	MalformedAffinity = "MalformedAffinity"
)

// Cause is one reason why a VM cannot move.
type Cause struct {
	Reason, Message, Remedy string
	Lasting                 bool
}

// Verdict is a running VM and what keeps it on its node. Without causes it can move.
type Verdict struct {
	VMI *foreign.VMI
	// VM is nil for a VMI that was made directly, and for some that can move.
	VM     *foreign.VM
	Guest  *Guest
	Causes []Cause
	// Migration is the newest try at moving the VMI off its node, if any.
	Migration *foreign.Migration
}

// Name is the VM's namespace/name.
func (v Verdict) Name() string { return kube.Key(v.VMI) }

// Lasting reports whether waiting cannot help.
func (v Verdict) Lasting() bool {
	return slices.ContainsFunc(v.Causes, func(c Cause) bool { return c.Lasting })
}

// Stoppable reports whether the VM may be stopped, given consent. Nothing could start a bare VMI
// again, and a paused guest cannot shut down.
func (v Verdict) Stoppable() bool {
	return v.Lasting() && v.VM != nil && !v.VMI.Status.Conditions.Get("Paused").True()
}

// Migrating reports whether the VM has an unfinished migration, beside which KubeVirt refuses a second.
func (v Verdict) Migrating() bool { return v.Migration != nil && !v.Migration.Finished() }

// WorthTrying reports whether to ask KubeVirt for a migration. On a passing cause the scheduler has
// the last word, and media are a rule of Harvester's that KubeVirt does not share.
func (v Verdict) WorthTrying() bool {
	return v.VMI.Status.Phase == "Running" && !slices.ContainsFunc(v.Causes, func(c Cause) bool { return c.Lasting && c.Reason != Media })
}

// Why joins the causes.
func (v Verdict) Why() string { return v.join(func(c Cause) string { return c.Message }) }

func (v Verdict) join(part func(Cause) string) string {
	var parts []string
	for _, cause := range v.Causes {
		parts = append(parts, part(cause))
	}
	return strings.Join(slices.Compact(parts), "; ")
}

// Blocker describes a VM that cannot move, for one who has not consented to stopping it.
func (v Verdict) Blocker() v1beta1.Blocker {
	blocker := v1beta1.Blocker{
		Reason:  reasons.VMCannotMove,
		Object:  foreign.VMs.Ref(v.VMI.Namespace, v.VMI.Name),
		Node:    v.VMI.Node(),
		Message: v.Why(),
		Remedy:  v.join(func(c Cause) string { return c.Remedy }),
	}
	switch {
	case v.Stoppable():
		blocker.Reason = reasons.VMNotMigratable
		blocker.Remedy += "; or stop the VM; or set spec.restoreVM, to have it stopped for its node's turn and started again: kubectl upgradeplan set --restore-vm"
	case v.Lasting() && v.VM != nil:
		blocker.Reason = reasons.VMPaused
		blocker.Message += "; and it is paused, so stopping it would lose what it holds in memory"
		blocker.Remedy = "unpause the VM, or stop it yourself"
	case v.Lasting():
		blocker.Reason, blocker.Object.Kind = reasons.VMNotMigratable, foreign.VMIs.Kind
		blocker.Remedy = "delete the VMI yourself: it has no VirtualMachine, so the upgrade could not start it again"
	default:
		blocker.Remedy += "; or stop the VM yourself"
	}
	return blocker
}

// Cluster is a view of the nodes and of KubeVirt.
type Cluster struct {
	Nodes      []*corev1.Node
	VMs        []*foreign.VM
	VMIs       []*foreign.VMI
	Migrations []*foreign.Migration
	// Pods are the launcher pods and all others that take room.
	Pods   []*foreign.PodLoad
	Limits foreign.MigrationLimits
	// EvictionStrategy is KubeVirt's default, for a VMI that has none.
	EvictionStrategy string
	// MediaPins counts a CD-ROM or a container disk as a lasting cause, as Harvester does before v1.8.
	MediaPins bool
}

// Stuck lists, by name, the running VMs that cannot leave their nodes.
func (p *Placement) Stuck() []Verdict {
	all := p.verdicts(func(node string) bool { return node != "" })
	return slices.DeleteFunc(all, func(v Verdict) bool { return len(v.Causes) == 0 })
}

// On lists, by name, every VM that runs on a node, whether it can move or not.
func (p *Placement) On(node string) []Verdict {
	return p.verdicts(func(other string) bool { return other == node })
}

func (p *Placement) verdicts(wanted func(node string) bool) []Verdict {
	c := p.cluster
	migrations := map[string][]*foreign.Migration{}
	for _, migration := range c.Migrations {
		name := migration.Namespace + "/" + migration.VMIName()
		migrations[name] = append(migrations[name], migration)
	}
	peers := newPeers(c)

	var verdicts []Verdict
	for _, vmi := range c.VMIs {
		if vmi.Finished() || !wanted(vmi.Node()) {
			continue
		}
		verdict := Verdict{VMI: vmi, VM: p.machines[kube.Key(vmi)], Guest: p.guestOf(vmi), Migration: newestMigration(vmi, migrations[kube.Key(vmi)])}
		verdict.Causes = slices.Concat(c.ownCauses(vmi, verdict.VM), p.causes(verdict.Guest, vmi, peers), failedMigration(verdict.Migration))
		if verdict.Lasting() {
			// Beside a lasting cause, a passing one is only noise.
			verdict.Causes = slices.DeleteFunc(verdict.Causes, func(c Cause) bool { return !c.Lasting })
		}
		verdicts = append(verdicts, verdict)
	}
	slices.SortFunc(verdicts, func(a, b Verdict) int {
		return cmp.Or(cmp.Compare(a.VMI.Namespace, b.VMI.Namespace), cmp.Compare(a.VMI.Name, b.VMI.Name))
	})
	return verdicts
}

// newestMigration leaves out the migrations of an earlier run of the VM, and those that brought it here.
func newestMigration(vmi *foreign.VMI, migrations []*foreign.Migration) *foreign.Migration {
	var newest *foreign.Migration
	for _, migration := range migrations {
		source := migration.Status.State.SourceNode
		if migration.CreationTimestamp.Before(&vmi.CreationTimestamp) || source != "" && source != vmi.Node() && migration.Status.Phase == "Failed" {
			continue
		}
		// Timestamps are in whole seconds, and of two in the same second the unfinished one is the later.
		if newest == nil || newest.CreationTimestamp.Before(&migration.CreationTimestamp) ||
			newest.CreationTimestamp.Equal(&migration.CreationTimestamp) && newest.Finished() {
			newest = migration
		}
	}
	if newest != nil && newest.Status.Phase == "Succeeded" {
		return nil
	}
	return newest
}
