// Package machine runs one of a sandbox's nodes as a QEMU guest, with a real kernel, systemd, containerd and
// kubelet. scripts/build-machine builds it from the files in guest/. Its network ends at a gateway in this process.
package machine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Guest says what to make a machine of.
type Guest struct {
	// Node is the one that it is.
	Node string
	// Parts is the folder that scripts/build-machine has filled.
	Parts string
	// Image is the name of the toolkit's image, and ImageArchive the tar that holds it.
	Image        string
	ImageArchive []byte
}

// Options join a guest to a sandbox.
type Options struct {
	Guest
	// Dir receives the disks. Log receives the console and the journal, and at the end the pods' logs.
	Dir, Log string
	// ISO is the path of what the repo's volume holds.
	ISO string
	// Kubernetes is the RKE2 version to begin with.
	Kubernetes string
	// Images are pulled at the start.
	Images []string
	// API is an administrator's configuration for the front.
	API *rest.Config
	// Endpoint gives the address of a ready pod behind a Service's port.
	Endpoint func(namespace, service, port string) (string, error)
	// OnElemental is told of each completed elemental upgrade, and OnReboot of each reboot that the guest makes.
	OnElemental func(bootID string)
	OnReboot    func()
}

// Moment is a point of an upgrade at which the power can be cut.
type Moment string

// The guest's elemental announces all but the first.
const (
	// Preloading is when the images are imported, and half of the OS is downloaded.
	Preloading Moment = "preloading"
	// WritingOS is when the new image is mounted and still empty.
	WritingOS Moment = "writing-os"
	// NoActiveImage is when the active image has become the fallback, and the new one has not taken its place.
	NoActiveImage Moment = "no-active-image"
	// OSWritten is when elemental has done everything but exit.
	OSWritten Moment = "os-written"
)

// Machine is a guest that boots again whenever it goes down. Its methods are safe for concurrent use.
type Machine struct {
	opts    Options
	client  kubernetes.Interface
	gateway *gateway

	mu   sync.Mutex
	boot *boot
	// cuts are the moments at which the power is still to be cut.
	cuts                   map[Moment]bool
	reboots, elementalRuns int
}

// Start returns once the guest has booted. Its kubelet starts with Join.
func Start(ctx context.Context, opts Options) (_ *Machine, err error) {
	m := &Machine{opts: opts, cuts: map[Moment]bool{}}
	if m.client, err = kubernetes.NewForConfig(opts.API); err != nil {
		return nil, err
	}
	if m.gateway, err = startGateway(m); err != nil {
		return nil, err
	}
	if err = errors.Join(m.makeDisks(), m.publishAuthority(ctx)); err == nil {
		m.boot, err = m.powerOn(ctx)
	}
	if err != nil {
		m.gateway.close()
		return nil, err
	}
	if err := m.adoptNode(ctx); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// makeDisks copies the installed disks, and puts what is this sandbox's own on the OEM partition.
func (m *Machine) makeDisks() error {
	const script = `
ln -s "$1" parts
cp --sparse=always parts/state.img parts/persistent.img .
install -D -o 107 -g 107 -m 660 "$2" oem/sandbox/volume/disk.img
mke2fs -q -t ext4 -L COS_OEM -d oem oem.img 1G
rm -r oem`
	own := filepath.Join(m.opts.Dir, "oem", "sandbox")
	kubeconfig, err := m.gateway.kubeconfig()
	err = errors.Join(err, os.MkdirAll(own, 0o755))
	for name, content := range map[string][]byte{
		"hostname": []byte(m.opts.Node + "\n"), "kubeconfig": kubeconfig, "toolkit.tar": m.opts.ImageArchive,
		"../harvester.config": fmt.Appendf(nil, "os:\n  hostname: %s\n", m.opts.Node),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(own, name), content, 0o600))
	}
	if err != nil {
		return err
	}
	command := exec.Command("sh", "-ec", script, "sh", m.opts.Parts, m.opts.ISO)
	command.Dir = m.opts.Dir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("make the guest's disks: %w: %s", err, output)
	}
	return nil
}

// Join installs RKE2 and the images that a node has before an upgrade.
func (m *Machine) Join(ctx context.Context) error {
	_, err := m.Shell(ctx, fmt.Sprintf(`
cd /var/lib/rancher/rke2/agent
cp /oem/sandbox/kubeconfig kubelet.kubeconfig
ln -s /oem/sandbox/toolkit.tar images
install-rke2 %s
rm images/toolkit.tar
for image in %s; do crictl --runtime-endpoint unix:///run/k3s/containerd/containerd.sock pull $image; done
sync`, m.opts.Kubernetes, strings.Join(m.opts.Images, " ")))
	return err
}

// Run boots the guest again whenever it has gone down, until ctx ends.
func (m *Machine) Run(ctx context.Context) error {
	for {
		last := m.current()
		select {
		case <-ctx.Done():
			return nil
		case <-last.qemu.Done():
		}
		last.close()
		if !last.cut.Load() {
			// A panic of the kernel ends QEMU as a reboot does.
			if log := m.Log(); last.qemu.ExitCode() != 0 || strings.Contains(log, "Kernel panic") {
				return fmt.Errorf("the guest has crashed:\n%s", tail(log))
			}
			m.opts.OnReboot()
			m.update(func() { m.reboots++ })
		}
		err := m.reportDown(ctx)
		if err == nil {
			last, err = m.powerOn(ctx)
		}
		if err != nil && ctx.Err() == nil {
			return err
		} else if err == nil {
			m.update(func() { m.boot = last })
		}
	}
}

// Close keeps the end of each pod's log, and discards the guest. Run must have returned.
func (m *Machine) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), glanceLimit)
	defer cancel()
	logs, err := m.Shell(ctx, "tail --verbose --lines=40 /var/log/pods/*/*/*.log")
	if err != nil {
		logs = err.Error()
	}
	m.current().close()
	m.gateway.close()
	return errors.Join(os.WriteFile(strings.TrimSuffix(m.opts.Log, ".log")+"-pods.log", []byte(logs), 0o600), os.RemoveAll(m.opts.Dir))
}

// Shell runs a script as root, and gives its output. It fails while the guest is down.
func (m *Machine) Shell(ctx context.Context, script string) (string, error) {
	return m.current().shell(ctx, script)
}

// InstallRKE2 restarts containerd and the kubelet as another version, which may differ only after the "+".
func (m *Machine) InstallRKE2(ctx context.Context, version string) error {
	_, err := m.Shell(ctx, "install-rke2 "+version)
	return err
}

// AgentHeld reports whether rancher-system-agent runs with the setting that keeps it from restarting RKE2.
func (m *Machine) AgentHeld() bool {
	_, err := m.Shell(context.Background(),
		"grep -zx INSTALL_RKE2_SKIP_ENABLE=true /proc/$(systemctl show --property=MainPID --value rancher-system-agent)/environ")
	return err == nil
}

// Reach gives a loopback address that leads to an address in the guest.
func (m *Machine) Reach(address string) (string, error) { return m.current().forward(address) }

// Kubelet serves the API of the guest's kubelet, to callers that have been authorised.
func (m *Machine) Kubelet() http.Handler { return m.gateway.kubelet() }

// CutPowerAt cuts the power when each of the moments first comes.
func (m *Machine) CutPowerAt(moments ...Moment) {
	m.update(func() {
		for _, moment := range moments {
			m.cuts[moment] = true
		}
	})
}

// Counts are of the reboots that the guest has made, its completed elemental upgrades and the cuts still to come.
func (m *Machine) Counts() (reboots, elementalRuns, pendingCuts int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reboots, m.elementalRuns, len(m.cuts)
}

// Log is all that the console and the journal have shown.
func (m *Machine) Log() string {
	content, _ := os.ReadFile(m.opts.Log) // There is none before the first boot.
	return string(content)
}

// reached is called while the guest waits at a moment.
func (m *Machine) reached(moment Moment) {
	boot, cut := m.current(), false
	if moment == OSWritten {
		m.opts.OnElemental(boot.id)
		m.update(func() { m.elementalRuns++ })
	}
	m.update(func() {
		cut = m.cuts[moment]
		delete(m.cuts, moment)
	})
	if cut {
		boot.cut.Store(true)
		boot.qemu.Kill()
	}
}

func (m *Machine) current() *boot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.boot
}

func (m *Machine) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func tail(log string) string { return log[max(0, len(log)-4000):] }
