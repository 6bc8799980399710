package dist

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

var imagePrograms = []string{"upgrade-manager", "upgrade-toolkit"}

func (r release) imageArchive(arch string) string {
	return "harvester-upgrade-toolkit-" + r.AppVersion + "-" + arch + ".tar.gz"
}

func TestImagesHoldWhatThePodsNeed(t *testing.T) {
	r := openRelease(t)
	for _, archive := range r.files(t, r.imageArchive("*")) {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			dir := unpack(t, archive)
			var manifests []struct {
				Config           string
				RepoTags, Layers []string
			}
			require.NoError(t, json.Unmarshal([]byte(read(t, filepath.Join(dir, "manifest.json"))), &manifests))
			require.Len(t, manifests, 1)
			require.Len(t, manifests[0].RepoTags, 1)
			assert.Equal(t, r.image(t), strings.TrimPrefix(manifests[0].RepoTags[0], "docker.io/"))

			var image struct {
				Architecture string
				Config       struct{ User string }
			}
			require.NoError(t, json.Unmarshal([]byte(read(t, filepath.Join(dir, manifests[0].Config))), &image))
			assert.Equal(t, r.imageArchive(image.Architecture), filepath.Base(archive))
			assert.Equal(t, "0:0", image.Config.User)

			require.Len(t, manifests[0].Layers, 1)
			root := unpack(t, filepath.Join(dir, manifests[0].Layers[0]))
			assertMode := func(name string, want fs.FileMode) {
				info, err := os.Stat(filepath.Join(root, name))
				require.NoError(t, err)
				assert.Equal(t, want, info.Mode(), name)
			}
			assertMode("tmp", fs.ModeDir|fs.ModeSticky|0o777)
			assertMode("usr", fs.ModeDir|0o755)
			assertMode("usr/bin", fs.ModeDir|0o755)
			for _, name := range imagePrograms {
				assertMode("usr/bin/"+name, 0o755)
				assertStatic(t, filepath.Join(root, "usr/bin", name), image.Architecture)
			}
		})
	}
}

func assertStatic(t *testing.T, path, arch string) {
	program, err := elf.Open(path)
	require.NoError(t, err)
	defer program.Close()
	assert.Equal(t, map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[arch], program.Machine, path)
	assert.Nil(t, program.Section(".interp"), "%s needs a loader", path)
}

// The plugins that would touch the machine outside the test's folder are off.
const containerdConfig = `version = 2
root = "%[1]s/root"
state = "%[1]s/state"
disabled_plugins = [
  "io.containerd.internal.v1.opt", "io.containerd.grpc.v1.cri", "io.containerd.nri.v1.nri",
  "io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime",
  "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.overlayfs",
]
grpc.address = "%[1]s/containerd.sock"
`

func TestImageRunsUnderContainerd(t *testing.T) {
	r := openRelease(t)
	if os.Geteuid() != 0 {
		testenv.Skip(t, "running a container takes root")
	}
	testenv.Program(t, "runc")
	// A folder named after the test would be too long for a socket's path.
	dir, err := os.MkdirTemp("", "containerd")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	startContainerd(t, dir)
	ctr := func(args ...string) string {
		return run(t, testenv.Program(t, "ctr"), append([]string{"--address", dir + "/containerd.sock", "--namespace=k8s.io"}, args...)...)
	}

	archive := filepath.Join(dir, "image.tar")
	require.NoError(t, os.WriteFile(archive, []byte(run(t, "gzip", "-dc", r.path(r.imageArchive(runtime.GOARCH)))), 0o600))
	ctr("images", "import", "--snapshotter=native", archive)
	image := strings.TrimSpace(ctr("images", "list", "--quiet"))
	require.Equal(t, r.image(t), strings.TrimPrefix(image, "docker.io/"), "the kubelet would look for another name")

	for _, program := range imagePrograms {
		// runc names a cgroup after the container, so the name must be this run's own.
		name := filepath.Base(dir) + "-" + program
		r.assertVersion(t, ctr("run", "--rm", "--read-only", "--snapshotter=native", "--cgroup=",
			"--runc-root", dir+"/runc", "--fifo-dir", dir+"/fifo", image, name, program, "--version"))
	}
}

func startContainerd(t *testing.T, dir string) {
	config := filepath.Join(dir, "config.toml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, containerdConfig, dir), 0o600))
	daemon := exec.Command(testenv.Program(t, "containerd"), "--config", config)
	background(t, daemon, syscall.SIGTERM, filepath.Join(dir, "containerd.sock"))
}

// background starts a program, waits until it has made a file, and signals it when the test ends.
func background(t *testing.T, command *exec.Cmd, stop os.Signal, readyFile string) {
	var log strings.Builder
	command.Stdout, command.Stderr = &log, &log
	require.NoError(t, command.Start())
	ended := make(chan struct{})
	go func() {
		_ = command.Wait()
		close(ended)
	}()
	t.Cleanup(func() {
		_ = command.Process.Signal(stop)
		<-ended
		if !assert.True(t, command.ProcessState.Success(), "%s: %s", command, command.ProcessState) || t.Failed() {
			t.Log(log.String())
		}
	})
	for limit := time.After(10 * time.Minute); ; {
		select {
		case <-ended:
			require.FailNow(t, "the program ended before it was ready")
		case <-limit:
			require.FailNow(t, "the program did not become ready")
		case <-time.After(100 * time.Millisecond):
			if _, err := os.Stat(readyFile); err == nil {
				return
			}
		}
	}
}
