package handlers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

func TestSpacingOfStatusWrites(t *testing.T) {
	type status = v1beta1.UpgradePlanStatus
	nextState := func(s *status) { s.NodeUpgradeStatuses["a"] = v1beta1.NodeUpgradeStatus{State: v1beta1.NodePreDrained} }
	nextStep := func(s *status) { s.Blockers[0].Message = "the Job is at step two" }
	for name, c := range map[string]struct {
		phase  v1beta1.Phase
		nodes  int
		change func(*status)
		want   time.Duration
	}{
		"a phase never waits":           {nodes: 200, change: func(s *status) { s.CurrentPhase = v1beta1.PhaseFailed }},
		"a condition never waits":       {nodes: 200, change: func(s *status) { s.Conditions = []metav1.Condition{{Type: "Degraded"}} }},
		"a state in a small cluster":    {nodes: 10, change: nextState},
		"a state in a middling cluster": {nodes: 20, change: nextState, want: 500 * time.Millisecond},
		"a state in a large cluster":    {nodes: 200, change: nextState, want: time.Second},
		"a state in the preload":        {phase: v1beta1.PhaseImagePreloading, nodes: 3, change: nextState, want: 100 * time.Millisecond},
		"a Job's step":                  {nodes: 3, change: nextStep, want: 4 * time.Second},
		"a step with a state":           {nodes: 3, change: func(s *status) { nextStep(s); nextState(s) }},
		"a step with a new wait":        {nodes: 3, change: func(s *status) { nextStep(s); s.Blockers[1].Reason = "Other" }},
		"new words for a real wait":     {nodes: 3, change: func(s *status) { s.Blockers[1].Message = "another pod" }, want: 4 * time.Second},
	} {
		stored := &status{
			CurrentPhase:        c.phase,
			NodeUpgradeStatuses: map[string]v1beta1.NodeUpgradeStatus{"a": {State: v1beta1.NodePreDraining}},
			Blockers:            []v1beta1.Blocker{{Reason: "JobRunning", Message: "the Job is at step one"}, {Reason: "DrainBlocked", Message: "a pod"}},
		}
		wanted := stored.DeepCopy()
		c.change(wanted)
		assert.Equal(t, c.want, spacing(stored, wanted, c.nodes), name)
	}
}
