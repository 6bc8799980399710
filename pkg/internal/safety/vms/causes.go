package vms

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

func lasting(reason, remedy, format string, args ...any) Cause {
	return Cause{Reason: reason, Message: fmt.Sprintf(format, args...), Remedy: remedy, Lasting: true}
}

func passing(reason, remedy, format string, args ...any) Cause {
	return Cause{Reason: reason, Message: fmt.Sprintf(format, args...), Remedy: remedy}
}

// ownCauses are those that hold whatever the other nodes are like.
func (c Cluster) ownCauses(vmi *foreign.VMI, vm *foreign.VM) []Cause {
	var causes []Cause
	devices := vmi.Spec.Domain.Devices
	if len(devices.HostDevices) > 0 {
		causes = append(causes, lasting(HostDevice, "detach the host devices and restart the VM",
			"it uses the host device %s", names(devices.HostDevices)))
	}
	if len(devices.GPUs) > 0 {
		causes = append(causes, lasting(GPU, "detach the GPUs and restart the VM", "it uses the GPU %s", names(devices.GPUs)))
	}
	if c.MediaPins {
		media := slices.DeleteFunc(slices.Concat(devices.Disks, vmi.Spec.Volumes), func(part foreign.VMPart) bool {
			return part.CDROM == nil && part.ContainerDisk == nil
		})
		if len(media) > 0 {
			causes = append(causes, lasting(Media, "eject the CD-ROMs and container disks",
				"it has the CD-ROM or container disk %s", names(media)))
		}
	}
	if condition := vmi.Status.Conditions.Get("LiveMigratable"); condition.False() {
		causes = append(causes, lasting(NotMigratable, "change what KubeVirt objects to and restart the VM",
			"KubeVirt cannot migrate it (%s)", strings.Trim(condition.Reason+": "+condition.Message, ": ")))
	}
	if strategy := cmp.Or(vmi.Spec.EvictionStrategy, c.EvictionStrategy); strategy == "None" || strategy == "External" {
		causes = append(causes, lasting(EvictionStrategy, "set its eviction strategy to LiveMigrateIfPossible and restart the VM",
			"its eviction strategy is %s, so it is not moved off a draining node", strategy))
	}
	// No migration gets past such a selector, not even one by hand.
	if _, leftover := splitSelector(vmi, vm); len(leftover) > 0 {
		causes = append(causes, passing(LeftoverSelector, "restart the VM",
			"its VMI has the node selector %s and its VM does not, which an earlier migration may have left behind", leftover))
	}
	return causes
}

// splitSelector tells the part of a VMI's node selector that its owner asked for from the rest.
func splitSelector(vmi *foreign.VMI, vm *foreign.VM) (own, leftover labels.Set) {
	if vm == nil || len(vmi.Spec.NodeSelector) == 0 {
		return vmi.Spec.NodeSelector, nil
	}
	own, leftover = labels.Set{}, labels.Set{}
	for label, value := range vmi.Spec.NodeSelector {
		if _, asked := vm.Spec.Template.Spec.NodeSelector[label]; asked {
			own[label] = value
		} else {
			leftover[label] = value
		}
	}
	return own, leftover
}

func names(parts []foreign.VMPart) string {
	all := make([]string, len(parts))
	for i, part := range parts {
		all[i] = part.Name
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), ", ")
}

func failedMigration(migration *foreign.Migration) []Cause {
	if migration == nil || migration.Status.Phase != "Failed" {
		return nil
	}
	detail := migration.Status.State.FailureReason
	for _, condition := range migration.Status.Conditions {
		detail = cmp.Or(detail, condition.Message)
	}
	message := strings.TrimSuffix("migration "+migration.Name+" failed: "+detail, ": ")
	// An owner's own try may be long ago, and any that was aimed may have met the one node that differs.
	if strings.Contains(detail, "guest CPU doesn't match specification") && isOurs(migration) && migration.Aim() == "" {
		return []Cause{lasting(GuestCPU, "restart the VM, which brings it up on another node", "%s", message)}
	}
	return []Cause{passing(MigrationFailed, "remove the cause of the failure, and the migration is tried again", "%s", message)}
}
