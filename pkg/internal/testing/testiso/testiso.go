// Package testiso makes real ISOs for tests.
package testiso

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

const releaseFile = `harvester: %[1]s
harvesterChart: 1.0.0
os: Harvester %[1]s
kubernetes: %[2]s
rancher: v2.14.0
monitoringChart: 1.0.0
loggingChart: 1.0.0
loggingChartHarvesterEventRouter: rancher/harvester-eventrouter:%[1]s
kubevirt: 1.7.0
rancherDependencies:
  fleet: {chart: 1.0.0, app: 1.0.0}
  fleet-crd: {chart: 1.0.0, app: 1.0.0}
  rancher-webhook: {chart: 1.0.0, app: 1.0.0}
`

// ReleaseFile returns the content of a harvester-release.yaml.
func ReleaseFile(harvester, kubernetes string) string {
	return fmt.Sprintf(releaseFile, harvester, kubernetes)
}

// Files are contents by path.
type Files map[string]string

// WriteTo writes the files below a directory.
func (f Files) WriteTo(t testing.TB, dir string) {
	t.Helper()
	for name, content := range f {
		local := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(local), 0o755))
		require.NoError(t, os.WriteFile(local, []byte(content), 0o644))
	}
}

// ISO makes an ISO of the files, and returns its path.
func (f Files) ISO(t testing.TB, options ...string) string {
	t.Helper()
	dir := t.TempDir()
	f.WriteTo(t, dir)
	return Xorriso(t, dir, options...)
}

// Xorriso makes an ISO of a directory as Harvester's build does, and returns its path.
func Xorriso(t testing.TB, dir string, options ...string) string {
	t.Helper()
	iso := filepath.Join(t.TempDir(), "disk.img")
	args := append([]string{"-no_rc", "-volid", "COS_LIVE", "-padding", "0", "-outdev", iso, "-map", dir, "/"}, options...)
	output, err := exec.Command(testenv.Program(t, "xorriso"), args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return iso
}
