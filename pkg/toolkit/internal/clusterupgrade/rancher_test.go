package clusterupgrade

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step/steptest"
)

var longAgo = time.Now().Add(-time.Hour)

func statuses(history helmrelease.History) []string {
	var all []string
	for _, revision := range history {
		all = append(all, revision.Status)
	}
	return all
}

func TestRancherLeftPendingByAKillIsUpgradedWithoutGoingBack(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.installRancher(oldRancher)
	w.putRevision(contract.RancherNamespace, rancherRelease, 2, "pending-upgrade", time.Now(), `{"image": {"tag": "`+newRancher+`"}}`)

	w.start("note-rancher-version", "upgrade-rancher", "wait-for-rancher-version").Succeeds()
	assert.Equal(t, []string{"superseded", "deployed"}, statuses(w.history(contract.RancherNamespace, rancherRelease)))
	assert.Contains(t, w.runHelm("get", "values", rancherRelease, "-n", contract.RancherNamespace), password)
}

func TestSomeoneElsesRancherOperationIsAwaitedThenRolledBack(t *testing.T) {
	withEachHelm(t, func(t *testing.T, w *world) {
		w.installRancher(oldRancher)
		const theirs = `{"rancherImageTag": "` + oldRancher + `"}`
		w.putRevision(contract.RancherNamespace, rancherRelease, 2, "pending-upgrade", time.Now(), theirs)
		pod := w.start("upgrade-rancher", "wait-for-rancher-version")
		pod.Logs("revision 2 is pending-upgrade: someone else's operation has not ended")
		assert.Empty(t, w.helmCalls())

		w.putRevision(contract.RancherNamespace, rancherRelease, 2, "pending-upgrade", longAgo, theirs)
		pod.Succeeds()
		assert.Len(t, w.helmCalls(), 2)
	})
}

func TestStrandedFleetIsRolledBackOnce(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	wanted := w.release.RancherDependencies["fleet"]
	wanted.App = "0.16.0"
	w.release.RancherDependencies["fleet"] = wanted
	w.putRevision(fleetNamespace, "fleet", 2, "pending-upgrade", longAgo, "{}")

	pod := w.Start(steptest.PodSpec{NoHealing: true}, w.steps("wait-for-rancher-dependencies")...)
	pod.Logs("revision 2 is pending-upgrade")
	pod.Kill()
	assert.Empty(t, w.helmCalls())

	pod = w.start("wait-for-rancher-dependencies")
	pod.Logs("revision 3 is deployed")
	pod.Until("the warning", func() bool { return len(w.Report().Warnings) > 0 })
	assert.Equal(t, "HelmReleaseRolledBack", w.Report().Warnings[0].Reason)
	pod.Kill()

	w.putRevision(fleetNamespace, "fleet", 4, "pending-upgrade", longAgo, "{}")
	pod = w.start("wait-for-rancher-dependencies")
	pod.Until("the remedy", func() bool {
		waiting := w.Report().Waiting
		return len(waiting) == 1 && strings.HasPrefix(waiting[0].Message, "revision 4")
	})
	assert.Contains(t, w.Report().Waiting[0].Remedy, "helm -n cattle-fleet-system rollback fleet 3")
	assert.Len(t, w.helmCalls(), 1)
}

// withEachHelm runs a test for a target that has Helm 3, and for one that has Helm 4.
func withEachHelm(t *testing.T, test func(*testing.T, *world)) {
	for source, target := range map[string]string{"v1.7.1": "v1.8.0", "v1.8.2": "v1.9.0"} {
		t.Run(target, func(t *testing.T) { test(t, newWorld(t, source, target)) })
	}
}

func TestAChartThatCannotRenderFailsWithoutLeakingValues(t *testing.T) {
	withEachHelm(t, func(t *testing.T, w *world) {
		for value, says := range map[string]string{"broken": "cannot use [redacted]", "misshapen": "can't evaluate field key"} {
			w.putRevision(contract.RancherNamespace, rancherRelease, 1, "deployed", longAgo,
				`{"rancherImageTag": "`+oldRancher+`", "`+value+`": true, "bootstrapPassword": "`+password+`"}`)
			pod := w.start("upgrade-rancher")
			require.True(t, step.IsPermanent(pod.Result()))
			assert.Contains(t, w.Report().Failure, says)
			assert.NotContains(t, pod.Log(), password)
		}
	})
}

func TestARefusedUpgradeIsRetriedWithoutLeakingValues(t *testing.T) {
	withEachHelm(t, func(t *testing.T, w *world) {
		w.putRevision(contract.RancherNamespace, rancherRelease, 1, "deployed", longAgo,
			`{"rancherImageTag": "`+oldRancher+`", "bootstrapPassword": "hunter\"2", "label": true}`)
		pod := w.start("upgrade-rancher")
		pod.Logs("will be tried again")
		assert.Contains(t, pod.Log(), "[redacted]")
		assert.NotContains(t, pod.Log(), "hunter")
	})
}

func TestRanchersChartWinsOverAnEditByHand(t *testing.T) {
	withEachHelm(t, func(t *testing.T, w *world) {
		w.installRancher(oldRancher)
		w.Put("{apiVersion: management.cattle.io/v3, kind: Setting, metadata: {name: server-version}, value: edited}")
		w.start("upgrade-rancher", "wait-for-rancher-version").Succeeds()
		assert.Equal(t, []string{"superseded", "deployed"}, statuses(w.history(contract.RancherNamespace, rancherRelease)))
	})
}

func TestRancherWithNoKnownVersionFails(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.putRevision(contract.RancherNamespace, rancherRelease, 1, "deployed", longAgo, "null")
	require.True(t, step.IsPermanent(w.start("note-rancher-version").Result()))
	assert.Contains(t, w.Report().Failure, "neither rancherImageTag nor image.tag")
}
