// Package operator plays a person who meddles with an upgrade, and then sees it through. The
// person owns the VMs too, and does nothing that the manual forbids.
package operator

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
)

const (
	// The budget of acts is baseBudget, and budgetPerNode for each node.
	baseBudget, budgetPerNode = 10, 5

	glance = 150 * time.Millisecond
	// An act follows the last after shortestGap at least, and in the node phase after longestGap at most.
	shortestGap, longestGap = 300 * time.Millisecond, 1500 * time.Millisecond
	// Before the node phase an act has earlyChance, and then comes within longestEarlyGap.
	earlyChance, longestEarlyGap = 0.4, 20 * time.Second
	// tidyGap is the pace at which the operator takes things back.
	tidyGap = time.Second

	// The operator gives up when nothing has moved for stallLimit, or more than failureLimit plans
	// in a row have failed though they were left alone.
	stallLimit, failureLimit = 3 * time.Minute, 3
)

// Options say who the operator is, and what there is to upgrade.
type Options struct {
	// Client, Dynamic and Run act as the operator's own user.
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	// Run runs kubectl or the plugin in Dir.
	Run func(ctx context.Context, program string, args ...string) error
	Dir string
	// Plan is the first plan, as its author wrote it.
	Plan  *unstructured.Unstructured
	Nodes []string
	// OS and Kubernetes are what each node must run in the end.
	OS, Kubernetes string
	// Slowness stretches the operator's waits, to keep step with an upgrade that is so many times slower.
	Slowness int
	// Dice gives the random numbers for the decisions of one turn.
	Dice func(turn int) *rand.Rand
	// OnAct is told of each act, and Logf of what the operator sees and is answered.
	OnAct func(what string)
	Logf  func(format string, args ...any)
}

// Operator plays one upgrade.
type Operator struct {
	opts Options
	// planNames has the name of each plan that the operator has tried to create, oldest first.
	planNames []string
	vms       []*ownedVM

	spent int
	// failures holds the plans that were seen to have failed since the last act of the budget.
	failures map[string]bool
	// scene is what was last seen of the upgrade, and moved is when that, or the operator, last did.
	scene string
	moved time.Time
}

// New takes note of the VMs. Their present state is what their owner wants.
func New(ctx context.Context, opts Options) (*Operator, error) {
	o := &Operator{opts: opts, planNames: []string{opts.Plan.GetName()}, failures: map[string]bool{}}
	return o, o.adoptVMs(ctx)
}

// Play follows the creation of the first plan, and returns once a plan has succeeded.
func (o *Operator) Play(ctx context.Context) error {
	o.moved = time.Now()
	for turn := 0; ; turn++ {
		dice := o.opts.Dice(turn)
		v, err := o.awaitMoment(ctx, dice)
		if err != nil {
			return err
		}
		if o.mayMeddle(v) {
			o.meddle(ctx, v, dice)
			continue
		}
		if v.plan.failed() {
			o.failures[v.plan.Name] = true
		}
		if len(o.failures) > failureLimit {
			return fmt.Errorf("the operator gave up: %d plans in a row have failed, the last with: %s", len(o.failures), v.plan.trouble())
		}
		chores := o.chores(v, dice)
		if len(chores) == 0 && v.plan.succeeded() {
			return nil
		}
		for _, chore := range chores {
			o.perform(ctx, chore)
		}
	}
}

// mayMeddle shares the budget among the nodes' turns, so that the last node gets its part.
func (o *Operator) mayMeddle(v *view) bool {
	nodes := len(o.opts.Nodes)
	turns := min(nodes, 1+nodes-len(v.plan.unfinished(o.opts.Nodes)))
	return !v.plan.succeeded() && o.spent < (baseBudget+budgetPerNode*nodes)*turns/nodes
}

// awaitMoment gives the cluster as it is when the next act is due. Counting the upgrade's steps as
// well as time puts acts between steps that follow each other closely, on a machine of any speed.
func (o *Operator) awaitMoment(ctx context.Context, dice *rand.Rand) (*view, error) {
	steps, gap := 1+dice.IntN(4), shortestGap+upTo(dice, o.slowed(longestGap)-shortestGap)
	early, earlyGap := dice.Float64() < earlyChance, shortestGap+upTo(dice, o.slowed(longestEarlyGap))
	began := time.Now()
	for calm := began; ; {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(glance):
		}
		v, err := o.lookAtUpgrade(ctx)
		if err != nil {
			continue // The API server is restarting.
		}
		if scene := v.scene(); scene != o.scene {
			o.opts.Logf("sees %s", scene)
			o.scene, o.moved = scene, time.Now()
			if v.plan.isTouchy() {
				steps--
			}
		}
		if limit := o.slowed(stallLimit); time.Since(o.moved) > limit {
			return nil, fmt.Errorf("the operator gave up: nothing has moved for %s at %s: %s", limit, o.scene, v.plan.trouble())
		}
		var due bool
		switch waited := time.Since(began); {
		case !o.mayMeddle(v):
			due = waited >= tidyGap
		case v.plan.isTouchy():
			due = steps <= 0 && waited >= shortestGap || time.Since(calm) >= gap
		default:
			// An early act may hold the plan, which then never reaches the node phase by itself.
			due, calm = early && waited >= earlyGap || time.Since(o.moved) >= o.slowed(longestEarlyGap), time.Now()
		}
		if due && o.lookAtVMs(ctx, v) == nil {
			return v, nil
		}
	}
}

func (o *Operator) slowed(wait time.Duration) time.Duration {
	return wait * time.Duration(max(1, o.opts.Slowness))
}

func upTo(dice *rand.Rand, longest time.Duration) time.Duration {
	return time.Duration(dice.Int64N(int64(longest)))
}

// act is something that the operator could do now.
type act struct {
	what string
	do   func(context.Context) error
}

// choice is a kind of act, with each way in which it could be done now.
type choice struct {
	weight int
	// cost is what it takes from the budget.
	cost int
	acts []act
}

func (o *Operator) meddle(ctx context.Context, v *view, dice *rand.Rand) {
	var urn []choice
	for _, c := range append(o.planChoices(v, dice), o.vmChoices(v, dice)...) {
		for range c.weight * min(1, len(c.acts)) {
			urn = append(urn, c)
		}
	}
	if len(urn) == 0 {
		return
	}
	drawn := pick(dice, urn)
	o.spent, o.moved = o.spent+drawn.cost, time.Now()
	clear(o.failures)
	o.perform(ctx, pick(dice, drawn.acts))
}

func pick[T any](dice *rand.Rand, from []T) T { return from[dice.IntN(len(from))] }

// chores take back whatever holds the upgrade. None starts a VM that the upgrade has stopped.
func (o *Operator) chores(v *view, dice *rand.Rand) []act {
	return append(o.vmChores(v, dice), o.planChores(v)...)
}

// perform goes on after a refusal, as a person would: the cluster may have moved since the last look.
func (o *Operator) perform(ctx context.Context, a act) {
	o.opts.OnAct(a.what)
	if err := a.do(ctx); err != nil && !errors.Is(err, context.Canceled) {
		o.opts.Logf("is answered: %v", err)
	}
}
