package project

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/Masterminds/semver/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// Every line of our go.mod counts in Harvester's, also those of modules that only the sandbox uses.
func TestEmbeddingRaisesNoModuleOfHarvesters(t *testing.T) {
	versionsIn := func(path string) map[string]*semver.Version {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		versions := map[string]*semver.Version{}
		for _, line := range regexp.MustCompile(`(?m)^\t?(\S+) (v\S+)`).FindAllStringSubmatch(string(content), -1) {
			versions[line[1]] = semver.MustParse(line[2])
		}
		require.NotEmpty(t, versions)
		return versions
	}
	theirs := versionsIn("testdata/harvester-modules.txt")
	for module, ours := range versionsIn(filepath.Join(testenv.Root(t), "go.mod")) {
		if theirs[module] != nil {
			assert.False(t, ours.GreaterThan(theirs[module]), "%s %s is newer than Harvester's %s", module, ours, theirs[module])
		}
	}
}
