// Package dist tests a release as its users get it. scripts/test-package runs it.
package dist

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

const chartName = "harvester-upgrade-manager"

// release is a folder that scripts/package wrote, with the versions that its chart states.
type release struct {
	dir        string
	Version    string `json:"version"`
	AppVersion string `json:"appVersion"`
}

func openRelease(t *testing.T) release {
	r := release{dir: os.Getenv("DIST_DIR")}
	if r.dir == "" {
		t.Skip("scripts/test-package runs this after scripts/package")
	}
	charts := r.files(t, chartName+"-*.tgz")
	require.Len(t, charts, 1)
	require.NoError(t, yaml.Unmarshal([]byte(run(t, testenv.Program(t, "helm"), "show", "chart", charts[0])), &r))
	return r
}

func (r release) path(name string) string { return filepath.Join(r.dir, name) }

func (r release) files(t *testing.T, pattern string) []string {
	files, err := filepath.Glob(r.path(pattern))
	require.NoError(t, err)
	require.NotEmpty(t, files, pattern)
	return files
}

// image is the one that the chart deploys by default.
func (r release) image(t *testing.T) string {
	var values struct{ Image struct{ Repository string } }
	chart := r.path(chartName + "-" + r.Version + ".tgz")
	require.NoError(t, yaml.Unmarshal([]byte(run(t, testenv.Program(t, "helm"), "show", "values", chart)), &values))
	return values.Image.Repository + ":" + r.AppVersion
}

// assertVersion checks what --version printed. A tag has a dash where a version has a plus.
func (r release) assertVersion(t *testing.T, printed string) {
	assert.Contains(t, strings.ReplaceAll(printed, "+", "-"), " "+r.AppVersion+" (")
}

// unpack extracts an archive into a new folder outside the checkout.
func unpack(t *testing.T, archive string) string {
	dir := t.TempDir()
	run(t, "tar", "--extract", "--preserve-permissions", "--file", archive, "--directory", dir)
	return dir
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	return output(t, exec.Command(program, args...))
}

func output(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	command.Stderr = &stderr
	stdout, err := command.Output()
	require.NoError(t, err, "%s\n%s%s", command, stdout, stderr.String())
	return string(stdout)
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func TestChecksumsCoverEveryFile(t *testing.T) {
	r := openRelease(t)
	check := exec.Command("sha256sum", "--check", "--strict", "SHA256SUMS")
	check.Dir, check.Env = r.dir, []string{"LC_ALL=C"}
	checked := output(t, check)
	for _, file := range r.files(t, "*") {
		if name := filepath.Base(file); name != "SHA256SUMS" {
			assert.Contains(t, checked, name+": OK")
		}
	}
}
