// Package reboot restarts a host once the pod that asked for it has succeeded. A reboot from inside
// the pod would fail its Job, so a systemd unit waits on the host.
package reboot

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const (
	unitName      = "upgrade-reboot.service"
	hostProgram   = "/tmp/" + contract.ToolkitProgram
	staticPodsDir = "/var/lib/rancher/rke2/agent/pod-manifests"
	pollInterval  = 250 * time.Millisecond
)

const unitTemplate = `[Unit]
Description=Reboot into the new OS once the upgrade's pod has succeeded
StartLimitIntervalSec=0

[Service]
Type=simple
Environment=%s=/
ExecStart=%s reboot --pod=%s --namespace=%s
Restart=on-failure
RestartSec=10
`

// Pod is the pod whose success is awaited.
type Pod struct{ Namespace, Name string }

// Arm starts the unit, which runs a copy of the toolkit. It replaces one that waits for another pod.
func Arm(ctx context.Context, h *host.Host, toolkit string, pod Pod) error {
	for _, name := range []string{pod.Namespace, pod.Name} {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return step.Permanentf("%q cannot be the name of a pod or a namespace", name)
		}
	}
	if err := h.Install(toolkit, hostProgram); err != nil {
		return err
	}
	unit := fmt.Sprintf(unitTemplate, contract.EnvHostRoot, hostProgram, pod.Name, pod.Namespace)
	if err := h.Write("/run/systemd/system/"+unitName, unit); err != nil {
		return err
	}
	return h.RestartUnit(ctx, unitName)
}

// AfterPod is what the unit runs. If the pod fails or vanishes it ends without a reboot, and leaves
// the decision to the Job's next pod.
func AfterPod(ctx context.Context, h *host.Host, pod Pod) error {
	runtime := cri{host: h}
	var ended *container
	err := poll(ctx, func(ctx context.Context) (done bool, err error) {
		ended, err = runtime.jobContainer(ctx, pod)
		return ended == nil || ended.State == containerExited, err
	})
	if err != nil {
		return err
	}
	if ended == nil {
		logrus.Warnf("Not rebooting: pod %s is gone", pod.Name)
		return nil
	}
	code, err := runtime.exitCode(ctx, ended.ID)
	if err != nil {
		return err
	}
	if code != 0 {
		logrus.Warnf("Not rebooting: pod %s exited with code %d", pod.Name, code)
		return nil
	}
	if err := awaitReport(ctx, h, pod, reportLimit); err != nil {
		return err
	}
	// Waiting for the VM instead would reboot the host whenever it stops, even days after an abort.
	launcher, err := runtime.anyVM(ctx)
	if err != nil {
		return err
	}
	if launcher != "" {
		logrus.Warnf("Not rebooting: a VM has been started, in pod %s", launcher)
		return nil
	}
	logrus.Info("Rebooting")
	return now(ctx, h)
}

// Rehearse takes the rehearsal of a host through Arm and through what the unit does.
func Rehearse(ctx context.Context, rehearsal *host.Host, toolkit string) error {
	pod := Pod{Namespace: contract.HarvesterNamespace, Name: "rehearsal"}
	_, err := cri{host: rehearsal}.jobContainer(ctx, pod)
	return errors.Join(err, Arm(ctx, rehearsal, toolkit, pod), now(ctx, rehearsal))
}

func now(ctx context.Context, h *host.Host) error {
	// The kubelet would otherwise start the old static pods before RKE2 has written the new ones.
	if err := h.RemoveIn(staticPodsDir, func(string) bool { return true }); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// The shutdown may stop this unit, and the command with it, before that has returned.
	if err := h.Run(ctx, "reboot"); ctx.Err() == nil && !isTerminated(err) {
		return err
	}
	return nil
}

func isTerminated(err error) bool {
	var exit *exec.ExitError
	return errors.As(err, &exit) && exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGTERM
}

// poll ends at an error, after which systemd starts the unit again.
func poll(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextCancel(ctx, pollInterval, true, done)
}
