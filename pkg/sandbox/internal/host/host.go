// Package host stands in for the machine of a Harvester node: a folder for its disk, and a model of
// the programs that an upgrade runs on it. No command of the real machine is ever run.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
)

const usualBootTime = 500 * time.Millisecond

// Options describe a host as it is before the upgrade.
type Options struct {
	Name string
	// Root is the folder that becomes the host's "/".
	Root string
	// Log receives the host's commands and the output of its units.
	Log   string
	State State
	CPUs  int
	// Server is set on nodes that run RKE2 as a server.
	Server bool
	// Multipath puts the state partition on a multipath device.
	Multipath bool
	// StatePartition is its size in bytes, if not the usual one.
	StatePartition int64
	// BootTime is how long a reboot keeps it down, if not the usual time.
	BootTime time.Duration
	Images   []string
	// Elemental is the content of the target release's elemental program.
	Elemental []byte
	// RootFS, if set, is an image that holds TargetOS, whether or not it is a stand-in.
	RootFS   []byte
	TargetOS string
	// Toolkit is the path of the only program that a systemd unit may run a copy of.
	Toolkit   string
	Launchers *Launchers
	// OnElemental is told of each completed elemental upgrade.
	OnElemental func(bootID string)
	// OnCommand is told of each command of a pod, before any fault meets it.
	OnCommand func(pod string, words []string)
	// OnReboot is told before a pod or a unit takes the host down.
	OnReboot func()
}

// State is what a kubelet reports about its host.
type State struct {
	Up         bool
	BootID     string
	OS         string
	Kubernetes string
}

// Host is one node's machine. Its methods are safe for concurrent use.
type Host struct {
	opts Options
	life context.Context
	end  context.CancelFunc
	// power is held from a shutdown until the next boot.
	power chan struct{}
	// background counts reboots under way, units counts running systemd units.
	background, units sync.WaitGroup

	mu            sync.Mutex
	state         State
	changed       chan struct{}
	boot          context.Context
	endBoot       context.CancelFunc
	stagedOS      string
	stagedCorrupt bool
	onFallback    bool
	bootOldOS     bool
	clockOffset   time.Duration
	diskUsed      int
	stateWritable bool
	agentHeld     bool
	loaded        loadedUnits
	active        map[string]context.CancelFunc
	images        map[string]string
	pods          map[string]*Pod
	faults        []*fault
	commands      []string
	elementalRuns int
	reboots       int
}

// New lays the host's folder out and boots it.
func New(opts Options) (*Host, error) {
	h := &Host{
		opts: opts, state: opts.State, diskUsed: 30,
		power: make(chan struct{}, 1), changed: make(chan struct{}),
		images: map[string]string{}, pods: map[string]*Pod{},
	}
	h.life, h.end = context.WithCancel(context.Background())
	for _, image := range opts.Images {
		h.Pull(image)
	}
	if h.state.BootID == "" {
		h.state.BootID = string(uuid.NewUUID())
	}
	if err := errors.Join(h.install(), h.start()); err != nil {
		return nil, fmt.Errorf("lay out host %s: %w", opts.Name, err)
	}
	return h, nil
}

// Close ends the host's units for good.
func (h *Host) Close() {
	h.update(h.end)
	h.units.Wait()
	h.background.Wait()
}

// Name is the node's name.
func (h *Host) Name() string { return h.opts.Name }

// Root is the folder that holds the host's files.
func (h *Host) Root() string { return h.opts.Root }

// Watch returns the host's state, and a channel that closes when it may have changed.
func (h *Host) Watch() (State, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state, h.changed
}

// BootID identifies the current boot.
func (h *Host) BootID() string { return read(h, &h.state.BootID) }

// OS is the name of the running operating system.
func (h *Host) OS() string { return read(h, &h.state.OS) }

// ElementalRuns counts the completed elemental upgrades.
func (h *Host) ElementalRuns() int { return read(h, &h.elementalRuns) }

// Reboots counts the boots after the first.
func (h *Host) Reboots() int { return read(h, &h.reboots) }

// AgentHeld reports whether rancher-system-agent runs with the setting that keeps it from restarting RKE2.
func (h *Host) AgentHeld() bool { return read(h, &h.agentHeld) }

// DiskUsedPercent is how full the kubelet finds the disk.
func (h *Host) DiskUsedPercent() int { return read(h, &h.diskUsed) }

// SetDiskUsedPercent changes how full the kubelet finds the disk.
func (h *Host) SetDiskUsedPercent(percent int) { h.update(func() { h.diskUsed = percent }) }

// Now is the time by the host's clock.
func (h *Host) Now() time.Time { return time.Now().Add(read(h, &h.clockOffset)) }

// SetClockOffset puts the host's clock ahead, or behind if the offset is negative.
func (h *Host) SetClockOffset(offset time.Duration) { h.update(func() { h.clockOffset = offset }) }

// BootOldOS makes boots fall back to the running OS, as they do when the new image does not start.
func (h *Host) BootOldOS(old bool) { h.update(func() { h.bootOldOS = old }) }

// Booted waits until the host is up, and returns a context that ends when it goes down.
func (h *Host) Booted(ctx context.Context) (boot context.Context, err error) {
	err = h.await(ctx, func() bool {
		boot = h.boot
		return h.state.Up
	})
	return boot, err
}

// Reboot takes the host down at once. It comes back by itself.
func (h *Host) Reboot() {
	powerOn := h.PowerOff()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() != nil {
		return
	}
	h.background.Add(1)
	go func() {
		defer h.background.Done()
		select {
		case <-time.After(cmp.Or(h.opts.BootTime, usualBootTime)):
			powerOn()
		case <-h.life.Done():
		}
	}()
}

// PowerOff takes the host down until the returned function is called.
func (h *Host) PowerOff() (powerOn func()) {
	select {
	case h.power <- struct{}{}:
	case <-h.life.Done():
		return func() {}
	}
	h.update(func() {
		h.state.Up = false
		h.endBoot()
	})
	h.logf("the host goes down")
	return sync.OnceFunc(func() {
		defer func() { <-h.power }()
		h.units.Wait()
		if h.await(h.life, func() bool { return !h.runsContainers() }) != nil {
			return
		}
		h.update(func() {
			h.onFallback = h.stagedOS != "" && (h.bootOldOS || h.stagedCorrupt)
			if h.stagedOS != "" && !h.onFallback {
				h.state.OS = h.stagedOS
			}
			h.state.BootID = string(uuid.NewUUID())
			h.reboots++
		})
		if err := h.start(); err != nil {
			h.logf("the host does not boot: %v", err)
		}
	})
}

func (h *Host) start() error {
	state, _ := h.Watch()
	if err := h.writeBootFiles(state); err != nil {
		return err
	}
	h.update(func() {
		h.boot, h.endBoot = context.WithCancel(h.life)
		h.loaded, h.active = loadedUnits{}, map[string]context.CancelFunc{}
		h.agentHeld, h.stateWritable = false, false
		h.state.Up = true
	})
	h.logf("the host is up on %s, boot %s", state.OS, state.BootID)
	return nil
}

// InstallRKE2 is rancher-system-agent applying a plan. RKE2 restarts only on a host that is up and whose agent
// is not told to leave it alone.
func (h *Host) InstallRKE2(ctx context.Context, version string) error {
	if err := h.await(ctx, func() bool { return h.state.Up && !h.agentHeld }); err != nil {
		return err
	}
	if err := errors.Join(h.writeRKE2(version), h.importStagedArchives()); err != nil {
		h.logf("RKE2 %s does not start: %v", version, err)
		return fmt.Errorf("install RKE2 %s on %s: %w", version, h.opts.Name, err)
	}
	h.update(func() { h.state.Kubernetes = releaseCandidate.ReplaceAllString(version, "") })
	h.logf("RKE2 %s is running", version)
	return nil
}

// update changes the host under its lock and wakes whoever waits on it.
func (h *Host) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	close(h.changed)
	h.changed = make(chan struct{})
}

// await blocks until the condition, which is evaluated under the lock, holds.
func (h *Host) await(ctx context.Context, condition func() bool) error {
	for ctx.Err() == nil {
		h.mu.Lock()
		met, changed := condition(), h.changed
		h.mu.Unlock()
		if met {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func read[T any](h *Host, field *T) T {
	h.mu.Lock()
	defer h.mu.Unlock()
	return *field
}

func (h *Host) logf(format string, args ...any) {
	log, err := os.OpenFile(h.opts.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return
	}
	defer log.Close()
	_, _ = fmt.Fprintln(log, time.Now().Format("15:04:05.000"), strings.TrimSpace(fmt.Sprintf(format, args...)))
}
