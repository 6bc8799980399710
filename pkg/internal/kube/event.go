package kube

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Event is something to tell the operator about a plan.
type Event struct {
	Warning bool
	Reason  string
	Message string
	// Occurrence tells apart the times that the same thing has happened, where each needs an event.
	Occurrence int
}

// ID is the end of the name that the event has on a plan.
func (e Event) ID(plan metav1.Object) string {
	content := string(plan.GetUID()) + "\n" + e.Reason + "\n" + e.Message
	if e.Occurrence > 0 {
		content += fmt.Sprint("\n", e.Occurrence)
	}
	digest := sha256.Sum256([]byte(content))
	return fmt.Sprintf("%x", digest[:8])
}

// Announce attaches an event to a plan. The event's name follows from its content, so saying the
// same thing again, even from another process, adds nothing.
func (c *Client) Announce(ctx context.Context, plan metav1.Object, source string, event Event) error {
	const longestPrefix = 200
	prefix := strings.TrimRight(plan.GetName()[:min(len(plan.GetName()), longestPrefix)], ".-")
	eventType := corev1.EventTypeNormal
	if event.Warning {
		eventType = corev1.EventTypeWarning
	}
	now := metav1.Now()
	// Events about a cluster-scoped object belong in the default namespace.
	_, err := Events.In(c, metav1.NamespaceDefault).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: prefix + "." + event.ID(plan)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: UpgradePlans.TypeMeta().APIVersion, Kind: UpgradePlans.Kind, Name: plan.GetName(), UID: plan.GetUID(),
		},
		Type:           eventType,
		Reason:         event.Reason,
		Message:        event.Message,
		Source:         corev1.EventSource{Component: source},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	})
	return IgnoreAlreadyExists(err)
}
