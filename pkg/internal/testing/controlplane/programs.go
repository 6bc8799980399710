package controlplane

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/process"
)

const logTailBytes = 2000

// FindProgram looks for a program in $UPGRADE_TOOLS_DIR, in tools/ beside the
// running executable, in bin/tools of the checkout and on PATH, in that order.
func FindProgram(name string) (string, error) {
	for _, dir := range toolDirs() {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is not installed; scripts/tools fetches it: %w", name, err)
	}
	return filepath.Abs(path)
}

func toolDirs() []string {
	var dirs []string
	if dir := os.Getenv("UPGRADE_TOOLS_DIR"); dir != "" {
		if dir, err := filepath.Abs(dir); err == nil {
			dirs = append(dirs, dir)
		}
	}
	if executable, err := os.Executable(); err == nil {
		dirs = append(dirs, filepath.Join(filepath.Dir(executable), "tools"))
	}
	for dir, err := os.Getwd(); err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return append(dirs, filepath.Join(dir, "bin", "tools"))
		}
	}
	return dirs
}

// program is one of the control plane's processes.
type program struct {
	*process.Process
	name, logPath string
}

func startProgram(dir, name string, args ...string) (*program, error) {
	path, err := FindProgram(name)
	if err != nil {
		return nil, err
	}
	logPath := filepath.Join(dir, name+".log")
	// Collecting garbage less often trades memory for CPU time.
	running, err := process.Start(process.Spec{Path: path, Args: args, Env: []string{"GOGC=300"}, Dir: dir, Log: logPath})
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return &program{Process: running, name: name, logPath: logPath}, nil
}

// kill ends the process without a graceful shutdown: its data is disposable,
// and an API server with open watches takes a minute to leave.
func (p *program) kill() {
	if p != nil {
		p.Kill()
	}
}

func (p *program) waitUntil(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.Done():
			return fmt.Errorf("%s ended (exit status %d):\n%s", p.name, p.ExitCode(), p.logTail())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready (%w): %w\n%s", p.name, context.Cause(ctx), err, p.logTail())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (p *program) logTail() string {
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-logTailBytes):])
}
