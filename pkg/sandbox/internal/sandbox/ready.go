package sandbox

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/kubelet"
)

// A container that has restarted this often during the start is not going to run.
const crashLimit = 3

var (
	instances = schema.GroupVersionResource{Group: "kubevirt.io", Version: "v1", Resource: "virtualmachineinstances"}
	volumes   = schema.GroupVersionResource{Group: "longhorn.io", Version: "v1beta2", Resource: "volumes"}
)

// guest is what shows that a VM's instance, or a Longhorn volume, has caught up with its pod.
type guest struct {
	Status struct {
		Phase            string `json:"phase"`
		State            string `json:"state"`
		KubernetesStatus struct {
			Workloads []struct {
				PodStatus string `json:"podStatus"`
			} `json:"workloadsStatus"`
		} `json:"kubernetesStatus"`
	} `json:"status"`
}

func (g guest) runs() bool { return g.Status.Phase == "Running" }

func (g guest) isInUse() bool {
	workloads := g.Status.KubernetesStatus.Workloads
	return g.Status.State == "attached" && len(workloads) > 0 && workloads[0].PodStatus == "Running"
}

// awaitWorkloads waits until the cluster is as quiet as one that has run for a while.
func (s *Sandbox) awaitWorkloads(ctx context.Context) error {
	var pending string
	limit := readyTimeout
	if s.machine != nil {
		limit *= 3 // Emulation is slow.
	}
	err := wait.PollUntilContextTimeout(ctx, 2*pollPeriod, limit, true, func(ctx context.Context) (done bool, err error) {
		if s.life.Err() != nil {
			return false, context.Cause(s.life)
		}
		pending, err = s.pendingWorkload(ctx)
		return pending == "", err
	})
	if err != nil {
		return fmt.Errorf("wait for %s: %w", pending, err)
	}
	return nil
}

// pendingWorkload names a workload that is not ready, if there is one.
func (s *Sandbox) pendingWorkload(ctx context.Context) (string, error) {
	pods, err := s.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return "pods", err
	}
	for _, pod := range pods.Items {
		for _, status := range pod.Status.ContainerStatuses {
			if status.RestartCount >= crashLimit {
				return "pod " + pod.Name, fmt.Errorf("it keeps failing: %s", tail(s.kubelet.LogPath(pod.Namespace, pod.Name, status.Name)))
			}
		}
		if !kubelet.IsReady(&pod) {
			return "pod " + pod.Name, nil
		}
	}
	deployments, err := s.client.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return "Deployments", err
	}
	for _, deployment := range deployments.Items {
		if deployment.Status.AvailableReplicas < *deployment.Spec.Replicas {
			return "Deployment " + deployment.Name, nil
		}
	}
	if !slices.Contains(s.opts.Without, "fleet") && !fleetAgentIsCurrent(pods.Items, deployments.Items) {
		return "Fleet's agent", nil
	}
	daemonSets, err := s.client.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return "DaemonSets", err
	}
	for _, daemonSet := range daemonSets.Items {
		if status := daemonSet.Status; status.ObservedGeneration == 0 || status.NumberReady < status.DesiredNumberScheduled {
			return "DaemonSet " + daemonSet.Name, nil
		}
	}
	for _, webhook := range []string{chartName + "-webhook", harvesterWebhook} {
		if _, err := s.kubelet.Endpoint(managerNamespace, webhook, ""); apierrors.IsServiceUnavailable(err) {
			return "the webhook", nil
		}
	}
	return s.pendingGuest(ctx)
}

// fleetAgentIsCurrent is false until Fleet has replaced the agent, as it does once its controller has started.
func fleetAgentIsCurrent(pods []corev1.Pod, deployments []appsv1.Deployment) bool {
	agent := slices.IndexFunc(deployments, func(d appsv1.Deployment) bool { return d.Name == "fleet-agent" })
	return agent >= 0 && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.Labels["app"] == "fleet-controller" && deployments[agent].CreationTimestamp.Before(pod.Status.StartTime)
	})
}

// pendingGuest waits for KubeVirt and Longhorn, without which a plan made at once would find idle volumes.
func (s *Sandbox) pendingGuest(ctx context.Context) (string, error) {
	var running, attached int
	for _, vm := range s.opts.Scenario.VMs {
		if !vm.Stopped {
			running++
		}
	}
	for _, volume := range s.opts.Scenario.Volumes {
		if volume.Attached {
			attached++
		}
	}
	for _, expected := range []struct {
		part     string
		resource schema.GroupVersionResource
		count    int
		ready    func(guest) bool
	}{{"kubevirt", instances, running, guest.runs}, {"longhorn", volumes, running + attached, guest.isInUse}} {
		if slices.Contains(s.opts.Without, expected.part) {
			continue
		}
		list, err := s.dynamic.Resource(expected.resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return expected.resource.Resource, err
		}
		for _, item := range list.Items {
			var g guest
			if runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &g) == nil && expected.ready(g) {
				expected.count--
			}
		}
		if expected.count > 0 {
			return expected.resource.Resource, nil
		}
	}
	return "", nil
}
