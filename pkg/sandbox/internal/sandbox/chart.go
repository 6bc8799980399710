package sandbox

import (
	"context"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/harvester/upgrade-manager/deploy"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/process"
)

const (
	chartName        = "harvester-upgrade-manager"
	managerNamespace = "harvester-system"
	managerUser      = "system:serviceaccount:" + managerNamespace + ":" + chartName

	pollPeriod   = 100 * time.Millisecond
	readyTimeout = 5 * time.Minute
)

func (s *Sandbox) installChart(ctx context.Context) error {
	if s.opts.Scenario.Manager.Embedded {
		return s.installHarvester(ctx)
	}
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
