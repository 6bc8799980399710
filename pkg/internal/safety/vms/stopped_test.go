package vms

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

func TestWhatBecameOfAStoppedVM(t *testing.T) {
	const (
		noon, later = "2027-01-01T12:00:00Z", "2027-01-01T13:00:00Z"
		offAtNoon   = "conditions: [{type: Ready, reason: VMINotExists, lastTransitionTime: '" + noon + "'}]"
		offLater    = "conditions: [{type: Ready, reason: VMINotExists, lastTransitionTime: '" + later + "'}]"
		rerun       = "metadata: {uid: vm}, spec: {runStrategy: RerunOnFailure}"
		halted      = "metadata: {uid: vm}, spec: {runStrategy: Halted}"
	)
	stopped := record.Stop{VM: "vm", Instance: "first", RunStrategy: "RerunOnFailure"}
	noted, wasAlways := stopped, stopped
	noted.Off, wasAlways.RunStrategy = noon, "Always"

	for name, c := range map[string]struct {
		stop    record.Stop
		vm, vmi string
		want    Fate
		off     string
	}{
		"listed, and not stopped yet": {stopped, rerun, "metadata: {uid: first}, status: {phase: Running}", StillUp, ""},
		"shutting down":               {stopped, rerun + ", status: {stateChangeRequests: [{action: Stop}]}", "metadata: {uid: first}, status: {phase: Running}", Stopping, ""},
		"status lags behind the VMI":  {stopped, rerun + ", status: {conditions: [{type: Ready, reason: GuestNotRunning}]}", "", Stopping, ""},
		"first seen off":              {stopped, rerun + ", status: {" + offAtNoon + "}", "", Off, noon},
		"still off":                   {noted, rerun + ", status: {" + offAtNoon + "}", "", Off, noon},
		"halted by our own stop":      {wasAlways, halted + ", status: {" + offAtNoon + "}", "", Off, noon},
		"start accepted":              {noted, rerun + ", status: {stateChangeRequests: [{action: Start}]}", "", Requested, noon},
		"strategy put back":           {wasAlways, rerun + ", status: {runStrategy: Halted, " + offAtNoon + "}", "", Requested, ""},
		"failing to start":            {noted, rerun + ", status: {startFailure: {}, " + offLater + "}", "", Requested, noon},
		"scheduling":                  {stopped, rerun, "metadata: {uid: second}, status: {phase: Scheduling}", Starting, record.RanSince},
		"crashed as it started":       {noted, "metadata: {uid: vm}, spec: {runStrategy: Manual}", "metadata: {uid: second}, status: {phase: Failed}", Starting, noon},
		"running":                     {noted, rerun, "metadata: {uid: second}, status: {phase: Running}", Running, noon},
		"stopped in the dashboard":    {noted, halted + ", status: {" + offAtNoon + "}", "", TakenOver, noon},
		"started and stopped unseen":  {noted, rerun + ", status: {" + offLater + "}", "", TakenOver, noon},
		"guest shut itself down":      {noted, rerun, "metadata: {uid: second}, status: {phase: Succeeded}", TakenOver, noon},
		"halted for quota": {
			noted, "metadata: {uid: vm, annotations: {harvesterhci.io/insufficient-resource-quota: exceeded}}, spec: {runStrategy: Halted}, status: {" + offLater + "}", "", OverQuota, later,
		},
		"deleted":                   {noted, "", "", Gone, noon},
		"replaced":                  {noted, "metadata: {uid: other}, spec: {runStrategy: Halted}", "", Gone, noon},
		"known by name, and off":    {record.Stop{}, halted + ", status: {" + offAtNoon + "}", "", Off, noon},
		"known by name, and up":     {record.Stop{}, rerun, "metadata: {uid: any}, status: {phase: Running}", StillUp, ""},
		"restored before, and off":  {record.Stop{Off: record.RanSince}, rerun + ", status: {" + offAtNoon + "}", "", TakenOver, record.RanSince},
		"restored before, and runs": {record.Stop{Off: record.RanSince}, rerun, "metadata: {uid: any}, status: {phase: Running}", Running, record.RanSince},
	} {
		var vm *foreign.VM
		var vmi *foreign.VMI
		if c.vm != "" {
			require.NoError(t, yaml.Unmarshal([]byte("{"+c.vm+"}"), &vm), name)
		}
		if c.vmi != "" {
			require.NoError(t, yaml.Unmarshal([]byte("{"+c.vmi+"}"), &vmi), name)
		}
		seen := Stopped{Stop: c.stop}
		seen.see(vm, vmi)
		assert.Equal(t, c.want, seen.Fate, name)
		assert.Equal(t, c.off, seen.Stop.Off, name)
	}
}
