package metrics

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// The newer plan was refused because the older one runs.
const plans = `
- metadata: {name: up, creationTimestamp: "2026-05-02T22:00:00Z"}
  spec: {version: v1.8.0}
  status:
    previousVersion: v1.7.1
    currentPhase: NodeUpgrading
    phaseTransitionTimestamps:
    - {phase: ClusterUpgrading, phaseTransitionTimestamp: "2026-05-02T22:00:00Z"}
    - {phase: NodeUpgrading, phaseTransitionTimestamp: "2026-05-02T22:10:00Z"}
    conditions: [{type: Stalled, status: "True", reason: Slow}]
    nodeUpgradeStatuses: {a: {state: PreDraining}, b: {state: PostDrained}, c: {state: PostDrained}}
    blockers:
    - {reason: Slow, node: a, since: "2026-05-02T22:20:00Z"}
    - {reason: Slow, node: a, since: "2026-05-02T22:50:00Z"}
- metadata: {name: refused, creationTimestamp: "2026-05-02T22:30:00Z"}
  spec: {image: iso}
  status:
    currentPhase: Failed
    phaseTransitionTimestamps: [{phase: Failed, phaseTransitionTimestamp: "2026-05-02T22:30:02Z"}]
    conditions: [{type: Available, status: "False"}]
    blockers: [{reason: Old}]
`

func scrape(t *testing.T, readErr error) (series []string) {
	var list []*v1beta1.UpgradePlan
	require.NoError(t, yaml.UnmarshalStrict([]byte(plans), &list))
	reply := httptest.NewRecorder()
	handler(func(context.Context) ([]*v1beta1.UpgradePlan, error) { return list, readErr },
		func() time.Time { return time.Date(2026, time.May, 2, 23, 0, 0, 0, time.UTC) },
	).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	require.Equal(t, http.StatusOK, reply.Code, reply.Body.String())
	for line := range strings.Lines(reply.Body.String()) {
		if rest, ours := strings.CutPrefix(line, "harvester_upgrade_"); ours {
			series = append(series, strings.TrimSpace(rest))
		}
	}
	return series
}

func TestSeries(t *testing.T) {
	series := scrape(t, nil)
	assert.Subset(t, series, []string{
		`plans_readable 1`,
		`plan_info{from="v1.7.1",plan="up",to="v1.8.0"} 1`,
		`plan_current{plan="up"} 1`,
		`plan_current{plan="refused"} 0`,
		`plan_phase{phase="Failed",plan="refused"} 1`,
		`plan_stalled{plan="up",reason="Slow"} 1`,
		`plan_end_timestamp_seconds{plan="refused"} 1.777761002e+09`,
		`plan_duration_seconds{plan="up"} 3600`,
		`plan_duration_seconds{plan="refused"} 2`,
		`phase_duration_seconds{phase="ClusterUpgrade",plan="up"} 600`,
		`phase_duration_seconds{phase="NodeUpgrade",plan="up"} 3000`,
		`nodes{plan="up",state="PostDrained"} 2`,
		`node_state{node="a",plan="up",state="PreDraining"} 1`,
		`blockers{node="a",plan="up",reason="Slow"} 2`,
		`blocker_age_seconds{node="a",plan="up",reason="Slow"} 2400`,
	})
	assert.NotContains(t, strings.Join(series, "\n"), "Old")
	assert.NotContains(t, strings.Join(series, "\n"), `end_timestamp_seconds{plan="up"}`)
}

func TestUnreadablePlans(t *testing.T) {
	assert.Equal(t, []string{"plans_readable 0"}, scrape(t, errors.New("connection refused")))
}

func TestAlertsAndManualNameTheServedMetrics(t *testing.T) {
	named := func(path string) (names []string) {
		text, err := os.ReadFile(filepath.Join(testenv.Root(t), path))
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(`harvester_upgrade_(\w+)`).FindAllSubmatch(text, -1) {
			names = append(names, string(match[1]))
		}
		require.NotEmpty(t, names)
		return names
	}
	var served []string
	for _, line := range scrape(t, nil) {
		served = append(served, line[:strings.IndexAny(line, "{ ")])
	}
	assert.Subset(t, served, named("deploy/charts/harvester-upgrade-manager/templates/alerts.yaml"))
	assert.Subset(t, named("docs/operating.md"), served)
}

func TestTheManualListsEveryAlertAndTheyNameRealReasons(t *testing.T) {
	matches := func(path, pattern string) (found []string) {
		text, err := os.ReadFile(filepath.Join(testenv.Root(t), path))
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
			found = append(found, strings.Split(match[1], "|")...)
		}
		require.NotEmpty(t, found)
		return found
	}
	const alerts = "deploy/charts/harvester-upgrade-manager/templates/alerts.yaml"
	assert.ElementsMatch(t, matches(alerts, `- alert: (\w+)`), matches("docs/operating.md", `(?m)^\| .(HarvesterUpgrade\w+)`))
	assert.Subset(t, slices.Concat(slices.Collect(maps.Values(reasons.ByClass))...), matches(alerts, `reason=~?"([\w|]+)"`))
}
