package kubevirt

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

func (c *controller) syncInstance(ctx context.Context, i *instance, image string) error {
	switch i.Status.Phase {
	case succeeded, failed:
		return nil
	case running:
		if c.launcherOn(i, i.Status.NodeName) == nil {
			return c.end(ctx, i, failed)
		}
		return nil
	}
	pod, err := c.launch(ctx, i, c.description(i).Node, image)
	if err != nil {
		return err
	}
	_, err = c.instances.Update(ctx, i, func(i *instance) {
		if pod == nil {
			i.Status.Phase = scheduling
			i.Status.Conditions.Set("PodScheduled", false, "Unschedulable", "no node can take the VM")
			return
		}
		i.Status.Phase, i.Status.Conditions = running, nil
		i.Status.Conditions.Set("Ready", true, "", "")
		// True says nothing about whether another node would take the VM.
		i.Status.Conditions.Set("LiveMigratable", true, "", "")
		if devices := i.Spec.Domain.Devices; len(devices.HostDevices)+len(devices.GPUs) > 0 {
			i.Status.Conditions.Set("LiveMigratable", false, "HostDeviceNotLiveMigratable", "VMI uses a PCI host device")
		}
		i.moveTo(pod)
	})
	return err
}

func (i *instance) moveTo(launcher *corev1.Pod) {
	metav1.SetMetaDataLabel(&i.ObjectMeta, nodeNameLabel, launcher.Spec.NodeName)
	i.Status.NodeName, i.Status.EvacuationNodeName = launcher.Spec.NodeName, ""
	i.Status.LauncherContainerImageVersion = launcher.Spec.Containers[0].Image
}

func (c *controller) end(ctx context.Context, i *instance, phase string) error {
	_, err := c.instances.Update(ctx, i, func(i *instance) {
		i.Status.Phase = phase
		i.Status.Conditions.Set("Ready", false, "GuestNotRunning", "")
	})
	return err
}

// launchers returns the instance's pods that are still able to run it.
func (c *controller) launchers(i *instance) []*corev1.Pod {
	return c.pods.Select(func(pod *corev1.Pod) bool {
		return pod.Labels[createdByLabel] == string(i.UID) && standin.PodSurvives(pod, c.nodes.Get("", pod.Spec.NodeName))
	})
}

func (c *controller) launcherOn(i *instance, node string) *corev1.Pod {
	for _, pod := range c.launchers(i) {
		if pod.Spec.NodeName == node {
			return pod
		}
	}
	return nil
}

// launch returns a pod for the instance on another node than its present one, or nil if no node will do.
func (c *controller) launch(ctx context.Context, i *instance, preferred, image string) (*corev1.Pod, error) {
	for _, pod := range c.launchers(i) {
		if pod.Spec.NodeName != i.Status.NodeName {
			return pod, nil
		}
	}
	node := c.chooseNode(i, preferred)
	if node == nil {
		return nil, nil
	}
	meta := standin.Named(i.Namespace, standin.RandomName(launcherComponent+"-"+i.Name+"-"))
	meta.Labels = labels.Merge(i.Labels, labels.Set{componentLabel: launcherComponent, createdByLabel: string(i.UID), nodeNameLabel: node.Name})
	meta.OwnerReferences = instanceKind.Owner(i)
	pod := standin.BoundPod(meta, node, "compute", image)
	pod.Spec.Containers[0].Resources.Requests = i.Spec.Domain.Resources.Requests
	for _, volume := range i.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: volume.PersistentVolumeClaim}})
		}
	}
	return c.pods.Create(ctx, pod)
}

// isLeftover reports a launcher pod that neither runs its instance nor is about to.
func (c *controller) isLeftover(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	if !isLauncher(pod) || owner == nil {
		return false
	}
	i := c.instances.Get(pod.Namespace, owner.Name)
	switch {
	case i == nil || i.UID != owner.UID || i.ended() || !standin.PodSurvives(pod, c.nodes.Get("", pod.Spec.NodeName)):
		return true
	case i.Status.Phase != running || i.Status.NodeName == pod.Spec.NodeName:
		return false
	}
	return !c.migrating(i)
}

// chooseNode returns the preferred node if it fits, or else the one with the fewest VMs.
func (c *controller) chooseNode(i *instance, preferred string) *corev1.Node {
	residents := map[string][]*corev1.Pod{}
	for _, pod := range c.pods.Select(func(pod *corev1.Pod) bool { return isLauncher(pod) && standin.PodAlive(pod) }) {
		residents[pod.Spec.NodeName] = append(residents[pod.Spec.NodeName], pod)
	}
	candidates := c.nodes.Select(func(node *corev1.Node) bool {
		return node.Name != i.Status.NodeName && admits(node, i) && hasRoom(node, residents[node.Name], i) && !repelled(i, residents[node.Name])
	})
	if len(candidates) == 0 {
		return nil
	}
	if at := slices.IndexFunc(candidates, func(node *corev1.Node) bool { return node.Name == preferred }); at >= 0 {
		return candidates[at]
	}
	return slices.MinFunc(candidates, func(a, b *corev1.Node) int { return cmp.Compare(len(residents[a.Name]), len(residents[b.Name])) })
}

func admits(node *corev1.Node, i *instance) bool {
	_, tainted := schedulinghelpers.FindMatchingUntoleratedTaint(node.Spec.Taints, i.Spec.Tolerations, func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule
	})
	// A malformed term matches no node, as in the scheduler.
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{NodeSelector: i.Spec.NodeSelector, Affinity: i.Spec.Affinity}}).Match(node)
	return matches && !tainted && standin.NodeReady(node) && !node.Spec.Unschedulable && node.Labels["kubevirt.io/schedulable"] == "true"
}

func hasRoom(node *corev1.Node, residents []*corev1.Pod, i *instance) bool {
	for _, device := range slices.Concat(i.Spec.Domain.Devices.HostDevices, i.Spec.Domain.Devices.GPUs) {
		if _, offered := node.Status.Allocatable[device.DeviceName]; !offered {
			return false
		}
	}
	free := node.Status.Allocatable.Memory().Value()
	for _, pod := range residents {
		free -= pod.Spec.Containers[0].Resources.Requests.Memory().Value()
	}
	return free >= i.Spec.Domain.Resources.Requests.Memory().Value()
}

// repelled applies the instance's required anti-affinity, with each node as a topology of its own.
func repelled(i *instance, residents []*corev1.Pod) bool {
	if i.Spec.Affinity == nil || i.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	return slices.ContainsFunc(i.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err != nil || slices.ContainsFunc(residents, func(pod *corev1.Pod) bool {
			return pod.Namespace == i.Namespace && selector.Matches(labels.Set(pod.Labels))
		})
	})
}
