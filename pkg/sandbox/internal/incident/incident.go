// Package incident plays a scenario's incidents. It acts and watches as an administrator would,
// and only when it is told to take a step.
package incident

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/dynamic"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/kubelet"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// Stage is the sandbox in which incidents happen.
type Stage interface {
	Host(node string) *host.Host
	HoldPods(node, run, reason, message string) *kubelet.PodHold
	HoldImport() (release func())
	PodRuns() []kubelet.PodRun
	KillPod(namespace, name string) error
	// RunClient runs kubectl or helm as an administrator.
	RunClient(ctx context.Context, program string, args ...string) error
	RollBack(ctx context.Context, namespace, release string) error
	AnnotatePlans(annotations map[string]string)
	CreatePlan(ctx context.Context, name string) error
	// TryPlan asks whether a plan would be admitted.
	TryPlan(ctx context.Context) error
	// ISOChecksum is the true one, whatever the Version says.
	ISOChecksum() (string, error)
}

type progress int

const (
	due progress = iota
	striking
	struck
	shown
	resolving
	over
)

type gate interface {
	Reached() <-chan struct{}
	Release()
}

// Incident is one that is being played.
type Incident struct {
	scenario.Incident
	// Symptom is what met the condition Shows, and Plan the newest plan at that time.
	Symptom, Plan string

	progress progress
	gates    []gate
	// actions are those left of Do, Then or Remedy.
	actions []scenario.Action
	undos   []func(context.Context) error
}

// Resolve has the next step begin the incident's remedy, or what happens by itself.
func (i *Incident) Resolve() {
	i.progress, i.actions = resolving, slices.Concat(i.Then, i.Remedy)
}

// Player plays incidents side by side. It is for one goroutine.
type Player struct {
	stage     Stage
	client    dynamic.Interface
	incidents []*Incident
	// seen is the cluster since the last action.
	seen    *view
	retries int
}

// NewPlayer sets up the holds at which incidents wait for their moment. client is an administrator's.
func NewPlayer(stage Stage, client dynamic.Interface, incidents []scenario.Incident) *Player {
	p := &Player{stage: stage, client: client}
	for _, described := range incidents {
		i := &Incident{Incident: described}
		if pod := i.When.Pod; pod != nil {
			i.gates = append(i.gates, stage.HoldPods(pod.Node, pod.Run, "", ""))
		}
		if command := i.When.Command; command != nil {
			i.gates = append(i.gates, stage.Host(command.Node).Hold(command.Run))
		}
		p.incidents = append(p.incidents, i)
	}
	return p
}

// Step takes every incident as far as it can go now. What fails is tried again by the next step.
func (p *Player) Step(ctx context.Context) (err error) {
	p.seen = nil
	for _, i := range p.incidents {
		if stuck := p.advance(ctx, i); stuck != nil && !errors.Is(stuck, errNotYet) {
			err = errors.Join(err, fmt.Errorf("incident %s: %w", i.Name, stuck))
		}
	}
	return err
}

// Shown lists the incidents that have shown and wait for Resolve.
func (p *Player) Shown() []*Incident {
	return slices.DeleteFunc(slices.Clone(p.incidents), func(i *Incident) bool { return i.progress != shown })
}

// Unfinished names the incidents that are not over.
func (p *Player) Unfinished() (names []string) {
	for _, i := range p.incidents {
		if i.progress != over {
			names = append(names, i.Name)
		}
	}
	return names
}

// Refusing reports whether an incident that gets plans refused is not over.
func (p *Player) Refusing() bool {
	return slices.ContainsFunc(p.incidents, func(i *Incident) bool { return i.Shows.Refusal != "" && i.progress != over })
}

// Ended reports whether, at the last step, the newest plan had finished and no incident could follow it with another.
func (p *Player) Ended() bool {
	return p.seen != nil && p.seen.plan.finished() &&
		!slices.ContainsFunc(p.incidents, func(i *Incident) bool { return i.progress == shown || i.progress == resolving })
}

// errNotYet is the answer of a condition that does not hold.
var errNotYet = errors.New("not yet")

func (p *Player) advance(ctx context.Context, i *Incident) error {
	for ; ; i.progress++ {
		if err := p.look(ctx); err != nil {
			return err
		}
		if err := p.complete(ctx, i); err != nil {
			return err
		}
	}
}

// complete does what the incident must before it makes progress.
func (p *Player) complete(ctx context.Context, i *Incident) (err error) {
	switch i.progress {
	case due:
		for _, gate := range i.gates {
			select {
			case <-gate.Reached():
			default:
				return errNotYet
			}
		}
		i.actions = i.Do
		_, err = p.meet(ctx, i.When.Condition)
	case striking:
		if err = p.perform(ctx, i); err == nil {
			for _, gate := range i.gates {
				gate.Release()
			}
		}
	case struck:
		i.Symptom, err = p.meet(ctx, i.Shows)
		i.Plan = p.seen.plan.Name
	case resolving:
		if remedies := i.printedRemedies(); !strings.Contains(strings.Join(remedies, "\n"), i.Advice) {
			return fmt.Errorf("the upgrade did not advise %q, but: %q", i.Advice, remedies)
		}
		// The neighbours take a moment to notice a remedy.
		if err = p.perform(ctx, i); err == nil && p.stillRefused(ctx, i.Shows.Refusal) {
			err = errNotYet
		}
	default:
		err = errNotYet
	}
	return err
}

func (p *Player) perform(ctx context.Context, i *Incident) error {
	for ; len(i.actions) > 0; i.actions = i.actions[1:] {
		if err := p.act(ctx, i, i.actions[0]); err != nil {
			return err
		}
		p.seen = nil
		if err := p.look(ctx); err != nil {
			i.actions = i.actions[1:]
			return err
		}
	}
	return nil
}
