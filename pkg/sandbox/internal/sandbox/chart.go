package sandbox

import (
	"context"
	"fmt"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/harvester/upgrade-manager/deploy"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/kubelet"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/process"
)

const (
	chartName        = "harvester-upgrade-manager"
	managerNamespace = "harvester-system"
	managerUser      = "system:serviceaccount:" + managerNamespace + ":" + chartName

	pollPeriod   = 100 * time.Millisecond
	readyTimeout = 5 * time.Minute
	// A container that has restarted this often during the start is not going to run.
	crashLimit = 3
)

func (s *Sandbox) installChart(ctx context.Context) error {
	dir, manager := s.path(workDir, "helm"), s.opts.Scenario.Manager
	if err := os.CopyFS(dir, deploy.Charts); err != nil {
		return err
	}
	values := fmt.Sprintf("replicas=%d,capiWindow=%s,logLevel=%s", manager.Replicas, manager.CAPIWindow.Duration, manager.LogLevel)
	if !s.hasManager() {
		values = "replicas=0,webhook.enabled=false"
	}
	log := s.path(logsDir, "helm.log")
	helm, err := process.Start(process.Spec{
		Path: s.helm, Dir: dir, Log: log, Env: []string{"HOME=" + dir, "KUBECONFIG=" + s.plane.Kubeconfig()},
		Args: []string{"install", chartName, "./charts/" + chartName, "--namespace", managerNamespace, "--set", values},
	})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, helm.Kill)()
	if helm.ExitCode() != 0 && ctx.Err() == nil {
		return fmt.Errorf("install the chart: %s", tail(log))
	}
	return wait.PollUntilContextTimeout(ctx, pollPeriod, readyTimeout, true, func(ctx context.Context) (bool, error) {
		_, err := s.dynamic.Resource(plans).List(ctx, metav1.ListOptions{})
		return err == nil, nil
	})
}

func tail(log string) string {
	const limit = 2000
	content, _ := os.ReadFile(log)
	return string(content[max(0, len(content)-limit):])
}

// awaitWorkloads waits until the cluster is as quiet as one that has run for a while.
func (s *Sandbox) awaitWorkloads(ctx context.Context) error {
	var pending string
	err := wait.PollUntilContextTimeout(ctx, 2*pollPeriod, readyTimeout, true, func(ctx context.Context) (done bool, err error) {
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
	daemonSets, err := s.client.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return "DaemonSets", err
	}
	for _, daemonSet := range daemonSets.Items {
		if status := daemonSet.Status; status.ObservedGeneration == 0 || status.NumberReady < status.DesiredNumberScheduled {
			return "DaemonSet " + daemonSet.Name, nil
		}
	}
	if _, err := s.kubelet.Endpoint(managerNamespace, chartName+"-webhook", ""); apierrors.IsServiceUnavailable(err) {
		return "the webhook", nil
	}
	return "", nil
}
