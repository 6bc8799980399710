package release

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const releaseFile = `harvester: v1.8.0
harvesterChart: 1.10
os: Harvester v1.8.0   # as the Node shows it
kubernetes: v1.35.2+rke2r1
rancher: v2.14.0
monitoringChart: 108.0.2+up77.9.1
loggingChart: 108.0.1+up4.10.0
loggingChartHarvesterEventRouter: rancher/harvester-eventrouter:v1.8.0
kubevirt: 1.7.0-1.1
minUpgradableVersion: ''
keyOfALaterRelease: {any: [thing]}
rancherDependencies:
  fleet: {chart: 109.0.0+up0.15.0, app: 0.15.0}
  fleet-crd: {chart: 109.0.0+up0.15.0, app: 0.15.0}
  rancher-webhook: {chart: 109.0.0+up0.10.0, app: 0.10.0}
`

func TestParse(t *testing.T) {
	clean, err := Parse([]byte(releaseFile))
	require.NoError(t, err)
	assert.Equal(t, "Harvester v1.8.0", clean.OS)
	assert.Equal(t, "1.10", clean.HarvesterChart)
	assert.Equal(t, "0.10.0", clean.RancherDependencies["rancher-webhook"].App)

	fromWindows, err := Parse([]byte("\ufeff" + strings.ReplaceAll(releaseFile, "\n", "\r\n")))
	require.NoError(t, err)
	assert.Equal(t, clean, fromWindows)
}

func TestParseNamesTheCause(t *testing.T) {
	without := strings.NewReplacer("os: ", "x: ", "  fleet-crd:", "  y:").Replace(releaseFile)
	for content, cause := range map[string]string{
		without:                   "lacks os, rancherDependencies.fleet-crd.chart, rancherDependencies.fleet-crd.app",
		"":                        "lacks harvester, ",
		"<html>Not Found</html>":  "is not valid",
		releaseFile + "os: other": "already defined",
		releaseFile + strings.Repeat("#", MaxMetadataSize): "larger than",
	} {
		_, err := Parse([]byte(content))
		assert.ErrorContains(t, err, cause)
	}
}

func TestParseImageList(t *testing.T) {
	assert.Equal(t, []string{"a/b:1", "c/d:2"}, ParseImageList([]byte("\ufeffc/d:2\r\n\r\n# note\r a/b:1 \nc/d:2")))
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(releaseFile))
	f.Fuzz(func(t *testing.T, content []byte) {
		if parsed, err := Parse(content); err == nil {
			require.NotEmpty(t, parsed.Metadata().OS)
			require.NotEmpty(t, parsed.RancherDependencies["fleet"].Chart)
		}
		for _, image := range ParseImageList(content) {
			require.Equal(t, strings.TrimSpace(image), image)
			require.NotEmpty(t, image)
		}
	})
}
