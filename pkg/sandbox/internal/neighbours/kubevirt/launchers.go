package kubevirt

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

// memoryOverhead is about what KubeVirt adds to the guest's memory for a small VM.
var memoryOverhead = resource.MustParse("280Mi")

// launchers returns the instance's pods that are still able to run it.
func (c *controller) launchers(i *instance) []*corev1.Pod {
	return c.pods.Select(func(pod *corev1.Pod) bool { return pod.Labels[createdByLabel] == string(i.UID) && c.survives(pod) })
}

func (c *controller) survives(pod *corev1.Pod) bool {
	return standin.PodSurvives(pod, c.nodes.Get("", pod.Spec.NodeName))
}

// render returns the pod for an instance, or for its migration. Each is made afresh from the instance.
func render(i *instance, m *migration, image string) *corev1.Pod {
	meta := standin.Named(i.Namespace, standin.RandomName(launcherComponent+"-"+i.Name+"-"))
	meta.Labels = labels.Merge(i.Labels, labels.Set{componentLabel: launcherComponent, createdByLabel: string(i.UID)})
	meta.OwnerReferences = instanceKind.Owner(i)
	pod := standin.BoundPod(meta, &corev1.Node{}, "compute", image)
	pod.Spec.NodeSelector = labels.Merge(labels.Set{"kubevirt.io/schedulable": "true", corev1.LabelArchStable: "amd64"}, i.Spec.NodeSelector)
	pod.Spec.Affinity, pod.Spec.Tolerations = i.Spec.Affinity, i.Spec.Tolerations
	if m != nil {
		pod.Labels[migrationLabel] = string(m.UID)
		pod.Spec.NodeSelector = labels.Merge(m.Spec.AddedNodeSelector, pod.Spec.NodeSelector)
	}
	resources := i.Spec.Domain.Resources.DeepCopy()
	for _, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
		if memory, set := list[corev1.ResourceMemory]; set {
			memory.Add(memoryOverhead)
			list[corev1.ResourceMemory] = memory
		}
	}
	pod.Spec.Containers[0].Resources = *resources
	for _, volume := range i.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: volume.PersistentVolumeClaim}})
		}
	}
	return pod
}

// place plays the scheduler too, because a cluster is seeded before that runs. It returns a pod that
// is bound, or one that says why it is not. A bound pod replaces the one that has been waiting.
func (c *controller) place(ctx context.Context, i *instance, m *migration, waiting *corev1.Pod, image string) (*corev1.Pod, error) {
	pod, preferred := render(i, m, image), ""
	if m == nil {
		preferred = c.description(i).Node
	}
	node, why := c.chooseNode(i, pod, preferred)
	var err error
	if node != nil {
		if waiting != nil {
			if err := c.pods.Delete(ctx, waiting); err != nil {
				return nil, err
			}
		}
		pod.Spec.NodeName, pod.Annotations[standin.BootIDAnnotation] = node.Name, node.Status.NodeInfo.BootID
		return c.pods.Create(ctx, pod)
	}
	if waiting == nil {
		if waiting, err = c.pods.Create(ctx, pod); err != nil {
			return nil, err
		}
	}
	return c.pods.UpdateStatus(ctx, waiting, func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: why}}
	})
}

// isLeftover reports a launcher pod that neither runs its instance nor is about to.
func (c *controller) isLeftover(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	if !isLauncher(pod) || owner == nil {
		return false
	}
	i := c.instances.Get(pod.Namespace, owner.Name)
	switch {
	case i == nil || i.UID != owner.UID || i.ended() || pod.Spec.NodeName != "" && !c.survives(pod):
		return true
	case i.Status.Phase != running || i.Status.NodeName == pod.Spec.NodeName:
		return false
	}
	return len(c.migrations.Select(func(m *migration) bool { return string(m.UID) == pod.Labels[migrationLabel] && !m.ended() })) == 0
}

// chooseNode returns the preferred node if it fits, or else the one with the fewest VMs. If there
// is none it says why, in the words of kube-scheduler.
func (c *controller) chooseNode(i *instance, pod *corev1.Pod, preferred string) (*corev1.Node, string) {
	residents := map[string][]*corev1.Pod{}
	for _, pod := range c.pods.Select(func(pod *corev1.Pod) bool { return isLauncher(pod) && standin.PodAlive(pod) }) {
		residents[pod.Spec.NodeName] = append(residents[pod.Spec.NodeName], pod)
	}
	objections := map[string]int{}
	candidates := c.nodes.Select(func(node *corev1.Node) bool {
		objection := objection(i, pod, node, residents[node.Name])
		objections[objection]++
		return objection == ""
	})
	if len(candidates) == 0 {
		var reasons []string
		for _, objection := range slices.Sorted(maps.Keys(objections)) {
			reasons = append(reasons, fmt.Sprint(objections[objection], " ", objection))
		}
		return nil, fmt.Sprintf("0/%d nodes are available: %s.", len(c.nodes.List()), strings.Join(reasons, ", "))
	}
	if at := slices.IndexFunc(candidates, func(node *corev1.Node) bool { return node.Name == preferred }); at >= 0 {
		return candidates[at], ""
	}
	return slices.MinFunc(candidates, func(a, b *corev1.Node) int { return cmp.Compare(len(residents[a.Name]), len(residents[b.Name])) }), ""
}

func objection(i *instance, pod *corev1.Pod, node *corev1.Node, residents []*corev1.Pod) string {
	_, tainted := schedulinghelpers.FindMatchingUntoleratedTaint(node.Spec.Taints, pod.Spec.Tolerations, func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule
	})
	// A malformed term matches no node, as in the scheduler.
	switch matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); {
	case node.Spec.Unschedulable:
		return "node(s) were unschedulable"
	case tainted || !standin.NodeReady(node):
		return "node(s) had untolerated taint(s)"
	case !matches:
		return "node(s) didn't match Pod's node affinity/selector"
	case node.Name == i.Status.NodeName || repelled(i, residents):
		return "node(s) didn't match pod anti-affinity rules"
	}
	for _, device := range slices.Concat(i.Spec.Domain.Devices.HostDevices, i.Spec.Domain.Devices.GPUs) {
		if _, offered := node.Status.Allocatable[device.DeviceName]; !offered {
			return "Insufficient " + string(device.DeviceName)
		}
	}
	free := node.Status.Allocatable.Memory().Value()
	for _, resident := range append(slices.Clip(residents), pod) {
		free -= resident.Spec.Containers[0].Resources.Requests.Memory().Value()
	}
	if free < 0 {
		return "Insufficient memory"
	}
	return ""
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
