// Package kubevirt stands in for KubeVirt: it starts and stops VMs, migrates them on request
// and off tainted nodes, guards their pods from eviction, and loses them with their pods.
package kubevirt

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const (
	componentLabel = "kubevirt.io"
	createdByLabel = "kubevirt.io/created-by"
	migrationLabel = "kubevirt.io/migrationJobUID"
	nodeNameLabel  = "kubevirt.io/nodeName"
	vmiNameLabel   = "kubevirt.io/vmi-name"

	launcherComponent = "virt-launcher"
)

type controller struct {
	cluster   *standin.Cluster
	loop      *standin.Loop
	behaviour scenario.KubeVirt
	// described holds the scenario's VMs by namespace and name.
	described map[[2]string]scenario.VM
	// warned holds the migrations whose unschedulable pod has had its event.
	warned sets.Set[types.UID]

	nodes         *standin.Store[corev1.Node]
	pods          *standin.Store[corev1.Pod]
	installations *standin.Store[Installation]
	vms           *standin.Store[virtualMachine]
	instances     *standin.Store[instance]
	migrations    *standin.Store[migration]
}

// Register adds the stand-in's loop to the cluster.
func Register(cluster *standin.Cluster, s *scenario.Scenario) {
	c := &controller{cluster: cluster, behaviour: s.KubeVirt, described: map[[2]string]scenario.VM{}, warned: sets.New[types.UID]()}
	for _, vm := range s.VMs {
		c.described[[2]string{vm.Namespace, vm.Name}] = vm
	}
	c.loop = cluster.NewLoop("KubeVirt", c.sync)
	c.nodes = standin.Watch[corev1.Node](c.loop, standin.Nodes)
	c.pods = standin.WatchSome(c.loop, standin.Pods, isLauncher)
	c.installations = standin.Watch[Installation](c.loop, InstallationKind)
	c.vms = standin.Watch[virtualMachine](c.loop, vmKind)
	c.instances = standin.Watch[instance](c.loop, instanceKind)
	c.migrations = standin.Watch[migration](c.loop, migrationKind)
}

func isLauncher(pod *corev1.Pod) bool {
	return pod.Labels[componentLabel] == launcherComponent
}

func (c *controller) sync(ctx context.Context) error {
	installation := c.installations.Get(standin.HarvesterSystem, InstallationName)
	if installation == nil {
		return nil
	}
	installation, err := c.rollOut(ctx, installation)
	if err != nil {
		return err
	}
	image := "kubevirt/virt-launcher:" + installation.Spec.ImageTag
	// The order of evaluation is the order of the steps.
	return errors.Join(
		standin.Each(c.pods.Select(c.justPlaced), func(pod *corev1.Pod) error { return c.noteBoot(ctx, pod) }),
		standin.Each(c.vms.List(), func(vm *virtualMachine) error { return c.syncVM(ctx, vm) }),
		standin.Each(c.instances.List(), func(i *instance) error { return c.syncInstance(ctx, i, image) }),
		standin.Each(c.migrations.List(), func(m *migration) error { return c.syncMigration(ctx, m, image) }),
		standin.Each(c.instances.List(), func(i *instance) error { return c.requestMigration(ctx, i, installation, image) }),
		standin.Each(c.pods.Select(c.isLeftover), func(pod *corev1.Pod) error { return c.pods.Delete(ctx, pod) }),
	)
}

// rollOut passes through Deploying, in which the observed version is still the old one.
func (c *controller) rollOut(ctx context.Context, installation *Installation) (*Installation, error) {
	return c.installations.UpdateStatus(ctx, installation, func(installation *Installation) {
		status, version := &installation.Status, installation.Spec.ImageTag
		status.ObservedGeneration = installation.Generation
		if status.TargetKubeVirtVersion != version {
			status.TargetKubeVirtVersion, status.Phase = version, "Deploying"
		} else {
			status.ObservedKubeVirtVersion, status.Phase = version, "Deployed"
		}
	})
}

func (c *controller) description(i *instance) scenario.VM {
	return c.described[[2]string{i.Namespace, i.Name}]
}
