package kubevirt

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

func (c *controller) syncInstance(ctx context.Context, i *instance, image string) error {
	switch i.Status.Phase {
	case succeeded, failed:
		return nil
	case scheduled, running:
		if !slices.ContainsFunc(c.launchers(i), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == i.Status.NodeName }) {
			_, err := c.end(ctx, i, failed)
			return err
		}
		if i.Status.Phase == running {
			return nil
		}
	}
	var pod *corev1.Pod
	var err error
	if pods := c.pods.Select(func(pod *corev1.Pod) bool { return pod.Labels[createdByLabel] == string(i.UID) && !c.isLeftover(pod) }); len(pods) > 0 {
		pod = pods[0]
	}
	if pod == nil {
		if pod, err = c.launch(ctx, i, image); err != nil {
			return err
		}
	}
	phase := c.startPhase(pod)
	_, err = c.instances.Update(ctx, i, func(i *instance) {
		if i.Status.Phase = phase; phase == running {
			setReady(&i.Status.Conditions, true, "", "")
		} else {
			setReady(&i.Status.Conditions, false, "GuestNotRunning", "Guest VM is not reported as running")
		}
		if refusal := notScheduled(pod); refusal != nil {
			i.Status.Conditions.Set(podScheduled, false, refusal.Reason, refusal.Message)
			return
		}
		if i.drop(podScheduled); phase == scheduling {
			return
		}
		if i.moveTo(pod); phase == scheduled {
			return
		}
		// True says nothing about whether another node would take the VM.
		i.Status.Conditions.Set("LiveMigratable", true, "", "")
		if devices := i.Spec.Domain.Devices; len(devices.HostDevices)+len(devices.GPUs) > 0 {
			i.Status.Conditions.Set("LiveMigratable", false, "HostDeviceNotLiveMigratable", "VMI uses a PCI host device")
		}
	})
	return err
}

// startPhase says how far a new instance has come. It names its node only once its pod runs there.
func (c *controller) startPhase(pod *corev1.Pod) string {
	delay := c.behaviour.StartDelay.Duration
	switch {
	case pod.Spec.NodeName == "":
		return scheduling
	case delay == 0:
		return running // a cluster is seeded before it has kubelets
	case pod.Status.Phase != corev1.PodRunning:
		return scheduling
	case !c.loop.Elapsed("guest of "+string(pod.UID), delay) || !standin.NodeReady(c.nodes.Get("", pod.Spec.NodeName)):
		return scheduled
	}
	return running
}

func (i *instance) drop(conditionType string) {
	i.Status.Conditions = slices.DeleteFunc(i.Status.Conditions, func(c standin.Condition) bool { return c.Type == conditionType })
}

func (i *instance) pause() {
	i.Status.Conditions.Set(paused, true, "PausedByUser", "VMI was paused by user")
	setReady(&i.Status.Conditions, false, "ReadinessGatesNotReady", "")
}

func (i *instance) unpause() {
	i.drop(paused)
	setReady(&i.Status.Conditions, true, "", "")
}

func (i *instance) moveTo(launcher *corev1.Pod) {
	metav1.SetMetaDataLabel(&i.ObjectMeta, nodeNameLabel, launcher.Spec.NodeName)
	i.Status.NodeName, i.Status.EvacuationNodeName = launcher.Spec.NodeName, ""
	i.Status.LauncherContainerImageVersion = launcher.Spec.Containers[0].Image
}

func (c *controller) end(ctx context.Context, i *instance, phase string) (*instance, error) {
	return c.instances.Update(ctx, i, func(i *instance) {
		i.Status.Phase = phase
		i.drop(paused)
		setReady(&i.Status.Conditions, false, "PodTerminating", "virt-launcher pod is terminating")
	})
}
