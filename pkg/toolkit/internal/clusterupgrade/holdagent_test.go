package clusterupgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// system-upgrade-controller would try the Job 99 times before it called it failed.
func TestAFailedHoldFailsTheUpgradeAtOnce(t *testing.T) {
	const plan = "hvst-skip-restart-rancher-system-agent"
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.silent = "plans"
	pod := w.start("hold-rancher-agent")
	pod.Logs("system-upgrade-controller has no Job for node-1, node-2, witness")
	w.Put(`{apiVersion: batch/v1, kind: Job,
  metadata: {name: apply-hold, namespace: cattle-system,
    labels: {upgrade.cattle.io/plan: %s, upgrade.cattle.io/version: %q, upgrade.cattle.io/node: node-2},
    annotations: {management.harvesterhci.io/report: '{"failure": "hold-agent: systemctl restart failed"}'}},
  spec: {backoffLimit: 99, template: {spec: {restartPolicy: Never, containers: [{name: upgrade, image: toolkit}]}}}}`,
		plan, field(w, foreign.SUCPlans, contract.RancherNamespace, plan, "spec", "version"))
	assert.True(t, step.IsPermanent(pod.Result()))
	assert.Contains(t, w.Report().Failure, "node node-2: hold-agent: systemctl restart failed")
}
