package checks

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

var vmChecks = []check{
	{name: "vm-migration", traits: lenient, needs: needs(settings, nodes, virtualMachines, instances, kubeVirt, podLoads), run: checkVMMigration},
	{name: "vm-hotplug", traits: lenient, needs: needs(settings, nodes, virtualMachines, instances), run: checkVMHotplug},
	{name: "vm-capacity", traits: lenient, needs: needs(nodes, virtualMachines, instances, kubeVirt, podLoads), run: checkVMCapacity},
	{name: "vm-quota", traits: advisory, needs: needs(nodes, virtualMachines, instances, kubeVirt, podLoads, quotas), run: checkVMQuotas},
}

type vmParts struct {
	vms       []*foreign.VM
	instances []*foreign.VMI
	kubeVirt  *foreign.KubeVirt
	loads     []*foreign.PodLoad
	quotas    []*corev1.ResourceQuota
	// stuck returns the VMs that cannot be migrated. Several checks ask, and it is costly to work out.
	stuck func() []vms.Verdict
	// placed is what placement has worked out.
	placed *vms.Placement
}

const allowStopping = "set spec.restoreVM to true (--restore-vm), to have it stopped for its node's turn and started again"

func (s *snapshot) vmCluster() vms.Cluster {
	cluster := vms.Cluster{Nodes: s.nodes, VMs: s.vms, VMIs: s.instances, Pods: s.loads}
	if s.kubeVirt != nil {
		cluster.EvictionStrategy = s.kubeVirt.Spec.Configuration.EvictionStrategy
	}
	return cluster
}

func (s *snapshot) placement() *vms.Placement {
	if s.placed == nil {
		s.placed = s.vmCluster().Placement()
	}
	return s.placed
}

func (s *snapshot) findStuckVMs() []vms.Verdict { return s.placement().Stuck() }

func (s *snapshot) runningInstances() []*foreign.VMI {
	return slices.DeleteFunc(slices.Clone(s.instances), func(vmi *foreign.VMI) bool { return vmi.Finished() || vmi.Node() == "" })
}

func checkVMMigration(s *snapshot) (found Findings) {
	restore := s.restoresVMs()
	// A host that was removed in mid-upgrade is no consent to stop everything.
	if len(s.hosts()) < 2 && (!s.resuming() || s.Record.HadOneVMHost()) {
		return checkOnlyHost(s)
	}

	stuck := map[*foreign.VMI]bool{}
	for _, verdict := range s.stuck() {
		stuck[verdict.VMI] = verdict.Lasting()
		found = append(found, stuckVM(verdict, restore))
	}
	for _, vmi := range s.runningInstances() {
		if !stuck[vmi] {
			found = append(found, s.guestCPUFindings(vmi, restore)...)
		}
		hasCDROM := slices.ContainsFunc(vmi.Spec.Domain.Devices.Disks, func(disk foreign.VMPart) bool { return disk.CDROM != nil })
		if hasCDROM && !restore && !stuck[vmi] {
			found = append(found, warning(foreign.VMs.Ref(vmi.Namespace, vmi.Name), "eject the CD-ROM",
				"the VM has a CD-ROM, and may hold up its node in an upgrade to a release before v1.8").overriddenBy(allowStopping))
		}
	}
	return found
}

// checkOnlyHost is for a cluster whose VMs must all be stopped.
func checkOnlyHost(s *snapshot) (found Findings) {
	for _, verdict := range s.stuck() {
		if verdict.Lasting() && !verdict.Stoppable() {
			found = append(found, stuckVM(verdict, true))
		}
	}
	const news = "only one node runs VMs, so all %d running VMs will be stopped and %s"
	switch running := len(s.runningInstances()); {
	case running == 0 || s.restoresVMs():
	case s.Plan.Spec.RestoreVM == nil:
		found = append(found, warning(foreign.VMs.Ref("", ""), "none is needed if they may be down for that long", news, running, "started again"))
	default:
		found = append(found, warning(foreign.VMs.Ref("", ""), "remove spec.restoreVM or set it to true, to have them started again", news, running, "will stay so"))
	}
	return found
}

// guestCPUFindings is about the QEMU of v1.9.0, which shows a guest with several cores or threads in
// a socket an x86 CPU feature that the QEMU of v1.8 did not. So libvirt refuses to take such a guest over.
func (s *snapshot) guestCPUFindings(vmi *foreign.VMI, restore bool) Findings {
	cpu := vmi.Spec.Domain.CPU
	if cpu.Cores <= 1 && cpu.Threads <= 1 || vmi.Spec.Architecture == "arm64" {
		return nil
	}
	source, released := release.ParseVersion(s.serverVersion())
	if !released || source.Major() != 1 || source.Minor() != 8 {
		return nil
	}
	target, named := release.ParseVersion(s.target())
	if named && (target.Major() != 1 || target.Minor() != 9 || target.Patch() != 0) {
		return nil
	}
	const why = "has several cores or threads in a socket, so its migration from v1.8 to v1.9.0 fails with a guest CPU mismatch"
	object := foreign.VMs.Ref(vmi.Namespace, vmi.Name)
	if restore {
		return Findings{warning(object, "none is needed if the VM may be down for that long",
			"VM %s %s; if it does, the VM is stopped for its node's turn and started again", kube.Key(vmi), why)}
	}
	finding := blocker(object, "stop the VM until the upgrade has ended", "VM %s %s", kube.Key(vmi), why).overriddenBy(allowStopping)
	if !named {
		finding.Severity, finding.Remedy = Warning, "if the ISO is of v1.9.0, "+finding.Remedy
	}
	return Findings{finding}
}

func stuckVM(verdict vms.Verdict, restore bool) Finding {
	described := verdict.Blocker()
	// A leftover selector is no cause to stop a VM, but it holds the node just as surely.
	pinned := slices.ContainsFunc(verdict.Causes, func(c vms.Cause) bool { return c.Reason == vms.LeftoverSelector })
	if restore && verdict.Stoppable() {
		return warning(described.Object, "none is needed if the VM may be down for that long",
			"the VM will be stopped for the upgrade of node %q and started again: %s", described.Node, verdict.Why())
	}
	if !verdict.Lasting() && (restore || !pinned) {
		return warning(described.Object, described.Remedy, "the VM cannot migrate now, and would hold up node %q: %s", described.Node, verdict.Why())
	}
	finding := blocker(described.Object, described.Remedy,
		"there are non-live migratable VMs that need to be shut off before initiating the upgrade: %s (%s)", verdict.Name(), described.Message)
	if verdict.Stoppable() {
		finding.Remedy, finding.Override = "stop the VM, or "+verdict.Causes[0].Remedy, allowStopping
	}
	return finding
}

func checkVMHotplug(s *snapshot) (found Findings) {
	if len(s.hosts()) < 2 || s.restoresVMs() {
		return nil
	}
	running := map[string]*foreign.VMI{}
	for _, vmi := range s.runningInstances() {
		running[kube.Key(vmi)] = vmi
	}
	const override = "set spec.restoreVM to true (--restore-vm)"
	for _, vm := range s.vms {
		object := foreign.VMs.Ref(vm.Namespace, vm.Name)
		if len(vm.Status.VolumeRequests) > 0 {
			found = append(found, blocker(object, "wait for the hot-plug to finish, or restart the VM",
				"VM %s has pending volume requests", kube.Key(vm)).overriddenBy(override))
		}
		vmi := running[kube.Key(vm)]
		if vmi == nil {
			continue
		}
		for _, volume := range vmi.Spec.Volumes {
			if volume.Hotplugged() && !slices.ContainsFunc(vm.Spec.Template.Spec.Volumes, func(v foreign.VMPart) bool { return v.Name == volume.Name }) {
				found = append(found, blocker(object, "add the volume to the VM, or unplug it",
					"VM %s runs with the hot-plugged volume %q, which its spec lacks", kube.Key(vm), volume.Name).overriddenBy(override))
			}
		}
	}
	return found
}
