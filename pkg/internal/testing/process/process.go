// Package process runs programs so that neither they nor their children outlive their parent.
package process

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"syscall"
	"time"
)

// Spec describes a program to run. Of the parent's environment it inherits only the race detector's options.
type Spec struct {
	Path string
	Args []string
	Env  []string
	Dir  string
	// Log is the file to which both output streams are appended.
	Log string
}

// Process is a running program and whatever it starts.
type Process struct {
	cmd      *exec.Cmd
	lifeline io.Closer
	done     chan struct{}
}

// Start runs the program in a process group of its own. The group's leader is a shell that kills the
// group when its input closes, which the kernel sees to even if the parent dies by SIGKILL.
func Start(spec Spec) (*Process, error) {
	log, err := os.OpenFile(spec.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	guard := exec.Command("/bin/sh", "-c", "read -r _; kill -KILL 0")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, fmt.Errorf("start the process guard: %w", err)
	}
	endGroup := func() {
		_ = lifeline.Close()
		_ = guard.Wait() // It always ends by its own SIGKILL.
	}

	cmd := exec.Command(spec.Path, spec.Args...)
	cmd.Env = append([]string{}, spec.Env...) // A nil Env would inherit ours.
	if options, ok := os.LookupEnv("GORACE"); ok {
		cmd.Env = append(cmd.Env, "GORACE="+options)
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr = spec.Dir, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	if err := cmd.Start(); err != nil {
		endGroup()
		return nil, err
	}

	p := &Process{cmd: cmd, lifeline: lifeline, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ExitCode has the outcome.
		endGroup()
		close(p.done)
	}()
	return p, nil
}

// Done is closed once the program and its children are gone.
func (p *Process) Done() <-chan struct{} { return p.done }

// Terminate asks the program to stop.
func (p *Process) Terminate() { _ = p.cmd.Process.Signal(syscall.SIGTERM) }

// Freeze stops the program's clock until thaw is called.
func (p *Process) Freeze() (thaw func()) {
	_ = p.cmd.Process.Signal(syscall.SIGSTOP)
	return func() { _ = p.cmd.Process.Signal(syscall.SIGCONT) }
}

// Kill ends the program and its children, and waits for that.
func (p *Process) Kill() {
	_ = p.lifeline.Close()
	<-p.done
}

// ExitCode waits for the program and gives its code as a container runtime would: 128 plus the signal, if one ended it.
func (p *Process) ExitCode() int {
	<-p.done
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}

// CPUTime waits for the program and gives the processor time that it has used.
func (p *Process) CPUTime() time.Duration {
	<-p.done
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

var peakRSSLine = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// PeakRSSKiB is the program's largest resident size so far, or 0 once it has ended. The figure from
// wait(2) would not do: it starts from the size of the parent.
func (p *Process) PeakRSSKiB() int {
	select {
	case <-p.done:
		return 0
	default:
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	match := peakRSSLine.FindSubmatch(status)
	if match == nil {
		return 0
	}
	size, _ := strconv.Atoi(string(match[1]))
	return size
}
