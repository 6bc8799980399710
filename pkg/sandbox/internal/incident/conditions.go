package incident

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

type plan struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Image      string             `json:"isoImageID"`
		Conditions []metav1.Condition `json:"conditions"`
		Phases     []transition       `json:"phaseTransitionTimestamps"`
		Nodes      map[string]struct {
			State string `json:"state"`
		} `json:"nodeUpgradeStatuses"`
		Blockers []blocker `json:"blockers"`
	} `json:"status"`
}

type transition struct {
	Phase string `json:"phase"`
}

type blocker struct {
	Reason  string `json:"reason"`
	Node    string `json:"node"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}

func (p *plan) reached(phase string) bool { return slices.Contains(p.Status.Phases, transition{phase}) }

func (p *plan) finished() bool {
	return (p.reached("Succeeded") || p.reached("Failed")) && meta.IsStatusConditionFalse(p.Status.Conditions, "Available")
}

// view is one look at the cluster. Its dearer parts are read when a condition needs them.
type view struct {
	// plan is the newest, and empty if there is none.
	plan    plan
	ended   bool
	events  []corev1.Event
	refusal *string
}

func (p *Player) look(ctx context.Context) error {
	if p.seen != nil {
		return nil
	}
	plans, err := list[plan](ctx, p, scenario.Objects{APIVersion: "management.harvesterhci.io/v1beta1", Kind: "UpgradePlan"}, "")
	if err != nil {
		return err
	}
	p.seen = &view{ended: true}
	for _, plan := range plans {
		// Timestamps count only seconds, so an unfinished plan is taken for the newest.
		if p.seen.ended && (!plan.finished() || !plan.CreationTimestamp.Before(&p.seen.plan.CreationTimestamp)) {
			p.seen.plan, p.seen.ended = plan, plan.finished()
		}
	}
	return nil
}

func list[T any](ctx context.Context, p *Player, objects scenario.Objects, fields string) ([]T, error) {
	found, err := p.resource(objects).List(ctx, metav1.ListOptions{FieldSelector: fields})
	if err != nil {
		return nil, err
	}
	typed := make([]T, len(found.Items))
	for index, item := range found.Items {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &typed[index]); err != nil {
			return nil, err
		}
	}
	return typed, nil
}

// meet says what meets a condition, or gives errNotYet.
func (p *Player) meet(ctx context.Context, c scenario.Condition) (symptom string, err error) {
	plan := &p.seen.plan
	if c.Phase != "" && !plan.reached(c.Phase) || c.Ended && !p.seen.ended {
		return "", errNotYet
	}
	for node, state := range c.States {
		if plan.Status.Nodes[node].State != state {
			return "", errNotYet
		}
	}
	for _, part := range []func(context.Context, scenario.Condition) (string, error){p.meetBlocker, p.meetFailure, p.meetEvent, p.meetRefusal, p.meetExists} {
		found, err := part(ctx, c)
		if err != nil {
			return "", err
		}
		symptom = cmp.Or(symptom, found)
	}
	return symptom, nil
}

func (p *Player) meetBlocker(_ context.Context, c scenario.Condition) (string, error) {
	if c.Blocker == "" {
		return "", nil
	}
	for _, b := range p.seen.plan.Status.Blockers {
		if b.Reason == c.Blocker && (c.Node == "" || b.Node == c.Node) && strings.Contains(b.Message, c.Text) {
			return fmt.Sprintf("%s: %s. Remedy: %s", strings.TrimSpace(b.Node+" "+b.Reason), b.Message, b.Remedy), nil
		}
	}
	return "", errNotYet
}

func (p *Player) meetFailure(_ context.Context, c scenario.Condition) (string, error) {
	if c.Failure == "" {
		return "", nil
	}
	degraded := meta.FindStatusCondition(p.seen.plan.Status.Conditions, "Degraded")
	if !p.seen.plan.finished() || degraded == nil || !strings.Contains(degraded.Message, c.Failure) {
		return "", errNotYet
	}
	return degraded.Message, nil
}

func (p *Player) meetEvent(ctx context.Context, c scenario.Condition) (_ string, err error) {
	if c.Event == "" {
		return "", nil
	}
	if p.seen.events == nil {
		// The events of a cluster-scoped object are in the default namespace.
		events := scenario.Objects{APIVersion: "v1", Kind: "Event", Namespace: metav1.NamespaceDefault}
		if p.seen.events, err = list[corev1.Event](ctx, p, events, "involvedObject.kind=UpgradePlan"); err != nil {
			return "", err
		}
	}
	for _, event := range p.seen.events {
		if event.Reason == c.Event && strings.Contains(event.Message, c.Text) {
			return fmt.Sprintf("%s %s: %s", event.Type, event.Reason, event.Message), nil
		}
	}
	return "", errNotYet
}

func (p *Player) meetRefusal(ctx context.Context, c scenario.Condition) (string, error) {
	if c.Refusal == "" {
		return "", nil
	}
	if p.seen.refusal == nil {
		p.seen.refusal = new(string)
		if err := p.stage.TryPlan(ctx); err != nil {
			*p.seen.refusal = err.Error()
		}
	}
	lines := slices.DeleteFunc(strings.Split(*p.seen.refusal, "\n"), func(line string) bool { return !strings.Contains(line, c.Refusal) })
	if len(lines) == 0 {
		return "", errNotYet
	}
	return strings.Join(lines, "\n"), nil
}

func (p *Player) stillRefused(ctx context.Context, text string) bool {
	symptom, _ := p.meetRefusal(ctx, scenario.Condition{Refusal: text})
	return symptom != ""
}

func (p *Player) meetExists(ctx context.Context, c scenario.Condition) (string, error) {
	if c.Exists == nil {
		return "", nil
	}
	objects, err := expand(p, *c.Exists)
	if err != nil {
		return "", err
	}
	found, err := p.find(ctx, objects)
	if err != nil {
		return "", err
	}
	if len(found) == 0 {
		return "", errNotYet
	}
	return fmt.Sprintf("%s %s", objects.Kind, found[0].GetName()), nil
}
