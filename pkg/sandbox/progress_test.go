package sandbox

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestProgressPrintsEachChangeOnce(t *testing.T) {
	var out strings.Builder
	display, now := newProgress(&out), time.Now()
	const phases = "phaseTransitionTimestamps: [{phase: Initializing}, {phase: Initialized}]"
	for _, status := range []string{
		phases + ", blockers: [{reason: Brief}]",
		phases + ", nodeUpgradeStatuses: {a: {state: PreDraining}}, blockers: [{reason: Lasting, node: a, message: why}]",
		phases + ", nodeUpgradeStatuses: {a: {state: PreDraining}}, blockers: [{reason: Lasting, node: a, message: why}]",
		phases + ", nodeUpgradeStatuses: {a: {state: PreDrained}}, blockers: [{reason: Lasting, node: a, message: why}]",
	} {
		var p plan
		require.NoError(t, yaml.Unmarshal([]byte("status: {"+status+"}"), &p))
		display.show(&p, now)
		now = now.Add(blockerPatience)
	}
	require.Equal(t, "Initializing\nInitialized\na: PreDraining\nblocker a Lasting: why\na: PreDrained\n",
		regexp.MustCompile(`(?m)^ *[\d.]+s +`).ReplaceAllString(out.String(), ""))
}
