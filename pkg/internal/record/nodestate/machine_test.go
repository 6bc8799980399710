package nodestate

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

func TestWaitingForAReboot(t *testing.T) {
	back := Observation{
		Progress: record.Node{State: v1beta1.NodeWaitingReboot, BootID: "old"},
		BootID:   "new", Ready: true, OnTargetOS: true, OnTargetKubelet: true,
	}
	for name, c := range map[string]struct {
		change        func(*Observation)
		state, failed v1beta1.NodeState
	}{
		"back on the new OS":       {func(*Observation) {}, "PostDrained", ""},
		"single node back":         {func(o *Observation) { o.Single = true }, "SingleNodeUpgraded", ""},
		"not rebooted":             {func(o *Observation) { o.BootID, o.OnTargetOS = "old", false }, "WaitingReboot", ""},
		"new OS name, same boot":   {func(o *Observation) { o.BootID = "old" }, "WaitingReboot", ""},
		"no boot ID reported":      {func(o *Observation) { o.BootID = "" }, "WaitingReboot", ""},
		"not Ready":                {func(o *Observation) { o.Ready = false }, "WaitingReboot", ""},
		"not Ready on the old OS":  {func(o *Observation) { o.Ready, o.OnTargetOS = false, false }, "WaitingReboot", ""},
		"old kubelet":              {func(o *Observation) { o.OnTargetKubelet = false }, "WaitingReboot", ""},
		"back on the old OS":       {func(o *Observation) { o.OnTargetOS = false }, "WaitingReboot", "PostDrainFailed"},
		"single node rolled back":  {func(o *Observation) { o.Single, o.OnTargetOS = true, false }, "WaitingReboot", "SingleNodeUpgradeFailed"},
		"reboot called off":        {func(o *Observation) { o.BootID, o.OnTargetOS, o.RebootCalledOff = "old", false, true }, "WaitingReboot", "PostDrainFailed"},
		"no reboot needed":         {func(o *Observation) { o.Progress.BootID, o.BootID = "", "old" }, "PostDrained", ""},
		"no reboot, Node is stale": {func(o *Observation) { o.Progress.BootID, o.OnTargetOS = "", false }, "WaitingReboot", ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := back
			c.change(&o)
			decision := Advance(o)
			assert.Equal(t, c.state, decision.Progress.State)
			assert.Equal(t, c.failed, decision.Failed)
			assert.Equal(t, c.failed != "", decision.BootFailed)
		})
	}
}

func TestALaterPlanRunsUnusedWorkAgain(t *testing.T) {
	at := func(state v1beta1.NodeState) record.Node { return record.Node{State: state, BootID: "old"} }
	for name, c := range map[string]struct {
		observed Observation
		want     v1beta1.NodeState
	}{
		"evacuated, not yet answered": {Observation{Progress: at("PreDrained"), PreRequested: true}, "PreDraining"},
		"evacuated and answered":      {Observation{Progress: at("PreDrained")}, "PreDrained"},
		"rolled back":                 {Observation{Progress: at("WaitingReboot"), BootID: "new", Ready: true}, "PostDraining"},
		"never rebooted, single":      {Observation{Progress: at("WaitingReboot"), BootID: "old", Ready: true, Single: true}, "SingleNodeUpgrading"},
		"came back meanwhile":         {Observation{Progress: at("WaitingReboot"), BootID: "new", Ready: true, OnTargetOS: true, OnTargetKubelet: true}, "WaitingReboot"},
		"finished":                    {Observation{Progress: at("PostDrained"), PreRequested: true}, "PostDrained"},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, Retry(c.observed).State) })
	}
}

func TestShowKeepsTheFirstOutcomeOfATier(t *testing.T) {
	failed := v1beta1.NodeUpgradeStatus{State: v1beta1.NodePreDrainFailed, Reason: "PodFailurePolicy"}
	assert.Equal(t, failed, Show(failed, v1beta1.NodeUpgradeStatus{State: v1beta1.NodePreDrained}))

	resumed := v1beta1.NodeUpgradeStatus{State: v1beta1.NodeUpgradePaused, Reason: "Resumed"}
	assert.Equal(t, resumed, Show(v1beta1.NodeUpgradeStatus{State: v1beta1.NodeUpgradePaused, Reason: "AdministrativelyPaused"}, resumed))
	assert.Equal(t, resumed, Show(resumed, v1beta1.NodeUpgradeStatus{State: v1beta1.NodeImagePreloaded}))
}
