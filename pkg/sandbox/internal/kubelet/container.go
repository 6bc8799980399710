package kubelet

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/process"
)

const (
	// The wait before a restart grows by backOffStep with each one. A real kubelet waits 10 s to 5 min.
	backOffStep = 250 * time.Millisecond
	maxBackOff  = 5 * time.Second

	exitStartError = 128
	exitKilled     = 137
	exitUnknown    = 255

	messageLimit = 2048
)

// HarvesterRepository is the image of the stand-in for Harvester's own process.
const HarvesterRepository = "sandbox/harvester"

// programsOf lists all that an image holds. It is nil for someone else's image.
func programsOf(image string) []string {
	switch {
	case IsToolkitImage(image):
		return []string{"upgrade-manager", "upgrade-toolkit"}
	case strings.HasPrefix(image, HarvesterRepository+":"):
		return []string{"upgrade-sandbox"}
	}
	return nil
}

type container struct {
	w    *podWorker
	spec corev1.Container
	init bool

	// The pod's lock guards these.
	status   corev1.ContainerStatus
	process  *process.Process
	starts   int
	finished bool
}

func (w *podWorker) newContainer(spec corev1.Container, init bool) *container {
	return &container{w: w, spec: spec, init: init, status: corev1.ContainerStatus{
		Name: spec.Name, Image: spec.Image, State: waiting("ContainerCreating", ""),
	}}
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// IsToolkitImage reports whether an image's repository is one of the toolkit.
func IsToolkitImage(image string) bool {
	repository, _, _ := strings.Cut(path.Base(image), ":")
	return strings.Contains(repository, "upgrade-toolkit")
}

func (c *container) succeeded() bool { return c.finished && c.status.State.Terminated.ExitCode == 0 }

// run starts the container as often as the restart policy says, and reports whether it succeeded in the end.
func (c *container) run() bool {
	w := c.w
	for {
		c.passHolds()
		boot, err := w.host.Booted(w.k.ctx)
		if err != nil {
			return false
		}
		if w.wanted.Err() != nil {
			return c.finish(&corev1.ContainerStateTerminated{
				ExitCode: exitKilled, Reason: "ContainerStatusUnknown", Message: "The container could not be located when the pod was terminated",
			})
		}
		exit, err := c.runOnce(boot)
		if err != nil {
			w.change(func() { c.status.State = waiting("CreateContainerConfigError", err.Error()) })
			sleep(w.wanted, retryDelay)
			continue
		}
		if exit.Reason == "Unknown" {
			// Nobody learns how the container ended until its host is back.
			w.change(func() { c.status.Ready = false })
			if _, err := w.host.Booted(w.k.ctx); err != nil {
				return false
			}
		}
		policy := w.pod.Spec.RestartPolicy
		if w.wanted.Err() != nil || policy == corev1.RestartPolicyNever || exit.ExitCode == 0 && (c.init || policy == corev1.RestartPolicyOnFailure) {
			return c.finish(exit)
		}
		w.change(func() {
			c.status.Ready, c.status.Started = false, ptr.To(false)
			c.status.LastTerminationState = corev1.ContainerState{Terminated: exit}
			c.status.State = waiting("CrashLoopBackOff", "back-off restarting failed container "+c.spec.Name)
		})
		// A process that was killed from outside is in no loop of its own making.
		if exit.ExitCode != exitKilled {
			sleep(w.wanted, min(time.Duration(c.starts)*backOffStep, maxBackOff))
		}
	}
}

func (c *container) finish(exit *corev1.ContainerStateTerminated) bool {
	c.w.change(func() {
		c.finished, c.status.Ready, c.status.Started = true, false, ptr.To(false)
		c.status.State = corev1.ContainerState{Terminated: exit}
	})
	return exit.ExitCode == 0
}

// runOnce runs the container to its end. An error means that it cannot be created yet.
func (c *container) runOnce(boot context.Context) (*corev1.ContainerStateTerminated, error) {
	w := c.w
	var spec *process.Spec
	if programsOf(c.spec.Image) != nil {
		prepared, release, err := c.prepare()
		if err != nil {
			return nil, err
		}
		defer release()
		spec = &prepared
	}

	exit := &corev1.ContainerStateTerminated{StartedAt: metav1.Now()}
	exited := w.sandbox.StartContainer(c.spec.Name, c.spec.Image, c.starts)
	w.change(func() {
		c.status.RestartCount, c.status.Started = int32(c.starts), ptr.To(true)
		c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: exit.StartedAt}}
		c.status.Ready = !c.init && (spec == nil || c.spec.ReadinessProbe == nil && c.spec.StartupProbe == nil)
		c.starts++
	})
	var code int
	var err error
	if spec != nil {
		code, err = c.execute(boot, *spec)
	} else {
		code = c.pretend(boot)
	}
	switch {
	case err != nil:
		code, exit.Reason, exit.Message = exitStartError, "StartError", err.Error()
	case code == exitKilled && boot.Err() != nil:
		code, exit.Reason = exitUnknown, "Unknown"
	case code == 0:
		exit.Reason = "Completed"
	default:
		exit.Reason = "Error"
		if spec != nil && c.spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
			output, _ := os.ReadFile(spec.Log)
			exit.Message = string(output[max(0, len(output)-messageLimit):])
		}
	}
	exited(code)
	exit.ExitCode, exit.FinishedAt = int32(code), metav1.Now()
	return exit, nil
}

// pretend is the life of a container of someone else's image.
func (c *container) pretend(boot context.Context) (exitCode int) {
	if c.init {
		return 0
	}
	select {
	case <-boot.Done():
		return exitKilled
	case <-c.w.wanted.Done():
		return 0
	}
}

// execute runs the container's process. An error means that it did not start.
func (c *container) execute(boot context.Context, spec process.Spec) (exitCode int, err error) {
	w, program := c.w, spec.Path
	if !slices.Contains(programsOf(c.spec.Image), program) {
		return 0, fmt.Errorf("exec: %q: executable file not found in $PATH", program)
	}
	run := PodRun{
		Namespace: w.pod.Namespace, Name: w.pod.Name, Node: w.host.Name(), Image: c.spec.Image,
		Command: slices.Concat(c.spec.Command, c.spec.Args), Log: spec.Log,
	}
	if fault := w.k.noteRun(run); fault != nil {
		return fault.exitCode, os.WriteFile(spec.Log, []byte("failure injected by the sandbox\n"), 0o600)
	}
	spec.Path = filepath.Join(w.k.opts.BinDir, program)
	running, err := process.Start(spec)
	if err != nil {
		return 0, err
	}
	if w.k.opts.OnStart != nil {
		w.k.opts.OnStart(run, running)
	}
	w.change(func() { c.process = running })
	defer w.change(func() { c.process = nil })
	defer c.startProbes(running.Kill)()

	// An ended process shows no peak, and a Job may live for under a second.
	sample := time.NewTicker(50 * time.Millisecond)
	defer sample.Stop()
	for deleted := w.wanted.Done(); ; {
		action := func() {}
		select {
		case <-running.Done():
			w.k.noteUsage(program, Usage{CPU: running.CPUTime()})
			return running.ExitCode(), nil
		case <-sample.C:
		case <-deleted:
			action, deleted = running.Terminate, nil
		case <-w.graced.Done():
			action = running.Kill
		case <-boot.Done():
			action = running.Kill
		}
		w.k.noteUsage(program, Usage{PeakRSSKiB: running.PeakRSSKiB()})
		action()
	}
}
