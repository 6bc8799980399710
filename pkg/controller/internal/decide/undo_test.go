package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
)

func TestWhatAFailedPlanUndoes(t *testing.T) {
	half := []string{record.StepCommitted}
	late := []string{record.StepCommitted, record.StepRancherFinished}
	starting := []vms.Stopped{{ID: "default/db", Fate: vms.Starting}}
	unschedulable := []vms.Stopped{{ID: "default/db", Fate: vms.Starting, Says: "ErrorUnschedulable"}}
	for name, c := range map[string]struct {
		steps     []string
		off       []vms.Stopped
		oneHost   bool
		restoreVM *bool
		after     time.Duration
		want      Ending
	}{
		"everything, before the point of no return":     {want: UndoAll},
		"nothing, between releases":                     {steps: half, want: KeepForResume},
		"everything, once Rancher has finished":         {steps: late, want: UndoAll},
		"it waits for a VM between releases":            {steps: half, off: starting, after: RestartLimit - time.Second, want: AwaitVMs},
		"but not for ever":                              {steps: half, off: starting, after: RestartLimit, want: KeepForResume},
		"nor for one that needs the unfinished node":    {steps: half, off: unschedulable, want: KeepForResume},
		"the record stays while a VM is owed":           {steps: late, off: starting, after: time.Hour, want: PutBack},
		"withdrawn consent does not cancel the restart": {steps: late, off: starting, restoreVM: ptr.To(false), want: PutBack},
		"but with one host the operator may leave them": {steps: late, off: starting, restoreVM: ptr.To(false), oneHost: true, want: UndoAll},
	} {
		t.Run(name, func(t *testing.T) {
			plan, rec := &v1beta1.UpgradePlan{Spec: v1beta1.UpgradePlanSpec{RestoreVM: c.restoreVM}}, withSteps(c.steps...)
			rec.OneVMHost = c.oneHost
			for _, vm := range c.off {
				rec.AddStoppedVM("node", vm.ID, vm.Stop)
			}
			clock, timers := stoppedClock()
			AfterFailure(plan, rec, c.off, timers, RestartLimit)
			clock.SetTime(noon.Add(c.after))
			assert.Equal(t, c.want, AfterFailure(plan, rec, c.off, timers, RestartLimit))
		})
	}
}

func TestWhichChangesAreGivenUp(t *testing.T) {
	for _, c := range []struct {
		name    string
		refused bool
		after   time.Duration
		want    bool
	}{
		{SavedDescheduler, true, PutBackLimit, true},
		{SavedSchedulePrefix + "default/nightly", true, PutBackLimit, true},
		{SavedDescheduler, true, PutBackLimit - time.Second, false},
		{SavedDescheduler, false, time.Hour, false},
		{SavedStrategy, true, time.Hour, false},
		{SavedInterval, true, time.Hour, false},
	} {
		clock, timers := stoppedClock()
		assert.False(t, GiveUp(c.name, false, timers, PutBackLimit))
		clock.SetTime(noon.Add(c.after))
		assert.Equal(t, c.want, GiveUp(c.name, c.refused, timers, PutBackLimit), "%+v", c)
	}
}
