package reboot

import (
	"context"
	"encoding/json"
	"path"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/containerd"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
)

const (
	// kubeletConfig may read the node's own pods. The pod's token does not outlive the pod.
	kubeletConfig = "/var/lib/rancher/rke2/agent/kubelet.kubeconfig"
	reportLimit   = 30 * time.Second
)

// awaitReport returns the kubelet time to tell the API server, which may be one of this host's static
// pods, that the pod has succeeded. It waits the whole limit if that cannot be confirmed.
func awaitReport(ctx context.Context, h *host.Host, pod Pod, limit time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := poll(limited, func(ctx context.Context) (bool, error) {
		output, err := h.Output(ctx, containerd.BinDir+"/kubectl", "--kubeconfig", kubeletConfig,
			"get", "--raw", path.Join("/api/v1/namespaces", pod.Namespace, "pods", pod.Name))
		var stored corev1.Pod
		return err == nil && json.Unmarshal([]byte(output), &stored) == nil && stored.Status.Phase == corev1.PodSucceeded, nil
	})
	if err != nil && ctx.Err() == nil {
		logrus.Warnf("The API server has not confirmed the success of pod %s within %s", pod.Name, limit)
	}
	return ctx.Err()
}
