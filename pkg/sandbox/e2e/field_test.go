package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/incident"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// fieldGroups share out the built-in scenarios among as few sandboxes as can hold them.
var fieldGroups = map[string][]string{
	"refusals": {
		"anti-affinity", "dead-node", "degraded-volume", "drifted-chart", "expired-certificates", "full-disk",
		"orphaned-machine", "paused-cluster", "replaced-plan", "running-backup", "stuck-fleet-release", "workload-updates",
	},
	"witness": {
		"drain-taint-removed", "http-proxy", "importer-out-of-memory", "leftover-selector", "lost-preload-job", "lost-status-write",
		"missing-image-list", "orphaned-engine", "rancher-webhook-down", "repo-down", "tainted-nodes", "too-many-replicas", "wrong-checksum",
	},
	"resumes":   {"abandoned-upgrade", "deleted-plan", "failed-boot", "failed-node-job", "late-node"},
	"impatient": {"broken-component", "shared-job-name"},
	"charts":    {"doomed-cluster-upgrade", "failed-addon", "lagging-chart-repo"},
	"harvester": {"backup-target-down", "orphaned-log-chart", "slow-reboot"},
	"hosts":     {"unfit-hosts", "upstream-toolkit"},
	"rancher":   {"hostname-label", "left-drain-request", "paused-planner", "unready-machine", "workload-budget"},
	"storage":   {"last-replica", "no-room-for-replica", "removed-host", "v2-volume"},
	"vms":       {"full-quota", "guest-cpu"},
	// double-drain changes the order of the nodes, on which many others rely.
	"reordered": {"double-drain", "healing-off"},
}

func TestEachScenarioIsInOneGroup(t *testing.T) {
	assert.ElementsMatch(t, scenario.Names(), slices.Concat(slices.Collect(maps.Values(fieldGroups))...))
}

func TestFieldFailures(t *testing.T) {
	testenv.SoakOnly(t)
	t.Parallel()
	for group, names := range fieldGroups {
		t.Run(group, func(t *testing.T) { playScenarios(t, names...) })
	}
}

func TestEachFieldFailureAlone(t *testing.T) {
	testenv.SoakOnly(t)
	t.Parallel()
	for _, name := range scenario.Names() {
		t.Run(name, func(t *testing.T) { playScenarios(t, name) })
	}
}

// fieldCase is what must hold of an incident.
type fieldCase struct {
	// says are parts of its symptom, such as the refusal or the event.
	says []string
	// shown runs when the incident has shown, before its remedy; ended once the upgrade has succeeded.
	shown, ended func(*fieldRun, *testing.T)
}

// fieldRun is an upgrade with incidents.
type fieldRun struct {
	*cluster
	// current is the newest plan, and vms the vmIDs before the first.
	current string
	vms     map[string]string
}

// playScenarios runs an upgrade through the scenarios' incidents and their remedies, to its success.
func playScenarios(t *testing.T, names ...string) {
	text, err := scenario.Compose(names...)
	require.NoError(t, err)
	r := &fieldRun{cluster: start(t, string(text))}
	r.vms = r.vmIDs(t)
	player := r.Incidents()
	r.playUntil(t, "the remedies of the refusals", func() bool { return !player.Refusing() })
	assert.Empty(t, r.helperObjects(t), "a refusal changes nothing")
	r.current = "first"
	r.createPlan(t, r.current)
	r.playUntil(t, "the end of the upgrade", player.Ended)
	require.Empty(t, player.Unfinished(), "incidents that never showed")

	r.current = slices.Max(r.names(t, plans, ""))
	r.awaitSuccess(t, r.current)
	for _, described := range r.scenario.Incidents {
		if ended := fieldCases[described.Name].ended; ended != nil {
			t.Run(described.Name+"/ended", func(t *testing.T) { ended(r, t) })
		}
	}
	r.assertOnRelease(t, r.scenario.Release)
	r.assertNothingLeft(t)
}

func (r *fieldRun) playUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	player := r.Incidents()
	var told string
	r.await(t, what, func() error {
		if err := player.Step(t.Context()); err != nil && err.Error() != told {
			told = err.Error()
			t.Log(told)
		}
		for _, i := range player.Shown() {
			t.Run(i.Name, func(t *testing.T) { r.check(t, i) })
			i.Resolve()
		}
		if done() {
			return nil
		}
		return fmt.Errorf("these incidents are not over: %v", player.Unfinished())
	})
}

func (r *fieldRun) check(t *testing.T, i *incident.Incident) {
	expected, known := fieldCases[i.Name]
	require.True(t, known || i.Symptom == "", "nothing is expected of this incident")
	t.Log("shown:", i.Symptom)
	r.current = i.Plan
	for _, part := range expected.says {
		assert.Contains(t, i.Symptom, part)
	}
	if expected.shown != nil {
		expected.shown(r, t)
	}
}

// assertBlocker wants a dated blocker with that reason, node and object, whose message and remedy have the parts.
func (r *fieldRun) assertBlocker(t *testing.T, reason, node, object, remedy string, parts ...string) {
	t.Helper()
	all := r.plan(t, r.current).Status.Blockers
	at := slices.IndexFunc(all, func(b v1beta1.Blocker) bool {
		return b.Reason == reason && b.Node == node && strings.HasPrefix(b.Object.String(), object)
	})
	require.GreaterOrEqual(t, at, 0, "no %s on node %q and %s among %+v", reason, node, object, all)
	assert.NotNil(t, all[at].Since)
	assert.Contains(t, all[at].Remedy, remedy)
	for _, part := range parts {
		assert.Contains(t, all[at].Message, part)
	}
}

func blocks(reason, node, object, remedy string, parts ...string) func(*fieldRun, *testing.T) {
	return func(r *fieldRun, t *testing.T) { r.assertBlocker(t, reason, node, object, remedy, parts...) }
}

// told lists the events with a reason, of every plan.
func (r *fieldRun) told(t *testing.T, reason string) (messages []string) {
	t.Helper()
	list, err := r.client.CoreV1().Events("").List(t.Context(), everything)
	require.NoError(t, err)
	for _, event := range list.Items {
		if event.InvolvedObject.Kind == plans.name && event.Reason == reason {
			messages = append(messages, event.Message)
		}
	}
	return messages
}

func tellsOnce(reason string) func(*fieldRun, *testing.T) {
	return func(r *fieldRun, t *testing.T) { assert.Len(t, r.told(t, reason), 1) }
}

// healsOnce wants one event of a repair, and the report to list it.
func healsOnce(reason string) func(*fieldRun, *testing.T) {
	return func(r *fieldRun, t *testing.T) {
		tellsOnce(reason)(r, t)
		assert.Contains(t, reasonsOf(r.report(t).Healed), reason)
	}
}

// starts counts the starts of a subcommand's containers on a node, or with "" on any.
func (r *fieldRun) starts(subcommand, node string) (count int) {
	for _, run := range r.PodRuns() {
		if slices.Contains(run.Command, subcommand) && (node == "" || run.Node == node) {
			count++
		}
	}
	return count
}

// assertNeverStopped wants a VM to be in the run that it was in at first.
func (r *fieldRun) assertNeverStopped(t *testing.T, vm string) {
	t.Helper()
	require.Contains(t, r.vms, vm)
	assert.Equal(t, r.vms[vm], r.vmIDs(t)[vm], "VM %s was stopped", vm)
}
