package host_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
)

func TestNeedsARoot(t *testing.T) {
	for _, root := range []string{"", "host", filepath.Join(t.TempDir(), "absent")} {
		_, err := host.New(root, "")
		assert.ErrorContains(t, err, "HARVESTER_UPGRADE_HOST_ROOT")
	}
}

func TestLinksResolveAsOnTheHost(t *testing.T) {
	h := fixture.NewHost(t, "old")
	h.Put(fixture.Files{"/data/v1/bin/ctr": "ctr"})
	for name, target := range map[string]string{"etc/bin": "/data/v1/bin", "etc/up": "../../../data", "loop": "/loop"} {
		require.NoError(t, os.Symlink(target, filepath.Join(h.Root, name)))
	}
	for name, resolved := range map[string]string{
		"/etc/bin/ctr": "data/v1/bin/ctr", "/etc/up/new/file": "data/new/file", "/etc/bin/../x": "data/v1/x", "/../../x": "x",
	} {
		local, err := h.Path(name)
		require.NoError(t, err)
		assert.Equal(t, filepath.Join(h.Root, resolved), local)
	}
	_, err := h.Path("/loop")
	assert.ErrorIs(t, err, syscall.ELOOP)

	require.NoError(t, h.Remove("/etc/bin"))
	assert.FileExists(t, filepath.Join(h.Root, "data/v1/bin/ctr"), "removing a link spares its target")
	assert.Error(t, h.Remove("/etc/.."))
}

func TestNoWriteLeavesTheRoot(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		around := t.TempDir()
		root := filepath.Join(around, "a", "root")
		require.NoError(rt, os.MkdirAll(filepath.Join(root, "dir"), 0o755))
		h, err := host.New(root, "")
		require.NoError(rt, err)
		paths := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"", "..", "dir", "x", "y", "new", around}), 1, 4),
			func(parts []string) string { return strings.Join(parts, "/") })
		for _, link := range []string{"x", "dir/y"} {
			_ = os.Symlink(paths.Draw(rt, link), filepath.Join(root, link))
		}
		_ = h.Write(paths.Draw(rt, "name"), "content")
		for name := range fixture.ReadTree(t, around) {
			require.True(rt, strings.HasPrefix(name, "/a/root/"), name)
		}
	})
}

func TestWriteReplacesAtomicallyAndKeepsTheMode(t *testing.T) {
	h := fixture.NewHost(t, "old")
	h.Put(fixture.Files{"/real/file": "before", "/real/.file.upgrade-new": "left by a killed pod"})
	local := filepath.Join(h.Root, "real/file")
	require.NoError(t, os.Chmod(local, 0o640))
	require.NoError(t, os.Symlink("/real/file", filepath.Join(h.Root, "link")))
	original, err := os.Stat(local)
	require.NoError(t, err)

	require.NoError(t, h.Write("/link", "before"))
	same, _ := os.Stat(local)
	assert.True(t, os.SameFile(original, same), "the same content is not written again")

	require.NoError(t, h.Write("/link", "after"))
	replaced, _ := os.Stat(local)
	assert.False(t, os.SameFile(original, replaced), "the old file is never written into")
	assert.Equal(t, fs.FileMode(0o640), replaced.Mode())
	assert.Equal(t, fixture.Files{"/file": "after"}, fixture.ReadTree(t, filepath.Dir(local)))

	require.NoError(t, h.WriteIfAbsent("/link", "ignored"))
	require.NoError(t, h.WriteIfAbsent("/real/empty", ""))
	assert.Equal(t, fixture.Files{"/file": "after", "/empty": ""}, fixture.ReadTree(t, filepath.Dir(local)))
}

func TestACommandGetsItsInputAndVariables(t *testing.T) {
	h := fixture.NewHost(t, "old")
	h.Play("ctr", `echo "$NAME $(wc -c)"; exit`)
	output, err := h.Exec(t.Context(), host.Command{Args: []string{"ctr"}, Env: []string{"NAME=value"}, Stdin: strings.NewReader(strings.Repeat("x", 3_000_000))})
	require.NoError(t, err)
	assert.Equal(t, "value 3000000\n", output)
}

func TestFailedCommandsSayWhy(t *testing.T) {
	h := fixture.NewHost(t, "old")
	h.Play("systemctl", "seq 10000 >&2; echo 'Unit not found' >&2; exit 5")
	err := h.Run(t.Context(), "systemctl", "restart", "x")
	assert.ErrorAs(t, err, new(*host.CommandError))
	assert.Regexp(t, `(?s)^systemctl restart x: exit status 5: \d+\n.*Unit not found$`, err.Error())
	assert.Less(t, len(err.Error()), 1200)

	h.Play("mount", "exec sleep 600")
	_, err = h.Exec(t.Context(), host.Command{Args: []string{"mount"}, Limit: 50 * time.Millisecond})
	assert.ErrorContains(t, err, "did not end within 50ms")
}

const showRoot = `package main

import "os"

func main() {
	name, _ := os.ReadFile("etc/os-release")
	os.Stdout.WriteString(string(name) + os.Getenv("POD_VARIABLE") + os.Args[1])
}
`

func TestWithoutALauncherProgramsRunInTheHostsRoot(t *testing.T) {
	root, source := t.TempDir(), t.TempDir()
	fixture.Files{"main.go": showRoot}.WriteTo(t, source)
	fixture.Files{"etc/os-release": "the host's ", "usr/bin/.keep": ""}.WriteTo(t, root)
	build := exec.Command("go", "build", "-o", filepath.Join(root, "opt/show"), "main.go")
	build.Dir = source
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.NoError(t, os.Symlink("/opt/show", filepath.Join(root, "usr/bin/show")))
	t.Setenv("POD_VARIABLE", "leaked ")
	h, err := host.New(root, "")
	require.NoError(t, err)

	assert.ErrorContains(t, h.Run(t.Context(), "true"), "the host has no such program")
	shown, err := h.Output(t.Context(), "show", "argument")
	if os.Geteuid() != 0 {
		assert.ErrorIs(t, err, syscall.EPERM, "the program must not run outside the root instead")
		return
	}
	require.NoError(t, err)
	assert.Equal(t, "the host's argument", shown)
}
