package turns

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
)

// sharing takes each volume as the nodes of its replicas.
func sharing(volumes ...[]string) func(a, b string) bool {
	return func(a, b string) bool {
		return a != b && slices.ContainsFunc(volumes, func(nodes []string) bool { return slices.Contains(nodes, a) && slices.Contains(nodes, b) })
	}
}

func letters(text string) []string { return strings.Split(text, "") }

func TestListedWorkersComeFirstAmongTheWorkers(t *testing.T) {
	plan := &v1beta1.UpgradePlan{Spec: v1beta1.UpgradePlanSpec{NodeUpgradeOption: &v1beta1.NodeUpgradeOption{Order: letters("dmcd")}}}
	places := []rancher.Place{
		{Node: "a", Machine: "2", Tier: rancher.Worker}, {Node: "b", Machine: "1", Tier: rancher.Worker},
		{Node: "c", Machine: "3", Tier: rancher.Worker}, {Node: "d", Machine: "4", Tier: rancher.Worker},
		{Node: "m", Machine: "6", Tier: rancher.Etcd}, {Node: "l", Machine: "5", Tier: rancher.Etcd},
	}
	slices.SortFunc(places, Compare(plan))
	var got string
	for _, place := range places {
		got += place.Node
	}
	assert.Equal(t, "lmdcba", got)
}

func TestNext(t *testing.T) {
	for name, c := range map[string]struct {
		allowed                     int
		listed, away, volume, stuck string
		want                        string
		limit                       Limit
	}{
		"one at a time":                        {allowed: 1, want: "a", limit: MaxUnavailable},
		"one at a time never skips":            {allowed: 1, stuck: "a", limit: Room},
		"as soon as one has ended":             {allowed: 3, away: "xy", want: "a", limit: MaxUnavailable},
		"all that are left":                    {allowed: 5, want: "abcd"},
		"not beside a node with its volume":    {allowed: 3, away: "x", volume: "ax", want: "bc", limit: MaxUnavailable},
		"not before a node with its volume":    {allowed: 4, away: "x", volume: "abx", want: "cd", limit: SharedVolumes},
		"not before a listed node":             {allowed: 3, listed: "ab", volume: "ab", want: "a", limit: SharedVolumes},
		"not before a listed one that waits":   {allowed: 3, listed: "a", stuck: "a", limit: Room},
		"one that is not spared keeps a place": {allowed: 3, stuck: "b", want: "ac", limit: Room},
	} {
		rules := Rules{Listed: letters(c.listed), Allowed: c.allowed, Share: sharing(letters(c.volume))}
		next, limit := rules.Next(letters("abcd"), letters(c.away), func(node string, _ []string) bool { return node != c.stuck })
		assert.Equal(t, c.want, strings.Join(next, ""), name)
		assert.Equal(t, c.limit, limit, name)
	}
}

func named(count int) (workers []string) {
	for i := range count {
		workers = append(workers, fmt.Sprint("w", i))
	}
	return workers
}

func anyFit([]string) bool { return true }

func nonePaused(string) bool { return false }

func turnsOf(rules Rules, workers []string) []Turn {
	return rules.Turns(workers, rules.Sequence(workers), nonePaused, anyFit)
}

func TestZonesFillEveryTurnAndGoOneAfterAnother(t *testing.T) {
	workers, dice := named(24), rand.New(rand.NewPCG(1, 2))
	dice.Shuffle(len(workers), func(a, b int) { workers[a], workers[b] = workers[b], workers[a] })
	var volumes [][]string
	for range 300 {
		volumes = append(volumes, []string{workers[dice.IntN(8)], workers[8+dice.IntN(8)], workers[16+dice.IntN(8)]})
	}
	rules := Rules{Allowed: 4, Share: sharing(volumes...)}
	var zones []int
	for _, turn := range turnsOf(rules, named(24)) {
		zones = append(zones, slices.Index(workers, turn.Nodes[0])/8)
	}
	assert.Len(t, zones, 6)
	assert.Len(t, slices.Compact(zones), 3, "each change of zone waits for a rebuild")
}

func TestSequenceFindsWhatTheFirstFitMisses(t *testing.T) {
	rules := Rules{Allowed: 2, Share: sharing(letters("cd"))}
	assert.Len(t, rules.Turns(letters("abcd"), letters("abcd"), nonePaused, anyFit), 3)
	assert.Len(t, turnsOf(rules, letters("abcd")), 2)
}

func TestTurnsOfRandomClusters(t *testing.T) {
	for seed := range uint64(100) {
		dice := rand.New(rand.NewPCG(seed, 0))
		workers := named(3 + dice.IntN(20))
		var volumes [][]string
		for range dice.IntN(40) {
			at := dice.Perm(len(workers))
			volumes = append(volumes, []string{workers[at[0]], workers[at[1]], workers[at[2]]})
		}
		room := 1 + dice.IntN(6)
		rules := Rules{Listed: workers[:dice.IntN(4)], Allowed: 1 + dice.IntN(5), Share: sharing(volumes...)}
		sequence := rules.Sequence(workers)
		require.Equal(t, sequence, rules.Sequence(workers), "seed %d", seed)

		var started []string
		for _, turn := range rules.Turns(workers, sequence, nonePaused, func(together []string) bool { return len(together) <= room }) {
			require.LessOrEqual(t, len(turn.Nodes), min(room, rules.Allowed), "seed %d", seed)
			for _, a := range turn.Nodes {
				require.False(t, slices.ContainsFunc(turn.Nodes, func(b string) bool { return rules.Share(a, b) }), "seed %d", seed)
			}
			started = append(started, turn.Nodes...)
		}
		require.ElementsMatch(t, workers, started, "seed %d", seed)
		require.Equal(t, rules.Listed, started[:len(rules.Listed)], "seed %d", seed)
	}
}
