package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/faults"
)

// The command judges the run. scripts/soak runs more seeds, on more nodes and with other faults.
func TestTheUpgradeOutlastsAnOperator(t *testing.T) {
	testenv.Program(t, "kubectl")
	vms, err := os.ReadFile("testdata/operator/vms.yaml")
	require.NoError(t, err)
	c := prepare(t, string(vms))
	t.Cleanup(func() { c.describeIfFailed(t) })

	program := filepath.Join(testenv.Binaries(t), "upgrade-sandbox")
	report, err := rehearse(t.Context(), program, c.dir, string(vms), 1, "--faults", "operator", "--seed", "4")
	require.NoError(t, err)
	assert.Greater(t, report.Strikes[faults.Operator], 1)
	assert.NotEmpty(t, report.Counts.Stopped)
}
