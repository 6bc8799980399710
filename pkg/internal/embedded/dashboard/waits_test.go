package dashboard

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/dashboard"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

func (r *rig) waits(t *testing.T) {
	name := r.press(t, dashboard.Form{})
	r.sync(t)
	r.claim(t, name, true)
	wait := func(blockers ...v1beta1.Blocker) dashboard.View {
		r.setStatus(t, name, func(s *v1beta1.UpgradePlanStatus) { s.Blockers = blockers })
		return r.sync(t)
	}
	for _, phase := range upgradeplan.Phases {
		for _, value := range []v1beta1.Phase{phase.Active, phase.Done} {
			r.enter(t, name, value)
			view := wait(v1beta1.Blocker{Reason: "PlanPaused", Message: "the plan is paused", Remedy: "kubectl upgradeplan resume"})
			if assert.Len(t, view.Messages, 1, value) {
				assert.Contains(t, view.Messages[0], "the plan is paused. Remedy: kubectl annotate upgradeplan "+name+" --overwrite "+contract.PausedAnnotation+"=false (", value)
			}
			if value == v1beta1.PhaseImagePreloaded {
				assert.Zero(t, view.ServicePercent)
			}
			assert.Empty(t, wait().Messages, value)
		}
	}

	r.enter(t, name, "NodeUpgrading", "node-1 WaitingReboot", "node-2 UpgradePaused AdministrativelyPaused")
	view := wait(
		v1beta1.Blocker{Reason: "NodeNotBack", Node: "node-1", Object: kube.Nodes.Ref("", "node-1"), Message: "the node is rebooting", Remedy: "look"},
		v1beta1.Blocker{Reason: "NodeQueued", Node: "node-2", Message: "it waits for node-1"},
		v1beta1.Blocker{Reason: "NodePaused", Node: "node-2", Message: "the node is next", Remedy: "kubectl upgradeplan resume node-2"})
	assert.Equal(t, "the node is rebooting", view.Nodes["node-1"].Message)
	assert.Equal(t, dashboard.Row{State: "Node-upgrade paused", Message: "the node is next. Remedy: press Resume", CanResume: true}, view.Nodes["node-2"])

	r.setStatus(t, name, func(s *v1beta1.UpgradePlanStatus) {
		s.CurrentPhase, s.Blockers = v1beta1.PhaseSucceeded, []v1beta1.Blocker{{Reason: "ComponentFailed", Remedy: "scale it up"}}
		s.Conditions = []metav1.Condition{{Type: "Degraded", Status: "True", Reason: "ComponentFailed", Message: "these are unhealthy: a", LastTransitionTime: metav1.Now()}}
	})
	view = r.sync(t)
	assert.Equal(t, []string{"these are unhealthy: a. Remedy: scale it up"}, view.Messages)
	assert.True(t, view.CanDismiss)
}

func TestRemediesNeedNoPlugin(t *testing.T) {
	plan := &v1beta1.UpgradePlan{ObjectMeta: metav1.ObjectMeta{Name: "up", Annotations: map[string]string{contract.WaiveVolumesAnnotation: "old"}}}
	for command, want := range map[string]string{
		"resume":                              `kubectl patch upgradeplan up --type merge -p '{"spec":{"prepareOnly":false}}'`,
		"set --window=":                       `'{"spec":{"nodeUpgradeOption":{"window":null}}}'`,
		"set --soak 0":                        `'{"spec":{"nodeUpgradeOption":{"soak":null}}}'`,
		"set --restore-vm":                    `'{"spec":{"restoreVM":true}}'`,
		"set --skip-health-gate":              "skip-health-gate=true",
		"set --release-vms default/db":        "release-vms=default/db",
		"set --waive-volumes new; or b":       "waive-volumes=new,old; or b",
		"abort up; kubectl upgradeplan retry": "abort=true; start the upgrade to the same release again",
	} {
		remedy := remedyOf(plan, v1beta1.Blocker{Reason: "Prepared", Remedy: "do this: kubectl upgradeplan " + command})
		assert.Contains(t, remedy, want)
		assert.NotContains(t, remedy, "kubectl upgradeplan")
	}
}
