package history

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

func minute(n int) time.Time { return time.Date(2026, time.May, 2, 22, n, 0, 0, time.UTC) }

func minutes(from, to int) Span { return Span{minute(from), minute(to)} }

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

// restarted is the history as the next manager finds it.
func restarted(t *testing.T, plan *Plan) *Plan {
	packed, err := pack(plan)
	require.NoError(t, err)
	return unpack(packed)
}

func TestEachDecisionIsToldOnceAlsoAcrossARestart(t *testing.T) {
	const ours = "management.harvesterhci.io/"
	history, ids := &Plan{Format: Format}, map[string]bool{}
	for _, step := range []struct {
		plan string
		want []string
	}{
		{"{}", nil},
		{"spec: {prepareOnly: true, force: true, nodeUpgradeOption: {pauseNodes: [b, A]}}", []string{
			"OverrideSet: Override force is set to true", "NodesPaused: Paused: a, b", "ApprovalRequired: The plan may only prepare, and must then be approved",
		}},
		{"{metadata: {annotations: {" + ours + "paused-nodes: ' B'}}, spec: {force: true}}", []string{
			"NodesResumed: Resumed: a", "Approved: The plan is approved to go on after its preparation",
		}},
		{"{spec: {force: true}, status: {orders: {pausedNodes: [b]}}}", nil},
		{"metadata: {annotations: {" + ours + "paused: 'True', " + ours + "waive-volumes: 'pvc-2 pvc-1'}}", []string{
			"OverrideRemoved: Override force is no longer set; it was true", "NodesResumed: Resumed: b", "PlanPaused: The plan is paused",
			"OverrideSet: Override waive-volumes is set to pvc-1,pvc-2",
		}},
		{"metadata: {annotations: {" + ours + "waive-volumes: 'pvc-1,pvc-2'}}", []string{"PlanResumed: The plan is resumed"}},
		{"{metadata: {annotations: {" + ours + "waive-volumes: 'pvc-1,pvc-2'}}, status: {orders: {paused: true}}, spec: {nodeUpgradeOption: {soak: 90s}}}", []string{
			"PlanPaused: The plan is paused", "OptionSet: Option soak is set to 1m30s",
		}},
	} {
		plan := parse[*v1beta1.UpgradePlan](t, step.plan)
		unwritten := restarted(t, history)
		events := history.See(plan, SightingOf(plan), minute(1))
		assert.Equal(t, events, unwritten.See(plan, SightingOf(plan), minute(2)), "after a crash before the write, the same events")
		var got []string
		for _, event := range events {
			got = append(got, event.Reason+": "+event.Message)
			assert.True(t, decisions.Has(event.Reason), event.Reason)
			assert.False(t, ids[event.ID(plan)], "a second pause needs an event of its own")
			ids[event.ID(plan)] = true
		}
		assert.Equal(t, step.want, got, step.plan)
		history = restarted(t, history)
		assert.Empty(t, history.See(plan, SightingOf(plan), minute(3)))
	}
	assert.Len(t, history.Events, len(ids))
}

func TestWaitsAndOutagesEndWhenTheyAreNoLongerSeen(t *testing.T) {
	history, plan := &Plan{Format: Format}, &v1beta1.UpgradePlan{}
	off := func(vm string, outcome Outcome) Outage {
		return Outage{VM: vm, Node: "a", Span: Span{Started: minute(1)}, Outcome: outcome}
	}
	pause := Wait{Reason: "NodePaused", Node: "b", Span: Span{Started: minute(1)}}
	for at, sighting := range []Sighting{
		2: {Upgrade: "id", Waits: []Wait{pause}, Outages: []Outage{off("back", ""), off("lost", ""), off("off", "")}},
		3: {Upgrade: "id", Outages: []Outage{off("back", Restarted), off("brief", Deleted), off("lost", "")}},
		4: {Upgrade: "id", Waits: []Wait{pause}, Outages: []Outage{off("off", "")}},
		// The record is gone, which says nothing of a VM.
		5: {},
	} {
		history = restarted(t, history)
		history.See(plan, sighting, minute(at))
	}
	assert.Equal(t, []Wait{{"NodePaused", "b", minutes(1, 5)}}, history.Waits)
	assert.Equal(t, []Outage{
		{"back", "a", minutes(1, 3), Restarted}, {"brief", "a", minutes(1, 3), Deleted}, {"lost", "a", minutes(1, 4), Unseen}, off("off", ""),
	}, history.Outages)
}

// These plans have only the fields of the first release, which kept no history.
const releasedPlans = `
- metadata: {name: undone, uid: undone, creationTimestamp: "2026-05-02T21:00:00Z"}
  status:
    {currentPhase: Failed, isoImageID: iso, conditions: [{type: Available, status: "False"}],
     phaseTransitionTimestamps: [{phase: ISODownloading, phaseTransitionTimestamp: "2026-05-02T21:00:00Z"}]}
- metadata: {name: first, uid: one, creationTimestamp: "2026-05-02T22:00:00Z"}
  status:
    currentPhase: Failed
    previousVersion: v1.7.1
    isoImageID: iso
    conditions: [{type: Available, status: "False"}]
    nodeUpgradeStatuses: {a: {state: PostDrainFailed}, gone: {state: ImagePreloaded}}
    phaseTransitionTimestamps:
    - {phase: ISODownloading, phaseTransitionTimestamp: "2026-05-02T22:00:00Z"}
    - {phase: ImagePreloading, phaseTransitionTimestamp: "2026-05-02T22:01:00Z"}
    - {phase: ClusterUpgrading, phaseTransitionTimestamp: "2026-05-02T22:02:00Z"}
    - {phase: Failed, phaseTransitionTimestamp: "2026-05-02T22:20:00Z"}
- metadata: {name: second, uid: two, creationTimestamp: "2026-05-02T22:30:00Z"}
  status:
    currentPhase: Succeeded
    isoImageID: iso
    releaseMetadata: {harvester: v1.8.0, os: new}
    conditions: [{type: Available, status: "False"}]
    nodeUpgradeStatuses: {a: {state: ImageCleaned}}
    phaseTransitionTimestamps:
    - {phase: NodeUpgrading, phaseTransitionTimestamp: "2026-05-02T22:31:00Z"}
    - {phase: Succeeded, phaseTransitionTimestamp: "2026-05-02T22:50:00Z"}
`

const releasedFacts = `
Jobs:
- metadata: {creationTimestamp: "2026-05-02T22:10:00Z", ownerReferences: [{uid: one, controller: true}],
    labels: {management.harvesterhci.io/job-type: pre-drain}, annotations: {management.harvesterhci.io/node: a}}
  status: {completionTime: "2026-05-02T22:11:00Z"}
- metadata: {creationTimestamp: "2026-05-02T22:32:00Z", ownerReferences: [{uid: two, controller: true}],
    labels: {management.harvesterhci.io/job-type: post-drain}, annotations: {management.harvesterhci.io/node: a}}
  status: {completionTime: "2026-05-02T22:35:00Z"}
Nodes:
- {metadata: {name: a}, status: {conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-05-02T22:41:00Z"}], nodeInfo: {osImage: new}}}
Events:
- {metadata: {name: second.1}, involvedObject: {uid: two}, reason: NodeRemoved}
- {metadata: {name: second.2}, involvedObject: {uid: two}, reason: PhaseCompleted}
- {metadata: {name: undone.3}, involvedObject: {uid: undone}, reason: NodeRemoved}
`

func TestPlansWithoutAHistoryReportWhatIsKnown(t *testing.T) {
	known := combine(nil, parse[[]*v1beta1.UpgradePlan](t, releasedPlans))
	report := known.report(known.Plans[2], parse[Facts](t, releasedFacts), minute(59))
	require.Len(t, report.Plans, 2)
	assert.Equal(t, timed(minutes(0, 50)), report.Timed)
	assert.Equal(t, v1beta1.ReleaseMetadata{Harvester: "v1.7.1"}, report.Before, "today's nodes say nothing of it")
	assert.Equal(t, "v1.8.0", report.After.Harvester)
	assert.Equal(t, []Node{
		{Name: "a", State: v1beta1.NodeImageCleaned, Timed: timed(minutes(10, 41))}, {Name: "gone", State: v1beta1.NodeImagePreloaded, Left: true},
	}, report.Nodes)
	assert.Len(t, report.Membership, 1)
	assert.Empty(t, report.Notes)
	assert.False(t, report.Health.Checked)
	assert.Regexp(t, "No history was kept of plan first.*migrations off a", report.Gaps)
}

func TestATurnEndsWhenItsNodeIsBackEvenBetweenPlans(t *testing.T) {
	known, facts := combine(nil, parse[[]*v1beta1.UpgradePlan](t, releasedPlans)), parse[Facts](t, releasedFacts)
	facts.Jobs, facts.Nodes[0].Status.Conditions[0].LastTransitionTime.Time = facts.Jobs[:1], minute(25)
	assert.Equal(t, minutes(10, 25), known.report(known.Plans[2], facts, minute(59)).Nodes[0].Span)
}

func TestWhatExpiresStaysAndNothingDoubles(t *testing.T) {
	plan, facts := parse[[]*v1beta1.UpgradePlan](t, releasedPlans)[2], parse[Facts](t, releasedFacts)
	facts.Jobs[0].OwnerReferences[0].UID = plan.UID
	facts.Jobs[0].Annotations["management.harvesterhci.io/report"] = `{"evacuation":{"migrations":[{"vm":"ns/vm","started":"2026-05-02T22:10:00Z"}]}}`
	history := New(plan)
	history.Update(plan, facts)
	require.Len(t, history.Migrations, 1)
	want := restarted(t, history)
	for _, facts := range []Facts{facts, {}} {
		history = restarted(t, history)
		history.Update(plan, facts)
		assert.Equal(t, want, restarted(t, history))
	}
}

func TestLastSuccessLeavesOutTheOperatorsWaits(t *testing.T) {
	times := lastSuccess([]*Plan{
		{
			UID: "one", Upgrade: "one", State: progress.Failed, Phases: []Phase{{"ImagePreload", minutes(0, 30)}},
			Waits: []Wait{
				{"Prepared", "", minutes(5, 20)}, {"OutsideWindow", "", minutes(5, 28)}, {"CheckBlocks", "", minutes(28, 29)},
				{"VMNotMigratable", "a", minutes(31, 35)}, {"NodePaused", "c", minutes(30, 39)}, {"HealthGate", "", minutes(0, 2)},
			},
			Nodes: map[string]Turn{"a": {Span: minutes(30, 39)}, "b": {Span: Span{Started: minute(40)}}},
		},
		{Name: "second", UID: "two", Upgrade: "one", State: progress.Succeeded, Phases: []Phase{{"ImagePreload", minutes(45, 46)}, {rolloutPhase, minutes(46, 50)}}},
		{UID: "nothing to do", State: progress.Succeeded},
		{UID: "later", State: progress.Failed},
	})
	assert.Equal(t, &Times{
		Plan: "second", Phases: map[string]time.Duration{"ImagePreload": 6 * time.Minute, rolloutPhase: 4 * time.Minute}, Nodes: []time.Duration{5 * time.Minute},
	}, times)
	assert.Nil(t, lastSuccess(nil))
}

func TestPruneDropsWholeUpgradesOldestFirst(t *testing.T) {
	key := func(at int, upgrade string) string {
		return keyOf(&Plan{UID: types.UID(fmt.Sprint(at)), Upgrade: upgrade, Span: Span{Started: minute(at)}})
	}
	kept := func(size int, keys ...string) []string {
		entries := map[string][]byte{}
		for _, key := range keys {
			entries[key] = make([]byte, size)
		}
		prune(entries, keys[len(keys)-1])
		return slices.Sorted(maps.Keys(entries))
	}
	many := []string{key(0, "a"), key(1, "a")}
	for i := range mostUpgrades {
		many = append(many, key(2+i, fmt.Sprint(i)))
	}
	assert.Equal(t, many[2:], kept(1, many...))
	large := []string{key(0, "a"), key(1, "b"), key(2, "b"), key(3, "b")}
	assert.Equal(t, large[1:], kept(300<<10, large...))
	assert.Equal(t, large[2:], kept(400<<10, large...))
}

func TestAPlanThatIsTooLargeLosesSomeOfItsBulkAndSaysSo(t *testing.T) {
	const limit = 20 << 10
	plan := Plan{Format: Format, Name: "up", Outages: []Outage{{VM: "ns/db"}}, Events: []Event{{Reason: "Approved"}}}
	for i := range 1000 {
		plan.Migrations = append(plan.Migrations, Migration{VM: fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i)))})
	}
	packed, err := packWithin(plan, limit)
	require.NoError(t, err)
	assert.LessOrEqual(t, len(packed), limit)
	stored := unpack(packed)
	assert.NotEmpty(t, stored.Migrations)
	assert.Equal(t, plan.Outages, stored.Outages)
	assert.Equal(t, plan.Events, stored.Events)
	assert.Equal(t, []string{"Some migrations of plan up were left out, for lack of room."}, stored.Gaps)

	assert.Nil(t, unpack(packed[:100]), "damaged")
	assert.Nil(t, restarted(t, &Plan{Format: Format + 1}))
}
