package decide

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
)

var next = &Node{Observation: nodestate.Observation{Name: "next"}}

func TestWhatTheHealthGateWaitsFor(t *testing.T) {
	done := record.Node{State: v1beta1.NodePostDrained}
	for name, c := range map[string]struct {
		last                  record.Node
		vmOff, broken, waived bool
		soak                  time.Duration
		want                  string
	}{
		"nothing before the first node": {broken: true, soak: time.Hour},
		"nothing in a healthy cluster":  {last: done},
		"nothing once it has opened":    {last: record.Node{State: v1beta1.NodePostDrained, Vetted: true}, broken: true},
		"the last node's VM":            {last: done, vmOff: true, want: "HealthGate VirtualMachine default/db"},
		"a component":                   {last: done, broken: true, soak: time.Hour, want: "HealthGate Deployment rancher"},
		"neither, if waived":            {last: done, vmOff: true, broken: true, waived: true},
		"the soak, even if waived":      {last: done, waived: true, soak: time.Hour, want: "Soaking Node next"},
	} {
		plan, rec := planWithSoak(c.soak), withSteps()
		plan.Annotations = map[string]string{contract.SkipHealthGateAnnotation: strconv.FormatBool(c.waived)}
		if c.vmOff {
			rec.AddStoppedVM("last", "default/db", record.Stop{})
		}
		_, timers := stoppedClock()
		last := &Node{Observation: nodestate.Observation{Name: "last", Progress: c.last}}
		got := ""
		for _, blocker := range NewHealthGate(plan, []*Node{last}).Blockers(next, rec, timers, brokenIf(c.broken)) {
			got += blocker.Reason + " " + blocker.Object.String()
			assert.Equal(t, "next", blocker.Node, name)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestTheSoakBeginsAgainWhenSomethingBreaksAndOutlivesTheManager(t *testing.T) {
	plan := planWithSoak(10 * time.Minute)
	last := &Node{Observation: nodestate.Observation{Name: "last", Progress: record.Node{State: v1beta1.NodePostDrained}}}
	for _, step := range []struct {
		minute int
		broken bool
		want   []string
	}{
		{0, false, []string{reasons.Soaking}},
		{9, true, []string{reasons.HealthGate}},
		{12, false, []string{reasons.Soaking}},
		{21, false, []string{reasons.Soaking}},
		{22, false, nil},
	} {
		clock, timers := stoppedClock()
		clock.SetTime(noon.Add(time.Duration(step.minute) * time.Minute))
		blockers := NewHealthGate(plan, []*Node{last}).Blockers(next, withSteps(), timers, brokenIf(step.broken))
		assert.Equal(t, step.want, reasonsOf(blockers), "minute %d", step.minute)
	}
}

func TestANodeThatIsAskedForAgainDoesNotWaitForItself(t *testing.T) {
	rec := withSteps()
	rec.AddStoppedVM("again", "default/pinned", record.Stop{})
	again := &Node{Observation: nodestate.Observation{Name: "again", Progress: record.Node{State: v1beta1.NodePostDrained}}}
	_, timers := stoppedClock()
	assert.Empty(t, NewHealthGate(planWithSoak(0), []*Node{again}).Blockers(again, rec, timers, brokenIf(false)))
}

func planWithSoak(soak time.Duration) *v1beta1.UpgradePlan {
	return &v1beta1.UpgradePlan{Spec: v1beta1.UpgradePlanSpec{NodeUpgradeOption: &v1beta1.NodeUpgradeOption{Soak: &metav1.Duration{Duration: soak}}}}
}

func brokenIf(broken bool) func() []v1beta1.Blocker {
	return func() []v1beta1.Blocker {
		if !broken {
			return nil
		}
		return []v1beta1.Blocker{{Object: v1beta1.ObjectReference{Kind: "Deployment", Name: "rancher"}}}
	}
}
