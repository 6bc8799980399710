package controlplane

import (
	"fmt"
	"os"
	"path/filepath"
)

const schedulerConfigFile = "kube-scheduler.yaml"

// schedulerConfig changes the pace only: the plugins and their weights are those of any cluster.
const schedulerConfig = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: 1000, burst: 2000}
leaderElection: {leaderElect: false}
parallelism: 2
podMaxBackoffSeconds: 1
`

func (c *ControlPlane) startScheduler() (err error) {
	if err := os.WriteFile(filepath.Join(c.options.Dir, schedulerConfigFile), fmt.Appendf(nil, schedulerConfig, c.Kubeconfig()), 0o600); err != nil {
		return err
	}
	c.scheduler, err = startProgram(c.options.Dir, "kube-scheduler",
		"--config="+schedulerConfigFile,
		"--secure-port=0",
		// A pod that misses the event that would free it is otherwise left for five minutes.
		"--pod-max-in-unschedulable-pods-duration=10s",
	)
	return err
}
