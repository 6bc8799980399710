package project

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// packager is a checkout whose compiler and docker are stubs. Package dist tests a real release.
type packager struct{ *checkout }

func newPackager(t *testing.T) packager {
	p := packager{&checkout{t: t, root: t.TempDir(), pathDir: t.TempDir()}}
	for _, dir := range []string{"scripts", "deploy"} {
		require.NoError(t, os.CopyFS(p.path(dir), os.DirFS(filepath.Join(testenv.Root(t), dir))))
	}
	for _, name := range []string{"LICENSE", ".dapper"} {
		p.write(p.path(name), p.read(filepath.Join(testenv.Root(t), name)))
	}
	p.write(p.path("scripts/build"), `#!/bin/sh
mkdir -p "$OUTPUT"
for name in upgrade-manager upgrade-toolkit upgrade-sandbox kubectl-upgradeplan; do echo "$ARCH" >"$OUTPUT/$name"; done
`)
	p.putOnPath("docker", "#!/bin/sh\necho \"$*\" >>docker.log\n[ \"$1\" != save ] || echo image >\"$3\"\n")
	require.NoError(t, os.MkdirAll(p.tool(""), 0o755))
	require.NoError(t, os.Symlink(testenv.Program(t, "helm"), p.tool("helm")))
	for _, name := range strings.Fields("awk bash chmod cp dirname gzip install ls mkdir mktemp mv rm sed sha256sum tar") {
		require.NoError(t, os.Symlink(testenv.Program(t, name), filepath.Join(p.pathDir, name)))
	}
	return p
}

func (p packager) path(name string) string { return filepath.Join(p.root, name) }

func (p packager) script(line string, env ...string) (string, error) {
	words := strings.Fields(line)
	command := exec.Command(p.path(words[0]), words[1:]...)
	command.Env = append([]string{"PATH=" + p.pathDir, "HOME=" + p.root, "ARCH=amd64"}, env...)
	output, err := command.CombinedOutput()
	return string(output), err
}

func TestVersionGivesATagAndAChartVersion(t *testing.T) {
	p := newPackager(t)
	for version, want := range map[string][]string{
		"":               {"VERSION=dev", "TAG=dev", "CHART_VERSION=0.0.0-dev"},
		"v1.2.3":         {"TAG=v1.2.3", "CHART_VERSION=1.2.3"},
		"1.2.3-rc1":      {"TAG=1.2.3-rc1", "CHART_VERSION=1.2.3-rc1"},
		"v1.2.3+b4":      {"TAG=v1.2.3-b4", "CHART_VERSION=1.2.3+b4"},
		"01234567":       {"TAG=01234567", "CHART_VERSION=0.0.0-g01234567"},
		"0a1b2c3d-dirty": {"TAG=0a1b2c3d-dirty", "CHART_VERSION=0.0.0-g0a1b2c3d-dirty"},
	} {
		output, err := p.script("scripts/version", "VERSION="+version)
		require.NoError(t, err, output)
		assert.Subset(t, strings.Fields(output), want)
	}
}

func TestPackageNamesOneImageThroughout(t *testing.T) {
	p := newPackager(t)
	p.write(p.path("dist/of-an-earlier-release"), "")
	// A commit can read as a number.
	output, err := p.script("scripts/package", "VERSION=01234567", "REPO=mirror.example:5000/lab", "CHART_REPOSITORY=http://mirror.example/a?b&c")
	require.NoError(t, err, output)

	const image = "mirror.example:5000/lab/harvester-upgrade-toolkit:01234567"
	for _, arch := range []string{"amd64", "arm64"} {
		assert.Contains(t, p.read(p.path("docker.log")), "--platform linux/"+arch+" --tag "+image+" ")
		assert.FileExists(t, p.path("dist/harvester-upgrade-toolkit-01234567-"+arch+".tar.gz"))
	}
	assert.Contains(t, p.read(p.path("dist/install.yaml")), `image: "`+image+`"`)
	assert.Contains(t, p.read(p.path("dist/addon.yaml")), "  repo: http://mirror.example/a?b&c\n")
	assert.Contains(t, p.read(p.path("dist/addon.yaml")), "  version: 0.0.0-g01234567\n")
	assert.NoFileExists(t, p.path("dist/of-an-earlier-release"))
}

func TestPackageThatFailsKeepsTheEarlierRelease(t *testing.T) {
	p := newPackager(t)
	p.write(p.path("dist/earlier"), "")
	p.putOnPath("docker", "#!/bin/sh\necho no engine >&2\nexit 1\n")
	for setting, message := range map[string]string{
		"ARCHES=amd64 s390x": "not s390x",
		"ARCHES= ":           "names no architecture",
		"VERSION=release/1":  "cannot be an image's tag",
		"BUILDER=kaniko":     "not kaniko",
		"BUILDER=buildah":    "install buildah",
		"BUILDER=docker":     "no engine",
	} {
		output, err := p.script("scripts/package", setting)
		assert.Error(t, err, setting)
		assert.Contains(t, output, message)
		assert.FileExists(t, p.path("dist/earlier"))
	}
}

func TestDapperIsUsedOnlyWithAnEngine(t *testing.T) {
	p := newPackager(t)
	p.write(p.path("scripts/target"), "#!/bin/sh\necho \"host $*\"\n")
	run := func(env ...string) string {
		output, err := p.script(".dapper target -v", env...)
		require.NoError(t, err, output)
		return output
	}
	assert.Equal(t, "host -v\n", run())
	p.putOnPath("dapper", "#!/bin/sh\necho \"dapper $*\"\n")
	assert.Equal(t, "dapper --mode bind -- target -v\n", run())
	assert.Equal(t, "host -v\n", run("USE_DAPPER=false"))
	p.putOnPath("docker", "#!/bin/sh\nexit 1\n")
	assert.Equal(t, "host -v\n", run())
}
