package sandbox

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/sandbox"
)

const (
	succeeded = "Succeeded"
	failed    = "Failed"
	// A wait that ends sooner than this is not worth a line.
	blockerPatience = time.Second
)

// plan is what the display needs of an UpgradePlan.
type plan struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		CurrentPhase string             `json:"currentPhase"`
		Conditions   []metav1.Condition `json:"conditions"`
		Phases       []struct {
			Phase string `json:"phase"`
		} `json:"phaseTransitionTimestamps"`
		Nodes map[string]struct {
			State   string `json:"state"`
			Message string `json:"message"`
		} `json:"nodeUpgradeStatuses"`
		Blockers []struct {
			Reason  string `json:"reason"`
			Node    string `json:"node"`
			Message string `json:"message"`
		} `json:"blockers"`
	} `json:"status"`
}

// finished waits for the clean-up that follows a terminal phase.
func (p *plan) finished() bool {
	phase := p.Status.CurrentPhase
	return (phase == succeeded || phase == failed) && meta.IsStatusConditionFalse(p.Status.Conditions, "Available")
}

// progress prints what changes in plans, with the time since it began.
type progress struct {
	out   io.Writer
	began time.Time
	// since tells when each line about a plan first held; zero once it has been printed.
	since map[types.UID]map[string]time.Time
}

func newProgress(out io.Writer) *progress {
	return &progress{out: out, began: time.Now(), since: map[types.UID]map[string]time.Time{}}
}

func (p *progress) printf(format string, args ...any) {
	fmt.Fprintf(p.out, "%6.1fs  %s\n", time.Since(p.began).Seconds(), fmt.Sprintf(format, args...))
}

// follow shows the plans until done says so of one of them, the sandbox breaks or ctx ends.
func (p *progress) follow(ctx context.Context, s *sandbox.Sandbox, done func(*plan) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changes, err := s.WatchPlans(ctx)
	if err != nil {
		return err
	}
	tick := time.NewTicker(blockerPatience / 4)
	defer tick.Stop()
	for latest := new(plan); !done(latest); p.show(latest, time.Now()) {
		select {
		case object := <-changes:
			if latest, err = readPlan(object); err != nil {
				return err
			}
		case <-tick.C:
		case <-s.Broken():
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

func readPlan(object *unstructured.Unstructured) (*plan, error) {
	p := new(plan)
	return p, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, p)
}

// show prints the lines that hold now and did not before.
func (p *progress) show(plan *plan, now time.Time) {
	before, current := p.since[plan.UID], map[string]time.Time{}
	p.since[plan.UID] = current
	line := func(patience time.Duration, words ...string) {
		text := strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
		since, held := before[text]
		if _, repeated := current[text]; repeated {
			return
		} else if !held {
			since = now
		}
		if !since.IsZero() && now.Sub(since) >= patience {
			p.printf("%s", text)
			since = time.Time{}
		}
		current[text] = since
	}

	status := plan.Status
	// The list has the phases that came and went between two writes.
	for _, transition := range status.Phases {
		line(0, transition.Phase)
	}
	for _, name := range slices.Sorted(maps.Keys(status.Nodes)) {
		line(0, " ", name+":", status.Nodes[name].State, status.Nodes[name].Message)
	}
	patience := blockerPatience
	if plan.finished() {
		patience = 0
	}
	for _, blocker := range status.Blockers {
		line(patience, "    blocker", blocker.Node, blocker.Reason+":", blocker.Message)
	}
	if degraded := meta.FindStatusCondition(status.Conditions, "Degraded"); degraded != nil && degraded.Status == metav1.ConditionTrue {
		line(0, "    degraded:", degraded.Message)
	}
}
