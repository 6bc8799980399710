package kubevirt

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

// memoryOverhead is about what KubeVirt adds to the guest's memory for a small VM.
var memoryOverhead = resource.MustParse("280Mi")

// launchers returns the instance's pods that are still able to run it.
func (c *controller) launchers(i *instance) []*corev1.Pod {
	return c.pods.Select(func(pod *corev1.Pod) bool { return pod.Labels[createdByLabel] == string(i.UID) && c.survives(pod) })
}

func (c *controller) survives(pod *corev1.Pod) bool {
	return c.justPlaced(pod) || standin.PodSurvives(pod, c.nodes.Get("", pod.Spec.NodeName))
}

// justPlaced reports a launcher pod that has a node, but no note yet of that node's boot.
func (c *controller) justPlaced(pod *corev1.Pod) bool {
	_, noted := pod.Annotations[standin.BootIDAnnotation]
	return !noted && isLauncher(pod) && standin.PodAlive(pod) && c.nodes.Get("", pod.Spec.NodeName) != nil
}

func (c *controller) noteBoot(ctx context.Context, pod *corev1.Pod) error {
	node := c.nodes.Get("", pod.Spec.NodeName)
	if node == nil {
		return nil
	}
	_, err := c.pods.Update(ctx, pod, func(pod *corev1.Pod) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, standin.BootIDAnnotation, node.Status.NodeInfo.BootID)
	})
	return err
}

// notScheduled returns the scheduler's refusal of a pod, or nil if there is none so far.
func notScheduled(pod *corev1.Pod) *corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return &condition
		}
	}
	return nil
}

// render returns the pod for an instance, for the scheduler to place.
func render(i *instance, image string) *corev1.Pod {
	meta := standin.Named(i.Namespace, standin.RandomName(launcherComponent+"-"+i.Name+"-"))
	meta.Labels = labels.Merge(i.Labels, labels.Set{componentLabel: launcherComponent, createdByLabel: string(i.UID)})
	meta.OwnerReferences = instanceKind.Owner(i)
	pod := standin.Pod(meta, "compute", image)
	pod.Spec.NodeSelector = labels.Merge(labels.Set{"kubevirt.io/schedulable": "true", corev1.LabelArchStable: "amd64"}, i.Spec.NodeSelector)
	pod.Spec.Affinity, pod.Spec.Tolerations = i.Spec.Affinity.DeepCopy(), i.Spec.Tolerations
	resources := i.Spec.Domain.Resources.DeepCopy()
	for _, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
		if memory, set := list[corev1.ResourceMemory]; set {
			memory.Add(memoryOverhead)
			list[corev1.ResourceMemory] = memory
		}
	}
	for _, device := range slices.Concat(i.Spec.Domain.Devices.HostDevices, i.Spec.Domain.Devices.GPUs) {
		// The API server copies the limit to the request.
		if resources.Limits == nil {
			resources.Limits = corev1.ResourceList{}
		}
		count := resources.Limits[device.DeviceName]
		resources.Limits[device.DeviceName] = *resource.NewQuantity(count.Value()+1, resource.DecimalSI)
	}
	pod.Spec.Containers[0].Resources = *resources
	for _, volume := range i.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: volume.PersistentVolumeClaim}})
		}
	}
	return pod
}

// renderTarget returns a migration's pod. It is made afresh from the instance, and only its
// anti-affinity to the instance's other pods keeps it off the source node.
func renderTarget(i *instance, m *migration, image string) *corev1.Pod {
	pod := render(i, image)
	pod.Labels[migrationLabel] = string(m.UID)
	pod.Spec.NodeSelector = labels.Merge(m.Spec.AddedNodeSelector, pod.Spec.NodeSelector)
	pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	apart := cmp.Or(pod.Spec.Affinity.PodAntiAffinity, &corev1.PodAntiAffinity{})
	apart.RequiredDuringSchedulingIgnoredDuringExecution = append(apart.RequiredDuringSchedulingIgnoredDuringExecution, corev1.PodAffinityTerm{
		TopologyKey:   corev1.LabelHostname,
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{createdByLabel: string(i.UID)}},
	})
	pod.Spec.Affinity.PodAntiAffinity = apart
	return pod
}

// launch creates the pod of a new instance.
func (c *controller) launch(ctx context.Context, i *instance, image string) (*corev1.Pod, error) {
	pod := render(i, image)
	if c.behaviour.Seeding {
		standin.Bind(pod, c.nodes.Get("", c.description(i).Node))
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
	case i == nil || i.UID != owner.UID || i.ended() || pod.Spec.NodeName != "" && !c.survives(pod):
		return true
	case i.Status.Phase != running || i.Status.NodeName == pod.Spec.NodeName:
		return false
	}
	return len(c.migrations.Select(func(m *migration) bool { return string(m.UID) == pod.Labels[migrationLabel] && !m.ended() })) == 0
}
