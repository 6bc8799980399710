package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

var hostCases = map[string]fieldCase{
	"unfit-hosts/state-partition": {
		shown: func(r *fieldRun, t *testing.T) {
			r.assertBlocker(t, "InspectionFailed", "node-2", "Node node-2", "passive.img", "COS_STATE", "of 7.80 GiB")
			plan := r.plan(t, r.current)
			assert.False(t, plan.reached("ClusterUpgrading"))
			assert.Regexp(t, `node-2.*COS_STATE`, plan.condition("Degraded").Message)
		},
		ended: func(r *fieldRun, t *testing.T) { r.assertHostsUpgradedOnce(t) },
	},
	"unfit-hosts/certificates": {shown: blocks("InspectionFailed", "node-3", "Node node-3", "rotateCertificates", "5 more days", "kube-controller-manager.crt")},
	"unfit-hosts/elemental":    {shown: blocks("InspectionFailed", "node-1", "Node node-1", "noexec", "elemental version")},
	"upstream-toolkit": {ended: func(r *fieldRun, t *testing.T) {
		assert.NotContains(t, fmt.Sprint(r.imagesRun()), r.scenario.ISO.OtherToolkitImage)
	}},
	"full-disk/before":         {says: []string{"node-1", "threshold 85%", "GiB"}},
	"failed-boot/not-rebooted": {shown: blocks("NodeNotRebooted", "node-1", "Node node-1", "upgrade-reboot", "Harvester v1.8.0")},
	"failed-boot/not-back":     {shown: blocks("NodeNotBack", "node-2", "Node node-2", "console", "is rebooting")},
	"failed-boot/old-os": {
		shown: func(r *fieldRun, t *testing.T) {
			r.assertBlocker(t, "BootedOldOS", "node-3", "Node node-3", "create a new plan", "Harvester v1.7.1 instead of Harvester v1.8.0")
			assert.Equal(t, "PostDrainFailed", r.plan(t, r.current).state("node-3"))
			assert.Zero(t, r.starts("pre-drain", "node-2"), "the next node has started")
		},
		ended: func(r *fieldRun, t *testing.T) { assert.Equal(t, 2, r.Host("node-3").ElementalRuns()) },
	},
	"failed-node-job": {
		shown: func(r *fieldRun, t *testing.T) {
			r.assertBlocker(t, "JobFailed", "node-2", "Job harvester-system/", "create a new plan", "write-os", "last log lines:\n", "input/output error")
			assert.Equal(t, "PostDrainFailed", r.plan(t, r.current).state("node-2"))
			r.assertNodePhaseChanges(t)
		},
		ended: func(r *fieldRun, t *testing.T) {
			assert.Equal(t, 1, r.starts("pre-drain", "node-1"))
			assert.Equal(t, 1, r.Host("node-1").Reboots())
		},
	},
	"full-disk/during": {shown: blocks("PodNotRunning", "node-1", "Job harvester-system/", "kubectl describe pod", "node node-1", "harvester-upgrade-toolkit")},
}
