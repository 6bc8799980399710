package host

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/launcher"
)

const (
	oldOS, newOS = "Harvester v1.7.1", "Harvester v1.8.0"
	ctrCommand   = rke2Bin + "/ctr --address " + criSocket + " --namespace k8s.io "
	criCommand   = rke2Bin + "/crictl --runtime-endpoint unix://" + criSocket + " "
	upgrade      = "/tmp/elemental upgrade --directory /tmp/root --config-dir /tmp/config"
	// toolkit stands for the real one: it reboots its host through the launcher.
	toolkit = "#!/bin/sh\nexec \"$" + EnvLauncher + "\" \"$" + EnvRoot + "\" reboot\n"
)

var fullAccess = Access{Privileged: true, RootMounted: true, HostPID: true}

type fixture struct {
	*Host
	t       *testing.T
	session *Session
	ran     []string
}

func newFixture(t *testing.T, multipath bool) *fixture {
	dir, f := t.TempDir(), &fixture{t: t}
	self, err := os.Executable()
	require.NoError(t, err)
	launchers, err := NewLaunchers(filepath.Join(dir, "launchers"), self)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "toolkit"), []byte(toolkit), 0o700))
	f.Host, err = New(Options{
		Name: "node-1", Root: filepath.Join(dir, "root"), Log: filepath.Join(dir, "log"), Multipath: multipath,
		State: State{OS: oldOS, Kubernetes: "v1.34.3+rke2r1"}, Images: []string{"rancher/old:v1"},
		Elemental: []byte("elemental"), Toolkit: filepath.Join(dir, "toolkit"), Launchers: launchers,
		OnElemental: func(bootID string) { f.ran = append(f.ran, bootID) },
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		f.Close()
		require.NoError(t, launchers.Close())
	})
	f.session = f.Open(fullAccess)
	return f
}

func (f *fixture) run(command string) launcher.Result {
	return f.session.Run(f.t.Context(), f.Root(), strings.Fields(command), nil)
}

func (f *fixture) succeeds(command string) string {
	f.t.Helper()
	result := f.run(command)
	require.Zero(f.t, result.Code, result.Stderr)
	return result.Stdout
}

func (f *fixture) fails(command, message string) {
	f.t.Helper()
	result := f.run(command)
	require.NotZero(f.t, result.Code)
	require.Contains(f.t, result.Stderr, message)
}

func (f *fixture) write(name, content string) {
	require.NoError(f.t, f.writeFiles(0o755, map[string]string{name: content}))
}

func (f *fixture) prepareUpgrade() {
	f.write("/tmp/elemental", "elemental")
	f.write("/tmp/root/", "")
	f.write("/tmp/config/config.yaml", "upgrade: {system: {size: 3072}}")
	f.write("/usr/local/rootfs", string(RootFS(newOS)))
	f.succeeds("mount -o loop,ro /usr/local/rootfs /tmp/root")
}

func TestCommandsNeedAccess(t *testing.T) {
	f := newFixture(t, false)
	for message, access := range map[string]Access{
		"not privileged": {RootMounted: true, HostPID: true},
		"not mounted":    {Privileged: true, HostPID: true},
		"PID namespace":  {Privileged: true, RootMounted: true},
	} {
		f.session = f.Open(access)
		f.fails("systemctl daemon-reload", message)
	}
	f.session = f.Open(fullAccess)
	f.succeeds("systemctl daemon-reload")
	require.Equal(t, 125, f.session.Run(t.Context(), t.TempDir(), []string{"nproc"}, nil).Code)
	f.fails("ctr images ls", "no such file")
	f.fails("tar --version", "no such file")
}

func TestLinksResolveInsideTheHost(t *testing.T) {
	f := newFixture(t, false)
	target, err := os.Readlink(filepath.Join(f.Root(), rke2Bin))
	require.NoError(t, err)
	require.True(t, filepath.IsAbs(target))
	require.Equal(t, filepath.Join(f.Root(), target, "ctr"), f.Path(rke2Bin+"/ctr"))
	require.Equal(t, filepath.Join(f.Root(), "oem"), f.Path("/../../oem"))
}

func TestElementalNeedsAPreparedHost(t *testing.T) {
	for message, spoil := range map[string]func(*fixture){
		"exec format error":   func(f *fixture) { f.write("/tmp/elemental", "another") },
		"no root file system": func(f *fixture) { f.succeeds("umount /tmp/root") },
		"upgrade.system.size": func(f *fixture) { f.write("/tmp/config/config.yaml", "") },
		"gives no label":      func(f *fixture) { f.write(statePath+"/state.yaml", "state: {}") },
		"bad superblock":      func(f *fixture) { f.write("/usr/local/rootfs", string(RootFS(newOS)[:999])) },
		"read-only":           func(f *fixture) { f.succeeds("umount /run/cos/state") },
		"injected":            func(f *fixture) { f.Fail("elemental upgrade") },
	} {
		f := newFixture(t, true)
		f.prepareUpgrade()
		f.write("/run/cos/state/", "")
		f.succeeds("mount -L COS_STATE /run/cos/state")
		spoil(f)
		f.fails(upgrade, message)
		require.Zero(t, f.ElementalRuns())
	}
}

func TestRebootStartsTheStagedOS(t *testing.T) {
	for want, fallBack := range map[string]bool{newOS: false, oldOS: true} {
		f := newFixture(t, false)
		f.BootOldOS(fallBack)
		f.prepareUpgrade()
		f.succeeds(upgrade)
		first := f.BootID()
		require.Equal(t, []string{first}, f.ran)
		require.Equal(t, oldOS, f.OS())

		f.PowerOff()()
		require.Equal(t, want, f.OS())
		require.NotEqual(t, first, f.BootID())
		id, err := os.ReadFile(f.Path("/proc/sys/kernel/random/boot_id"))
		require.NoError(t, err)
		require.Equal(t, f.BootID()+"\n", string(id))
		require.NoFileExists(t, f.Path("/tmp/elemental"))
		require.FileExists(t, f.Path("/usr/local/rootfs"))
		active, err := os.ReadFile(f.Path(statePath + "/cOS/active.img"))
		require.NoError(t, err)
		require.Equal(t, newOS, string(active), "a boot of the fallback changes no image")
	}
}

func TestAgentDropInHoldsRKE2FromRestartToRestart(t *testing.T) {
	f := newFixture(t, false)
	installs := func(version string) bool {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if read(f.Host, &f.agentHeld) {
			time.AfterFunc(50*time.Millisecond, cancel)
		}
		return f.InstallRKE2(ctx, version) == nil
	}
	dropIn := unitDir + "/" + agentUnit + ".d"
	f.write(dropIn+"/skip.env", "INSTALL_RKE2_SKIP_ENABLE=true\n")
	f.write(dropIn+"/override.conf", "[Service]\nEnvironmentFile=-"+dropIn+"/skip.env\n")
	f.succeeds("systemctl restart rancher-system-agent")
	require.True(t, installs("v1.35.0+rke2r1"), "systemd has not read the drop-in")
	f.succeeds("systemctl daemon-reload")
	f.succeeds("systemctl restart " + agentUnit)
	require.NoError(t, os.RemoveAll(f.Path(dropIn)))
	f.succeeds("systemctl daemon-reload")
	require.False(t, installs("v1.35.1+rke2r1"), "the agent still has the variable")
	f.succeeds("systemctl restart " + agentUnit)
	require.True(t, installs("v1.35.2-rc1+rke2r1"))
	state, _ := f.Watch()
	require.Equal(t, "v1.35.2+rke2r1", state.Kubernetes)
}

func TestOnlyAConfinedUnitRuns(t *testing.T) {
	f := newFixture(t, false)
	unit := func(environment string) {
		f.write(unitDir+"/reboot.service", "[Service]\nEnvironment="+environment+"\nExecStart=/tmp/toolkit reboot\nRestart=on-failure\n")
	}
	unit("A=b")
	f.write("/tmp/toolkit", "#!/bin/sh\n")
	f.fails("systemctl start reboot", "not found")
	f.succeeds("systemctl daemon-reload")
	f.fails("systemctl start reboot", "does not set "+EnvRoot)
	unit(EnvRoot + "=/")
	f.succeeds("systemctl daemon-reload")
	f.fails("systemctl start reboot", "not a copy")

	f.write("/tmp/toolkit", toolkit)
	mend := f.Fail("reboot")
	f.succeeds("systemctl restart reboot")
	require.Eventually(t, func() bool { return strings.Count(strings.Join(f.Commands(), "\n"), "\nreboot") > 1 }, time.Minute, 10*time.Millisecond)
	require.Zero(t, f.Reboots())
	mend()
	require.Eventually(t, func() bool { return f.Reboots() == 1 }, time.Minute, 10*time.Millisecond)
}

func TestImageStore(t *testing.T) {
	f := newFixture(t, false)
	load := func(files ...string) launcher.Result {
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		for _, name := range append(files, "manifest.json") {
			const content = `[{"Config":"c.json","RepoTags":["rancher/new:v2"],"Layers":["layer.tar"]}]`
			require.NoError(t, writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))}))
			_, err := fmt.Fprint(writer, content)
			require.NoError(t, err)
		}
		require.NoError(t, writer.Close())
		return f.session.Run(t.Context(), f.Root(), strings.Fields(ctrCommand+"images import --no-unpack -"), &archive)
	}
	require.Contains(t, load("c.json").Stderr, "layer.tar is not in the archive")

	hold, loaded := f.Hold("ctr import"), make(chan launcher.Result)
	go func() { loaded <- load("c.json", "layer.tar") }()
	<-hold.Reached()
	require.NotContains(t, f.succeeds(ctrCommand+"images ls -q"), "rancher/new")
	hold.Release()
	require.Zero(t, (<-loaded).Code)
	require.Equal(t, []string{"docker.io/rancher/new:v2", "docker.io/rancher/old:v1"}, f.Images())

	f.succeeds(ctrCommand + "images rm docker.io/rancher/old:v1")
	require.Equal(t, []string{"docker.io/rancher/new:v2"}, f.Images())
	require.Equal(t, 2, strings.Count(f.succeeds(ctrCommand+"images ls -q"), "sha256:"), "the name by ID outlives the tag")
	f.succeeds(criCommand + "rmi rancher/new:v2")
	require.Empty(t, f.Images())
}

func TestRuntimeShowsAPodsEnd(t *testing.T) {
	f := newFixture(t, false)
	pod := f.AddPod("ns", "pod", "uid")
	exited := pod.StartContainer("apply", "toolkit:v1", 0)
	require.Contains(t, f.succeeds(criCommand+"ps -o json"), `"io.kubernetes.container.name":"apply"`)
	require.Contains(t, f.succeeds(ctrCommand+"containers ls"), "docker.io/library/toolkit:v1")
	exited(3)
	require.JSONEq(t, `{"containers":[]}`, f.succeeds(criCommand+"ps -o json"))
	require.Contains(t, f.succeeds(criCommand+"inspect -o json "+pod.containers["apply"].ID), `"exitCode":3`)
	require.Contains(t, f.succeeds(criCommand+"pods -o json"), "SANDBOX_READY")
	pod.Stop()
	require.Contains(t, f.succeeds(criCommand+"pods -o json"), "SANDBOX_NOTREADY")
}

func TestStatePartitionAndGrub(t *testing.T) {
	f := newFixture(t, false)
	f.fails("fallocate --dig-holes "+statePath+"/cOS/passive.img", "read-only")
	f.succeeds("mount -o remount,rw " + statePath)
	f.succeeds("fallocate --dig-holes " + statePath + "/cOS/passive.img")

	f.succeeds("grub2-editenv /oem/grubenv create")
	f.succeeds("grub2-editenv /oem/grubenv set a=1 b=2")
	f.succeeds("grub2-editenv /oem/grubenv set a=x=3")
	require.Equal(t, "b=2\na=x=3\n", f.succeeds("grub2-editenv /oem/grubenv list"))
	f.fails("grub2-editenv /oem/grubenv set c="+strings.Repeat("c", grubBlockSize), "too small")
}

func TestElementalSucceedsOnASmallPartitionAndTheOSDoesNotBoot(t *testing.T) {
	for want, remedy := range map[string]string{
		oldOS: "nproc",
		newOS: "mount -o remount,rw " + statePath + " && rm " + statePath + "/cOS/passive.img",
	} {
		f := newFixture(t, false)
		f.opts.StatePartition = 8 << 30
		f.fails("rm "+statePath+"/cOS/passive.img", "read-only")
		require.NoError(t, f.Shell(t.Context(), remedy))
		f.prepareUpgrade()
		f.succeeds(upgrade)
		f.PowerOff()()
		require.Equal(t, want, f.OS())
	}
}
