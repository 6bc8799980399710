package sandbox

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/sandbox"
)

const patience, poll = 5 * time.Minute, 50 * time.Millisecond

func command(t *testing.T, args ...string) *exec.Cmd {
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "helm"} {
		testenv.Program(t, program)
	}
	return exec.CommandContext(t.Context(), filepath.Join(testenv.Binaries(t), "upgrade-sandbox"), args...)
}

func requireRefusal(t *testing.T, message string, args ...string) {
	output, err := command(t, args...).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), message)
}

// start runs the command until it has written the file "ready".
func start(t *testing.T, dir string, args ...string) *exec.Cmd {
	cmd := command(t, append(args, "--dir", dir, "--nodes", "1")...)
	cmd.Stderr = os.Stderr
	require.NoError(t, cmd.Start())
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.FileExists(c, filepath.Join(dir, "ready")) }, patience, poll)
	return cmd
}

// processesIn lists the processes that work below a folder.
func processesIn(dir string) (commands []string) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if cwd, _ := os.Readlink(process + "/cwd"); strings.HasPrefix(cwd, dir) {
			command, _ := os.ReadFile(process + "/cmdline")
			commands = append(commands, string(command))
		}
	}
	return commands
}

func readReport(t *testing.T, dir string) (report sandbox.Report) {
	content, err := os.ReadFile(filepath.Join(dir, "report.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(content, &report))
	return report
}

func TestBadArgumentsStartNothing(t *testing.T) {
	dir := t.TempDir()
	theirs := filepath.Join(dir, "logs")
	require.NoError(t, os.WriteFile(theirs, []byte("colour: blue"), 0o600))
	requireRefusal(t, "--dir is required", "run")
	requireRefusal(t, "--nodes must be at least 1", "run", "--dir", dir, "--nodes", "0")
	requireRefusal(t, `unknown field "colour"`, "run", "--dir", dir, "--scenario", theirs)
	requireRefusal(t, `cannot leave out "etcd"`, "up", "--dir", dir, "--without", "etcd")
	requireRefusal(t, "is not a sandbox's", "up", "--dir", dir)
	left, err := filepath.Glob(dir + "/*")
	require.NoError(t, err)
	require.Equal(t, []string{theirs}, left)
}

func TestNothingOutlivesTheSandbox(t *testing.T) {
	dir := t.TempDir()
	up := start(t, dir, "up")
	require.Contains(t, strings.Join(processesIn(dir), " "), "upgrade-manager")
	requireRefusal(t, "another sandbox is using", "up", "--dir", dir)
	require.NoError(t, up.Process.Kill())
	require.Error(t, up.Wait())
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Empty(c, processesIn(dir)) }, patience, poll)

	// The folder can be used again. An interrupted run fails, and still reports.
	scenario := filepath.Join(dir, "scenario.yaml")
	require.NoError(t, os.WriteFile(scenario, []byte("iso: {holdImport: true}"), 0o600))
	require.NoError(t, os.Remove(filepath.Join(dir, "ready")))
	run := start(t, dir, "run", "--scenario", scenario)
	require.NoError(t, run.Process.Signal(syscall.SIGINT))
	require.EqualError(t, run.Wait(), "exit status 1")
	require.Empty(t, processesIn(dir))
	require.NoFileExists(t, filepath.Join(dir, "ready"))
	report := readReport(t, dir)
	require.Empty(t, report.Violations)
	require.Positive(t, report.ManagerPeakRSSMiB)
}
