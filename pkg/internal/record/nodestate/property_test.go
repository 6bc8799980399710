package nodestate

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// order is the documented order of the states, written out apart from the code's own table.
var order = map[v1beta1.NodeState]int{
	"": 0, "PreDraining": 3, "SingleNodeUpgrading": 3, "PreDrained": 4, "PreDrainFailed": 4, "PostDraining": 5,
	"WaitingReboot": 6, "PostDrained": 7, "SingleNodeUpgraded": 7, "PostDrainFailed": 7, "SingleNodeUpgradeFailed": 7,
}

// witness is what an outsider knows of one node's current round.
type witness struct {
	etcd     bool
	progress record.Node
	shown    v1beta1.NodeUpgradeStatus
	// away lasts from the node's start until its post-hook is no longer asked for.
	away                bool
	evacuated, written  bool
	bootToLeave         string
	seenDone, everFinal bool
}

// observe draws an observation with no regard for what came before, as any lag or fault might.
func observe(t *rapid.T, name string, w *witness, single bool) Observation {
	likely := rapid.Map(rapid.IntRange(0, 3), func(n int) bool { return n < 3 })
	o := Observation{
		Name: name, Progress: w.progress, Single: single, Etcd: w.etcd,
		JobStatus:       rapid.SampledFrom([]jobs.Status{jobs.Succeeded, jobs.Succeeded, jobs.Active, jobs.Absent, jobs.Failed}).Draw(t, "job"),
		BootToLeave:     rapid.SampledFrom([]string{"a", "b", ""}).Draw(t, "bootToLeave"),
		BootID:          rapid.SampledFrom([]string{"b", "a", ""}).Draw(t, "boot"),
		Ready:           likely.Draw(t, "ready"),
		OnTargetOS:      likely.Draw(t, "os"),
		OnTargetKubelet: likely.Draw(t, "kubelet"),
	}
	if !single {
		o.PreRequested = rapid.Bool().Draw(t, "pre")
		// Rancher cannot ask for a finished node's post-hook again without a new pre-hook first.
		o.PostRequested = (w.away || !Done(w.progress)) && rapid.Bool().Draw(t, "post")
	}
	return o
}

func (w *witness) see(o Observation) {
	if jobType, needed := JobFor(o.Progress); needed && o.JobStatus == jobs.Succeeded {
		if jobType == contract.PreDrain {
			w.evacuated = true
		} else {
			w.written, w.bootToLeave = true, o.BootToLeave
		}
		return
	}
	newBoot := w.bootToLeave == "" || o.BootID != "" && o.BootID != w.bootToLeave
	w.seenDone = w.seenDone || w.written && newBoot && o.Ready && o.OnTargetOS && o.OnTargetKubelet
}

func playCluster(t *rapid.T) (finished, rounds, mostAway int) {
	count, limit := rapid.IntRange(1, 6).Draw(t, "nodes"), rapid.IntRange(1, 3).Draw(t, "limit")
	witnesses := make([]*witness, count)
	for i := range witnesses {
		witnesses[i] = &witness{etcd: count == 1 || rapid.Bool().Draw(t, "etcd")}
	}
	for range rapid.IntRange(20, 60).Draw(t, "passes") {
		observations := make([]Observation, count)
		for i, w := range witnesses {
			o := observe(t, fmt.Sprint("node-", i), w, count == 1)
			w.see(o)
			decision := Advance(o)
			require.Equal(t, w.progress.Round, decision.Progress.Round)
			require.GreaterOrEqual(t, order[decision.Progress.State], order[w.progress.State], "the node moved backwards")
			if decision.Failed != "" {
				require.Equal(t, w.progress, decision.Progress, "a failure must leave the record as it was")
				require.True(t, decision.BootFailed || o.JobStatus == jobs.Failed, "failed with no cause")
			}
			o.Progress = decision.Progress
			w.everFinal = w.everFinal || Done(o.Progress)
			w.away = w.away && (!w.seenDone || o.PostRequested)
			observations[i] = o
		}

		slots := SlotsOf(observations, limit)
		away, etcdAway := 0, false
		for i, w := range witnesses {
			next := slots.Start(observations[i])
			if next != observations[i].Progress {
				require.False(t, w.away, "a node that was away was started again")
				require.True(t, count == 1 || observations[i].PreRequested || observations[i].PostRequested, "started unasked")
				*w = witness{etcd: w.etcd, shown: w.shown, everFinal: w.everFinal, away: true}
			}
			w.progress = next
			w.check(t)
			if w.away {
				away, etcdAway = away+1, etcdAway || w.etcd
			}
			rounds = max(rounds, next.Round)
		}
		require.LessOrEqual(t, away, limit, "rule 2")
		require.True(t, !etcdAway || away == 1, "rule 2: an etcd member is away with another node")
		mostAway = max(mostAway, away)
	}
	for _, w := range witnesses {
		if w.everFinal {
			finished++
		}
	}
	return finished, rounds, mostAway
}

func (w *witness) check(t *rapid.T) {
	require.True(t, !MayAnswerPre(w.progress) || w.evacuated || w.written, "rule 3: pre-hook without a succeeded Job")
	require.True(t, !MayAnswerPost(w.progress) || w.evacuated && w.seenDone, "rule 3: post-hook for a node that is not done")
	require.Equal(t, w.everFinal, Upgraded(w.progress), "a finished node stays finished")

	shown := Show(w.shown, v1beta1.NodeUpgradeStatus{State: w.progress.State})
	require.GreaterOrEqual(t, order[shown.State], order[w.shown.State], "rule 7")
	w.shown = shown
}

func TestNoOrderOfObservationsBreaksTheRules(t *testing.T) {
	testenv.SeedProperties(t)
	var finished, rounds, mostAway int
	rapid.Check(t, func(t *rapid.T) {
		f, r, a := playCluster(t)
		finished, rounds, mostAway = finished+f, max(rounds, r), max(mostAway, a)
	})
	// Rules about states that no run reached would hold for any code.
	require.Positive(t, finished)
	require.Positive(t, rounds)
	require.Greater(t, mostAway, 1)
}
