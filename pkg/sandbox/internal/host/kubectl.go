package host

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

const kubeletConfig = rke2Dir + "/agent/kubelet.kubeconfig"

// kubectl plays a read of one of the node's own pods. The sandbox's kubelet stops a pod's sandbox
// only when the API server has its last status.
func kubectl(c *call) (string, error) {
	set := flags()
	config := set.String("kubeconfig", "", "")
	raw := set.String("raw", "", "")
	if set.Parse(c.args) != nil || *config != kubeletConfig || set.NArg() != 1 || set.Arg(0) != "get" {
		return "", c.unsupported()
	}
	sandboxes, containers := c.host.listRuntime()
	for _, sandbox := range sandboxes {
		if *raw != "/api/v1/namespaces/"+sandbox.Metadata.Namespace+"/pods/"+sandbox.Metadata.Name {
			continue
		}
		phase := corev1.PodSucceeded
		for _, container := range containers {
			if container.PodSandboxID == sandbox.ID && container.exitCode != 0 {
				phase = corev1.PodFailed
			}
		}
		if sandbox.State == sandboxReady {
			phase = corev1.PodRunning
		}
		return wrapped("status", corev1.PodStatus{Phase: phase})
	}
	return "", fmt.Errorf("error from server (NotFound): %s", *raw)
}
