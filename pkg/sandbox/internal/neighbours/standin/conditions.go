package standin

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition has the fields that the conditions of all neighbours share, and Rancher's LastUpdateTime.
type Condition struct {
	Type               string                 `json:"type"`
	Status             metav1.ConditionStatus `json:"status"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
	LastTransitionTime string                 `json:"lastTransitionTime,omitempty"`
	LastUpdateTime     string                 `json:"lastUpdateTime,omitempty"`
}

// Conditions has at most one condition of each type.
type Conditions []Condition

// Get returns the condition of a type, or an empty one.
func (c Conditions) Get(conditionType string) Condition {
	if i := c.index(conditionType); i >= 0 {
		return c[i]
	}
	return Condition{}
}

// IsTrue reports whether the condition is there and True.
func (c Conditions) IsTrue(conditionType string) bool {
	return c.Get(conditionType).Status == metav1.ConditionTrue
}

// Set makes a condition True or False.
func (c *Conditions) Set(conditionType string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	c.Put(Condition{Type: conditionType, Status: status, Reason: reason, Message: message})
}

// Put adds or replaces a condition. Its transition time moves only with its status.
func (c *Conditions) Put(condition Condition) {
	condition.LastTransitionTime = Timestamp(time.Now())
	i := c.index(condition.Type)
	if i < 0 {
		*c = append(*c, condition)
		return
	}
	if (*c)[i].Status == condition.Status {
		condition.LastTransitionTime = (*c)[i].LastTransitionTime
	}
	(*c)[i] = condition
}

func (c Conditions) index(conditionType string) int {
	return slices.IndexFunc(c, func(condition Condition) bool { return condition.Type == conditionType })
}

// Timestamp formats a time as Kubernetes does.
func Timestamp(moment time.Time) string {
	return moment.UTC().Format(time.RFC3339)
}
