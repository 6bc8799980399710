// Package judge checks the upgrade's safety rules from outside, sharing no code with the
// product. It records watch streams during a run and replays them at the end in the order of their
// resourceVersions, which one etcd gives to all kinds, so that no verdict depends on watch lag.
package judge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Violation is one breach of a safety rule.
type Violation struct {
	// Rule is the number of the rule, or 0 for a fault that the sandbox found by other means.
	Rule    int    `json:"rule,omitempty"`
	Message string `json:"message"`
}

func (v Violation) String() string {
	if v.Rule == 0 {
		return v.Message
	}
	return fmt.Sprintf("rule %d: %s", v.Rule, v.Message)
}

// Result is the verdict on a run.
type Result struct {
	// Violations are in the order in which they happened. The list is never nil.
	Violations []Violation
	// Handoffs are the times from a neighbour's change to the manager's answering write.
	Handoffs     []Handoff
	HandoffP99Ms float64
	// RoundTripP99Ms is the time of a bare watch and write in the same run: the floor of a hand-off.
	RoundTripP99Ms float64
	Counts         Counts
}

// Judge watches one cluster.
type Judge struct {
	log     *log
	streams []*stream
	probe   *probe
	stop    func()
	now     func() time.Time

	mu sync.Mutex
	// operatorDeletes holds what somebody other than the upgrade asked to delete.
	operatorDeletes map[objectName]bool
	// looks has the last look of each pod at a plan, and sightings what it last saw of each VM.
	looks     map[string]*look
	sightings map[sightingKey]sighting
	// unplaced holds the reasons why reported facts could not be given a place in the order.
	unplaced []error
}

// Start takes the cluster as it is for the state before any upgrade, and records until Finish.
// The context bounds the start only.
func Start(ctx context.Context, config *rest.Config) (*Judge, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	j := &Judge{
		log: newLog(), now: time.Now, operatorDeletes: map[objectName]bool{},
		looks: map[string]*look{}, sightings: map[sightingKey]sighting{},
	}
	if j.probe, err = newProbe(ctx, client); err != nil {
		return nil, fmt.Errorf("starting the judge: %w", err)
	}
	for _, source := range slices.Concat(sources, countedOnly) {
		j.streams = append(j.streams, &stream{source: source, client: client.Discovery().RESTClient(), log: j.log})
	}
	if err := j.eachStream(func(s *stream) error { return s.begin(ctx, j.probe.created) }); err != nil {
		return nil, fmt.Errorf("starting the judge: %w", err)
	}

	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var workers errgroup.Group
	for _, s := range j.streams {
		workers.Go(func() error { s.follow(running); return nil })
	}
	workers.Go(func() error { j.probe.run(running, j.log.activity); return nil })
	j.stop = func() { cancel(); _ = workers.Wait() }
	return j, nil
}

func (j *Judge) eachStream(do func(*stream) error) error {
	var group errgroup.Group
	for _, s := range j.streams {
		group.Go(func() error { return do(s) })
	}
	return group.Wait()
}

// Finish catches up with the API server, stops recording and judges the run. It is called once.
func (j *Judge) Finish(ctx context.Context) (Result, error) {
	end, err := j.probe.now(ctx)
	if err == nil {
		err = j.eachStream(func(s *stream) error { return s.noteEnd(ctx) })
	}
	j.stop()
	if err == nil {
		err = j.eachStream(func(s *stream) error { return s.reach(ctx, s.end) })
	}
	if err != nil {
		return Result{Violations: []Violation{}}, fmt.Errorf("catching up with the cluster: %w", err)
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	observations := j.log.until(end)
	counts := count(observations)
	observations = slices.DeleteFunc(observations, func(o observation) bool { return slices.Contains(countedOnly, o.source) })
	violations, handoffs := replay(observations, j.operatorDeletes)
	var times []float64
	for _, handoff := range handoffs {
		times = append(times, handoff.Ms)
	}
	return Result{violations, handoffs, p99(times), p99(j.probe.samples), counts}, errors.Join(j.unplaced...)
}

// log collects the observations of all streams.
type log struct {
	mu           sync.Mutex
	observations []observation
	// activity is signalled whenever something is added.
	activity chan struct{}
}

func newLog() *log { return &log{activity: make(chan struct{}, 1)} }

func (l *log) add(o observation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.observations = append(l.observations, o)
	select {
	case l.activity <- struct{}{}:
	default:
	}
}

// until gives what happened up to a revision, in order.
func (l *log) until(end revision) []observation {
	l.mu.Lock()
	defer l.mu.Unlock()
	past := slices.DeleteFunc(slices.Clone(l.observations), func(o observation) bool { return o.revision > end })
	// A look has the revision of the write that it saw, and comes after it.
	place := func(o observation) revision {
		if o.source == nil {
			return 2*o.revision + 1
		}
		return 2 * o.revision
	}
	slices.SortStableFunc(past, func(a, b observation) int { return cmp.Compare(place(a), place(b)) })
	return past
}
