package host

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	searchPath = "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin:/usr/local/bin"
	// defaultLimit leaves room for systemd, which waits 90 seconds for a unit to stop.
	defaultLimit = 5 * time.Minute
	tailSize     = 1024
)

// ErrNoProgram is in the error of a command whose program is missing.
var ErrNoProgram = errors.New("the host has no such program in " + searchPath)

// Command is one run of a host's program.
type Command struct {
	// Args begins with the program: a path on the host, or a name in its usual directories.
	Args  []string
	Stdin io.Reader
	// Env has more variables for the program, as NAME=value.
	Env []string
	// Limit is when the program is killed. Zero means five minutes.
	Limit time.Duration
	// harmless commands run in a rehearsal too.
	harmless bool
}

// CommandError is a program's failure, with the last that it wrote.
type CommandError struct {
	Args   []string
	Output string
	Err    error
}

func (e *CommandError) Error() string {
	message := fmt.Sprintf("%s: %v", strings.Join(e.Args, " "), e.Err)
	if e.Output != "" {
		message += ": " + e.Output
	}
	return message
}

func (e *CommandError) Unwrap() error { return e.Err }

// Run runs a program for its effect.
func (h *Host) Run(ctx context.Context, args ...string) error {
	_, err := h.Exec(ctx, Command{Args: args})
	return err
}

// Output runs a program that changes nothing, for what it prints.
func (h *Host) Output(ctx context.Context, args ...string) (string, error) {
	return h.Exec(ctx, Command{Args: args, harmless: true})
}

// Scan is Output for a program whose output begins with numbers.
func (h *Host) Scan(ctx context.Context, args []string, numbers ...any) error {
	output, err := h.Output(ctx, args...)
	if err != nil {
		return err
	}
	if _, err := fmt.Sscan(output, numbers...); err != nil {
		return &CommandError{Args: args, Output: Tail(output), Err: errors.New("it did not print a number")}
	}
	return nil
}

// Require fails unless the host has the programs.
func (h *Host) Require(programs ...string) (missing error) {
	for _, program := range programs {
		if _, err := h.lookPath(program); err != nil {
			missing = errors.Join(missing, &CommandError{Args: []string{program}, Err: err})
		}
	}
	return missing
}

// Exec runs a command and returns its standard output.
func (h *Host) Exec(ctx context.Context, command Command) (string, error) {
	if h.rehearsal != nil && !command.harmless {
		return "", h.Require(command.Args[0])
	}
	limit := cmp.Or(command.Limit, defaultLimit)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it did not end within %s", limit))
	defer cancel()
	logrus.Debugf("Running %s", strings.Join(command.Args, " "))

	var stdout, stderr bytes.Buffer
	process, err := h.process(ctx, command.Args)
	if err == nil {
		process.Env = append(process.Environ(), command.Env...)
		process.Stdout, process.Stderr = &stdout, &stderr
		if command.Stdin != nil {
			process.Stdin = bulkInput{command.Stdin}
		}
		process.WaitDelay = 30 * time.Second
		err = process.Run()
	}
	if err != nil {
		output := cmp.Or(Tail(stderr.String()), Tail(stdout.String()))
		return "", &CommandError{Args: command.Args, Output: output, Err: cmp.Or(context.Cause(ctx), err)}
	}
	return stdout.String(), nil
}

func (h *Host) process(ctx context.Context, args []string) (*exec.Cmd, error) {
	if h.launcher != "" {
		return exec.CommandContext(ctx, h.launcher, append([]string{h.root}, args...)...), nil
	}
	program, err := h.lookPath(args[0])
	if err != nil {
		return nil, err
	}
	process := exec.CommandContext(ctx, program, args[1:]...)
	// The pod's variables name paths and services that mean nothing on the host.
	process.Env = []string{"PATH=" + searchPath, "HOME=/root", "LC_ALL=C"}
	process.Dir = "/"
	if h.root != "/" {
		process.SysProcAttr = &syscall.SysProcAttr{Chroot: h.root}
	}
	return process, nil
}

func (h *Host) lookPath(program string) (string, error) {
	if path.IsAbs(program) {
		return program, nil
	}
	for dir := range strings.SplitSeq(searchPath, ":") {
		candidate := path.Join(dir, program)
		if info, err := h.Stat(candidate); err == nil && info != nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return candidate, nil
		}
	}
	return "", ErrNoProgram
}

// Tail returns the last lines of a text, few enough for a message.
func Tail(text string) string {
	text = strings.TrimSpace(text)
	if len(text) > tailSize {
		text = text[len(text)-tailSize:]
		if _, wholeLines, found := strings.Cut(text, "\n"); found {
			text = wholeLines
		}
	}
	return strings.ToValidUTF8(text, "")
}

// RestartUnit has systemd read its files again, and then start or restart a unit.
func (h *Host) RestartUnit(ctx context.Context, unit string) error {
	if err := h.Run(ctx, "systemctl", "daemon-reload"); err != nil {
		return err
	}
	return h.Run(ctx, "systemctl", "restart", unit)
}
