package project

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// Alerts link to these headings.
func TestTroubleshootingHasEachBlockerReason(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "troubleshooting.md"))
	require.NoError(t, err)
	var headings []string
	for _, match := range regexp.MustCompile(`(?m)^### (\w+)$`).FindAllSubmatch(page, -1) {
		headings = append(headings, string(match[1]))
	}

	listed := slices.Concat(slices.Collect(maps.Values(reasons.ByClass))...)
	assert.ElementsMatch(t, append(listed, "Stalled", "Failed"), headings)
}

func TestEachReasonHasAClass(t *testing.T) {
	source, err := os.ReadFile(filepath.Join(testenv.Root(t), "pkg/internal/contract/reasons/reasons.go"))
	require.NoError(t, err)
	var declared []string
	for _, match := range regexp.MustCompile(`= "(\w+)"`).FindAllSubmatch(source, -1) {
		declared = append(declared, string(match[1]))
	}
	assert.ElementsMatch(t, declared, slices.Concat(slices.Collect(maps.Values(reasons.ByClass))...))
}
