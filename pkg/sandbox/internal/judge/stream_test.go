package judge

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// answerTooSoon breaks rule 3 by the order of two writes alone, and then removes the evidence.
func answerTooSoon(a *actor) []Violation {
	job := a.job("pre-drain", "m2")
	a.migrate("m2")
	a.answerPre("m2")
	a.succeed(job)
	a.play("m2 evacuated", "m2 released")
	return []Violation{{3, "the pre-hook of m2 stood answered before a pre-drain Job for this request had succeeded"}}
}

func TestVerdictDoesNotDependOnTheWatches(t *testing.T) {
	a := newActor(t, members...)
	a.play("", "rolling out")
	a.judge.stop()
	a.play("rolling out", "m2 has a slot")
	want := answerTooSoon(a)
	assert.Equal(t, want, a.verdict().Violations)
}

func TestJudgeSurvivesAnAPIServerRestart(t *testing.T) {
	a := newActor(t, members...)
	a.play("", "m2 has a slot")
	require.NoError(t, shared.RestartAPIServer(t.Context()))
	want := answerTooSoon(a)
	a.play("m2 released", "succeeded")
	assert.Equal(t, want, a.verdict().Violations)
}

func TestProbeTimesARoundTripAndRestsWhenNothingHappens(t *testing.T) {
	newActor(t, single...)
	p, err := newProbe(t.Context(), kubernetes.NewForConfigOrDie(shared.Config()))
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	activity, ended := make(chan struct{}), make(chan struct{})
	go func() { p.run(ctx, activity); close(ended) }()

	// The probe listens for activity only between samples.
	activity <- struct{}{}
	cancel()
	<-ended
	assert.Contains(t, []int{1, 2}, len(p.samples))
	assert.Positive(t, p99(p.samples))
}

func TestP99(t *testing.T) {
	var samples []float64
	assert.Zero(t, p99(samples))
	for ms := 200; ms > 0; ms-- {
		samples = append(samples, float64(ms))
	}
	assert.InDelta(t, 198, p99(samples), 0)
	assert.InDelta(t, 200, p99(samples[:3]), 0)
}

// recording builds observations by hand, one revision and one millisecond apart.
type recording struct {
	t            *testing.T
	observations []observation
	now          time.Time
}

func (r *recording) add(s *source, key, format string, args ...any) {
	o, err := s.decode((&actor{t: r.t}).document(format, args...))
	require.NoError(r.t, err)
	o.uid, r.now = types.UID(key), r.now.Add(time.Millisecond)
	r.observations = append(r.observations, observation{revision: revision(len(r.observations) + 1), arrived: r.now, source: s, key: key, object: o})
}

func TestHandoffsOfALargeCluster(t *testing.T) {
	const nodeCount = 200
	r := &recording{t: t, now: time.Unix(1, 0)}
	node := func(name, info string) {
		r.add(nodes.source, name, `metadata: {labels: {harvesterhci.io/managed: "true"}, annotations: {cluster.x-k8s.io/machine: %s}},
			status: {conditions: [{type: Ready, status: "True"}], nodeInfo: {%s}}`, name, info)
	}
	r.add(plans.source, "up", `status: {currentPhase: NodeUpgrading}`)
	r.add(configMaps.source, recordKey, `data: {record.json: '{"plan": {"name": "up", "uid": "up"}, "release": {"os": "new"}}'}`)
	for i := range nodeCount {
		node(fmt.Sprint("w", i), "bootID: first")
	}

	var want []time.Duration
	for i := range nodeCount {
		name, said := fmt.Sprint("w", i), ""
		say := func(key string) {
			said += key + ": T, "
			r.add(machinePlans.source, name, `metadata: {labels: {rke.cattle.io/machine-name: %s}, annotations: {%s}}`, name, said)
		}
		job := func(jobType, status string) {
			r.add(jobs.source, jobType+name, `metadata: {labels: {%[1]sjob-type: %[2]s}, annotations: {%[1]snode: %[3]s}}, status: {%[4]s}`, ours, jobType, name, status)
		}
		answerAfter := func(d time.Duration) { r.now, want = r.now.Add(d), append(want, d+time.Millisecond) }
		work := func(jobType string) {
			job(jobType, "")
			r.now = r.now.Add(time.Hour)
			job(jobType, `conditions: [{type: Complete, status: "True"}]`)
		}
		say("rke.cattle.io/pre-drain")
		answerAfter(10 * time.Millisecond)
		work("pre-drain")
		answerAfter(20 * time.Millisecond)
		say(ours + "pre-hook")
		say("rke.cattle.io/post-drain")
		answerAfter(30 * time.Millisecond)
		work("post-drain")
		r.now = r.now.Add(time.Hour)
		node(name, "bootID: second, osImage: new")
		answerAfter(40 * time.Millisecond)
		say(ours + "post-hook")
		r.add(machinePlans.source, name, `metadata: {labels: {rke.cattle.io/machine-name: %s}}`, name)
	}

	violations, handoffs := replay(r.observations, nil)
	assert.Empty(t, violations)
	var got []time.Duration
	for _, handoff := range handoffs {
		got = append(got, time.Duration(handoff.Ms)*time.Millisecond)
	}
	assert.Equal(t, want, got)
}
