package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
)

func TestWhenARebootCountsAsCalledOff(t *testing.T) {
	for name, c := range map[string]struct {
		boot           string
		after          time.Duration
		runsVM, vmsOff bool
		want           bool
	}{
		"the host may still be deciding":   {boot: "old", after: RebootLimit - time.Second, runsVM: true},
		"a VM has come":                    {boot: "old", after: RebootLimit, runsVM: true, want: true},
		"the host has rebooted":            {boot: "new", after: time.Hour, runsVM: true, vmsOff: true},
		"a slow host that keeps no VM off": {boot: "old", after: time.Hour},
		"one that keeps VMs off, briefly":  {boot: "old", after: 2 * RebootLimit, vmsOff: true},
		"one that keeps VMs off for long":  {boot: "old", after: 3 * RebootLimit, vmsOff: true, want: true},
	} {
		n := &Node{Observation: nodestate.Observation{Name: "a", BootID: c.boot, Progress: record.Node{State: v1beta1.NodeWaitingReboot, BootID: "old"}}}
		rec := withSteps()
		if c.vmsOff {
			rec.AddStoppedVM("a", "default/db", record.Stop{})
		}
		clock, timers := stoppedClock()
		calledOff := func() bool { return RebootCalledOff(n, rec, timers, RebootLimit, func() bool { return c.runsVM }) }
		assert.False(t, calledOff(), name)
		clock.SetTime(noon.Add(c.after))
		assert.Equal(t, c.want, calledOff(), name)
	}
}
