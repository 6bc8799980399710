package host

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/process"
)

const (
	unitDir   = "/run/systemd/system"
	agentUnit = "rancher-system-agent.service"
	// restartDelay replaces RestartSec, so that a rehearsal does not idle.
	restartDelay = 500 * time.Millisecond
	unitNotFound = 5
	unitInactive = 3
)

// service holds the [Service] settings of a unit, each with all its values.
type service map[string][]string

// loadedUnits are the units as systemd last read them. Later changes on disk wait for a daemon-reload.
type loadedUnits map[string]service

func systemctl(c *call) (string, error) {
	if !c.access.HostPID {
		return "", errors.New("failed to connect to bus: the pod does not share the host's PID namespace")
	}
	set := flags()
	set.Bool("no-block", false, "")
	property := set.StringP("property", "p", "", "")
	valueOnly := set.Bool("value", false, "")
	set.BoolP("quiet", "q", false, "")
	if set.Parse(c.args) != nil {
		return "", c.unsupported()
	}
	h, verb := c.host, set.Arg(0)
	if verb == "daemon-reload" && set.NArg() == 1 {
		units := h.readUnits()
		h.update(func() { h.loaded = units })
		return "", nil
	}
	if set.NArg() != 2 {
		return "", c.unsupported()
	}
	name := strings.TrimSuffix(set.Arg(1), ".service") + ".service"
	unit, known := read(h, &h.loaded)[name]
	switch {
	case verb == "show" && *property == "LoadState" && *valueOnly:
		if name == agentUnit || known {
			return "loaded\n", nil
		}
		return "not-found\n", nil
	case verb == "is-active":
		if name == agentUnit || h.isActive(name) {
			return "active\n", nil
		}
		return "inactive\n", exitError{unitInactive, name + " is inactive"}
	case name == agentUnit && verb == "restart":
		held := slices.Contains(h.environment(unit), "INSTALL_RKE2_SKIP_ENABLE=true")
		h.update(func() { h.agentHeld = held })
		return "", nil
	case name == agentUnit && verb == "start":
		return "", nil
	case name == agentUnit || !slices.Contains([]string{"start", "restart", "stop"}, verb):
		return "", c.unsupported()
	case !known:
		return "", exitError{unitNotFound, "unit " + name + " not found"}
	}
	if verb != "start" {
		if err := h.stopUnit(c.ctx, name); err != nil || verb == "stop" {
			return "", err
		}
	}
	return "", h.startUnit(name, unit)
}

func (h *Host) readUnits() loadedUnits {
	units := loadedUnits{}
	entries, _ := os.ReadDir(h.Path(unitDir))
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), ".d")
		if units[name] != nil {
			continue
		}
		units[name] = service{}
		units[name].read(h.Path(path.Join(unitDir, name)))
		dropIns, _ := os.ReadDir(h.Path(path.Join(unitDir, name+".d")))
		for _, dropIn := range dropIns {
			if strings.HasSuffix(dropIn.Name(), ".conf") {
				units[name].read(h.Path(path.Join(unitDir, name+".d", dropIn.Name())))
			}
		}
	}
	return units
}

func (s service) read(file string) {
	content, _ := os.ReadFile(file)
	var section string
	for line := range strings.Lines(string(content)) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			section = line
		} else if key, value, ok := strings.Cut(line, "="); ok && section == "[Service]" {
			s[key] = append(s[key], value)
		}
	}
}

// environment reads a unit's variables, as systemd does at each start.
func (h *Host) environment(unit service) []string {
	env := words(strings.Join(unit["Environment"], " "))
	for _, file := range unit["EnvironmentFile"] {
		content, _ := os.ReadFile(h.Path(strings.TrimPrefix(file, "-")))
		env = append(env, words(string(content))...)
	}
	return env
}

// words splits at white space and drops quotes. The sandbox plays no unit whose words hold spaces.
func words(s string) []string {
	return strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(s))
}

// confine turns a unit into a process that can only reach this host's folder, or refuses it.
func (h *Host) confine(unit service) (process.Spec, error) {
	argv := words(strings.Join(unit["ExecStart"], " "))
	if len(unit["ExecStart"]) != 1 || len(argv) == 0 || !path.IsAbs(argv[0]) {
		return process.Spec{}, errors.New("it needs exactly one ExecStart, with an absolute path")
	}
	env := h.environment(unit)
	if !slices.Contains(env, EnvRoot+"=/") {
		return process.Spec{}, errors.New("it does not set " + EnvRoot + "=/")
	}
	program := h.Path(argv[0])
	if !sameContent(program, h.opts.Toolkit) {
		return process.Spec{}, fmt.Errorf("%s is not a copy of %s", argv[0], filepath.Base(h.opts.Toolkit))
	}
	// Of two values for one variable, the later counts.
	env = append(env, EnvRoot+"="+h.Root(), "TMPDIR="+h.Path("/tmp"), "PATH="+h.Path("/usr/bin"))
	return process.Spec{Path: program, Args: argv[1:], Env: env, Dir: h.Root(), Log: h.opts.Log}, nil
}

func (h *Host) startUnit(name string, unit service) error {
	spec, err := h.confine(unit)
	if err != nil {
		return fmt.Errorf("the sandbox refuses to run %s: %w", name, err)
	}
	h.update(func() {
		if h.active[name] != nil || h.boot.Err() != nil {
			return
		}
		ctx, stop := context.WithCancel(h.boot)
		h.active[name] = stop
		h.units.Add(1)
		go func() {
			defer h.units.Done()
			defer h.update(func() { delete(h.active, name) })
			defer stop()
			if err := h.supervise(ctx, spec, unit["Restart"]); err != nil {
				h.logf("%s does not start: %v", name, err)
			}
		}()
	})
	return nil
}

func (h *Host) supervise(ctx context.Context, spec process.Spec, restart []string) error {
	launcher, revoke, err := h.opts.Launchers.Issue(h, Access{Privileged: true, RootMounted: true, HostPID: true})
	if err != nil {
		return err
	}
	defer revoke()
	spec.Env = append(spec.Env, EnvLauncher+"="+launcher)
	for ctx.Err() == nil {
		running, err := process.Start(spec)
		if err != nil {
			return err
		}
		select {
		case <-running.Done():
		case <-ctx.Done():
			running.Kill()
		}
		if !slices.Contains(restart, "always") && (running.ExitCode() == 0 || !slices.Contains(restart, "on-failure")) {
			break
		}
		select {
		case <-time.After(restartDelay):
		case <-ctx.Done():
		}
	}
	return nil
}

func (h *Host) stopUnit(ctx context.Context, name string) error {
	return h.await(ctx, func() bool {
		stop, active := h.active[name]
		if active {
			stop()
		}
		return !active
	})
}

func (h *Host) isActive(name string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.active[name] != nil
}

func sameContent(a, b string) bool {
	sumA, errA := checksum(a)
	sumB, errB := checksum(b)
	return errA == nil && errB == nil && sumA == sumB
}

// checksum is a cheap one: it only has to notice a wrong or partial copy of a large program.
func checksum(name string) (uint32, error) {
	file, err := os.Open(name)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	_, err = io.Copy(sum, file)
	return sum.Sum32(), err
}
