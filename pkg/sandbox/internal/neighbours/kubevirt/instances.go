package kubevirt

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (c *controller) syncInstance(ctx context.Context, i *instance, image string) error {
	switch i.Status.Phase {
	case succeeded, failed:
		return nil
	case running:
		if !slices.ContainsFunc(c.launchers(i), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == i.Status.NodeName }) {
			return c.end(ctx, i, failed)
		}
		return nil
	}
	var pod *corev1.Pod
	var err error
	if pods := c.pods.Select(func(pod *corev1.Pod) bool { return pod.Labels[createdByLabel] == string(i.UID) && !c.isLeftover(pod) }); len(pods) > 0 {
		pod = pods[0]
	}
	if pod == nil || pod.Spec.NodeName == "" {
		if pod, err = c.place(ctx, i, nil, pod, image); err != nil {
			return err
		}
	}
	_, err = c.instances.Update(ctx, i, func(i *instance) {
		if pod.Spec.NodeName == "" {
			i.Status.Phase = scheduling
			i.Status.Conditions.Set("PodScheduled", false, "Unschedulable", pod.Status.Conditions[0].Message)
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
