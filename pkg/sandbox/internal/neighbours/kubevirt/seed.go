package kubevirt

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const antiAffinityLabel = "example.com/anti-affinity-group"

// HostDevice returns the resource that a node offers for the VMs that use a device of it.
func HostDevice(node string) corev1.ResourceName {
	return corev1.ResourceName("example.com/" + node)
}

// Seed creates the scenario's VMs.
func Seed(ctx context.Context, cluster *standin.Cluster, s *scenario.Scenario) error {
	vms := standin.Client[virtualMachine](cluster, vmKind)
	return standin.Each(s.VMs, func(described scenario.VM) error {
		vm, err := vms.Create(ctx, newVM(described))
		if err != nil || described.Stopped || described.RunStrategy != manual {
			return err
		}
		return request(ctx, vms, vm, stateChange{Action: start})
	})
}

// SeedPauses pauses the VMs that the scenario wants paused. They must be running.
func SeedPauses(ctx context.Context, cluster *standin.Cluster, s *scenario.Scenario) error {
	instances := standin.Client[instance](cluster, instanceKind)
	return standin.Each(s.VMs, func(vm scenario.VM) error {
		if !vm.Paused {
			return nil
		}
		i, err := instances.Fetch(ctx, vm.Namespace, vm.Name)
		if err != nil {
			return err
		}
		_, err = instances.Update(ctx, i, (*instance).pause)
		return err
	})
}

func newVM(described scenario.VM) *virtualMachine {
	vm := &virtualMachine{ObjectMeta: standin.Named(described.Namespace, described.Name)}
	vm.Spec.RunStrategy = described.RunStrategy
	storeStrategy(vm)
	if described.Stopped {
		vm.Spec.RunStrategy = halted
	}
	labels := map[string]string{"harvesterhci.io/vmName": described.Name}
	vm.Spec.Template.Metadata.Labels = labels

	spec := &vm.Spec.Template.Spec
	spec.EvictionStrategy, spec.NodeSelector = described.EvictionStrategy, described.NodeSelector
	spec.Domain.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("125m"), corev1.ResourceMemory: resource.MustParse(described.Memory)}
	// Harvester's webhook refuses a VM without limits.
	spec.Domain.Resources.Limits = corev1.ResourceList{
		corev1.ResourceCPU: *resource.NewQuantity(int64(described.Cores), resource.DecimalSI), corev1.ResourceMemory: resource.MustParse(described.Memory),
	}
	spec.Domain.CPU.Cores, spec.Domain.CPU.Threads = described.Cores, 1
	spec.Domain.Devices.Disks = []disk{{Name: "root"}}
	spec.Volumes = []vmVolume{{Name: "root", PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: described.Claim()}}}
	if described.HostDevice {
		spec.Domain.Devices.HostDevices = []device{{Name: "card", DeviceName: HostDevice(described.Node)}}
	}
	if group := described.AntiAffinity; group != "" {
		labels[antiAffinityLabel] = group
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
				TopologyKey:   corev1.LabelHostname,
				LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{antiAffinityLabel: group}},
			}},
		}}
	}
	return vm
}
