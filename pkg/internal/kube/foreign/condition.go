// Package foreign holds small read-only views of our neighbours' kinds. They are never put on a
// process-wide scheme, because Harvester's binary has its own types for them, and they are written
// by patch only, because they leave fields out.
package foreign

import "cmp"

// Condition is the shape that all of our neighbours' conditions share.
// +kubebuilder:object:generate=true
type Condition struct {
	Type           string `json:"type"`
	Status         string `json:"status"`
	Reason         string `json:"reason,omitempty"`
	Message        string `json:"message,omitempty"`
	LastUpdateTime string `json:"lastUpdateTime,omitempty"`
}

// Conditions is a list of conditions.
// +kubebuilder:object:generate=true
type Conditions []Condition

// Get returns the condition of a type, or the zero Condition.
func (cs Conditions) Get(conditionType string) Condition {
	for _, c := range cs {
		if c.Type == conditionType {
			return c
		}
	}
	return Condition{}
}

// True reports whether the condition is present and true.
func (c Condition) True() bool { return c.Status == "True" }

// False reports whether the condition is present and false.
func (c Condition) False() bool { return c.Status == "False" }

// Why returns the condition's message, or else its reason. It is never empty.
func (c Condition) Why() string { return cmp.Or(c.Message, c.Reason, "it gives no reason") }
