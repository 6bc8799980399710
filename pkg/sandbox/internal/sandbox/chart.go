package sandbox

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/harvester/upgrade-manager/deploy"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/process"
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
	values := fmt.Sprintf("replicas=%d,capiWindow=%s,logLevel=%s,healing=%t", manager.Replicas, manager.CAPIWindow.Duration, manager.LogLevel, !manager.NoHealing)
	if guest := s.opts.Guest; guest != nil {
		colon := strings.LastIndex(guest.Image, ":")
		values += fmt.Sprintf(",image.repository=%s,image.tag=%s", guest.Image[:colon], guest.Image[colon+1:])
	}
	if !s.hasManager() {
		values = "replicas=0,webhook.enabled=false"
	}
	if err := s.runClient(ctx, s.plane.Kubeconfig(), "helm", "install", chartName, "./charts/"+chartName, "--namespace", managerNamespace, "--set", values); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, pollPeriod, readyTimeout, true, func(ctx context.Context) (bool, error) {
		_, err := s.dynamic.Resource(plans).List(ctx, metav1.ListOptions{})
		return err == nil, nil
	})
}

// RunClient runs kubectl or helm as an administrator. It goes through the front, which tells the
// judge that a deletion is not the upgrade's.
func (s *Sandbox) RunClient(ctx context.Context, program string, args ...string) error {
	return s.runClient(ctx, s.Kubeconfig(), program, args...)
}

func (s *Sandbox) runClient(ctx context.Context, kubeconfig, program string, args ...string) error {
	path, err := controlplane.FindProgram(program)
	if err != nil {
		return err
	}
	dir, log := s.path(workDir, program), s.path(logsDir, program+".log")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	client, err := process.Start(process.Spec{
		Path: path, Dir: dir, Log: log, Env: []string{"HOME=" + dir, "KUBECONFIG=" + kubeconfig}, Args: args,
	})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, client.Kill)()
	if client.ExitCode() != 0 && ctx.Err() == nil {
		return fmt.Errorf("%s %s: %s", program, strings.Join(args, " "), tail(log))
	}
	return ctx.Err()
}

func tail(log string) string {
	const limit = 2000
	content, _ := os.ReadFile(log)
	return string(content[max(0, len(content)-limit):])
}
