package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/harvester/upgrade-manager/deploy"
	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// The ISO never finishes importing, and backups cannot be resumed.
const waitingCluster = `
---
apiVersion: harvesterhci.io/v1beta1
kind: VirtualMachineImage
metadata: {namespace: harvester-system, name: iso}
spec: {displayName: iso, backend: cdi, sourceType: upload}
---
apiVersion: harvesterhci.io/v1beta1
kind: ScheduleVMBackup
metadata: {namespace: default, name: hourly}
spec: {cron: "0 * * * *", retain: 4, maxFailure: 2, suspend: true, vmbackup: {source: {apiGroup: kubevirt.io, kind: VirtualMachine, name: vm}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: no-target}
webhooks:
  - name: validator.harvesterhci.io
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {service: {namespace: harvester-system, name: absent}}
    rules: [{apiGroups: [harvesterhci.io], apiVersions: [v1beta1], resources: [schedulevmbackups], operations: [UPDATE]}]
`

const nodeThatWasDown = `
apiVersion: v1
kind: Node
metadata: {name: %s, labels: {harvesterhci.io/managed: "true"}}
spec: {taints: [{key: kubevirt.io/drain, effect: NoSchedule}, {key: node.kubernetes.io/out-of-service, effect: NoExecute}, {key: theirs, effect: NoSchedule}]}
`

type bench struct {
	plane  *controlplane.ControlPlane
	client *kube.Client
}

func (b bench) apply(t *testing.T, format string, args ...any) {
	t.Helper()
	require.NoError(t, controlplane.Apply(t.Context(), b.plane.Config(), fmt.Appendf(nil, format, args...)))
}

// begin forges a plan that holds the record and waits for its ISO, and runs a manager until the test ends.
func (b bench) begin(t *testing.T, name, source string, saved map[string]record.SavedField) {
	b.apply(t, `{apiVersion: %s, kind: UpgradePlan, metadata: {name: %s, annotations: {%s: 1s}}, spec: {image: iso}}`, v1beta1.SchemeGroupVersion, name, contract.PatienceAnnotation)
	plan, err := kube.UpgradePlans.In(b.client, "").Get(t.Context(), name)
	require.NoError(t, err)
	_, err = kube.UpgradePlans.In(b.client, "").EditSeen(t.Context(), plan, func(plan *v1beta1.UpgradePlan) error {
		plan.Status.CurrentPhase, plan.Status.PreviousVersion = v1beta1.PhaseISODownloading, source
		return nil
	}, "status")
	require.NoError(t, err)
	_, err = record.NewStore(b.client).Create(t.Context(), record.Record{
		ID: string(plan.UID), Plan: record.Holder{Name: name, UID: plan.UID}, Source: source, Image: "iso", Repo: "repo", Saved: saved,
	})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- Run(ctx, b.plane.Config(), Options{ToolkitImage: "toolkit"}) }()
	t.Cleanup(func() { stop(); assert.NoError(t, <-ended) })
}

func (b bench) await(t *testing.T, name string, holds func(*v1beta1.UpgradePlan) bool) (plan *v1beta1.UpgradePlan) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		var err error
		plan, err = kube.UpgradePlans.In(b.client, "").Get(t.Context(), name)
		require.NoError(collect, err)
		assert.True(collect, holds(plan), "%+v", plan.Status)
	}, patience, tick)
	return plan
}

func (b bench) abort(t *testing.T, name string) *v1beta1.UpgradePlan {
	t.Helper()
	_, err := kube.UpgradePlans.In(b.client, "").MergePatch(t.Context(), name, json.RawMessage(`{"metadata":{"annotations":{"`+options.Abort.Key+`":"true"}}}`))
	require.NoError(t, err)
	return b.await(t, name, upgradeplan.Finished)
}

func (b bench) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	command := exec.Command(testenv.Program(t, "kubectl"), args...)
	command.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + b.plane.Kubeconfig()}
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func (b bench) taintsOf(t *testing.T, name string) (keys []string) {
	node, err := kube.Nodes.In(b.client, "").Get(t.Context(), name)
	require.NoError(t, err)
	for _, taint := range node.Spec.Taints {
		keys = append(keys, taint.Key)
	}
	return keys
}

func TestBesideHarvestersControllers(t *testing.T) {
	for _, program := range []string{"etcd", "kube-apiserver", "kubectl"} {
		testenv.Program(t, program)
	}
	plane, err := controlplane.Start(t.Context(), controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	require.NoError(t, controlplane.InstallNeighbourCRDs(t.Context(), plane.Config()))
	b := bench{plane: plane}
	b.client, err = kube.NewClient(plane.Config())
	require.NoError(t, err)
	crd, err := deploy.Charts.ReadFile("charts/harvester-upgrade-manager/templates/management.harvesterhci.io_upgradeplans.yaml")
	require.NoError(t, err)
	b.apply(t, "%s%s", crd, waitingCluster)
	b.apply(t, nodeThatWasDown, "down")
	b.apply(t, nodeThatWasDown, "back")
	b.kubectl(t, "patch", "node", "back", "--subresource=status", "--patch", `{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`)

	for i, c := range []struct {
		running           string
		mirror, suspended bool
	}{
		{running: "v1.8.2"}, {running: "v1.9.0-rc3"},
		{running: "v1.9.0-rc4", suspended: true}, {running: "v1.10.0", suspended: true}, {running: "v1.8.2", mirror: true, suspended: true},
	} {
		t.Run(fmt.Sprintf("failover on %+v", c), func(t *testing.T) {
			name := fmt.Sprint("plan-", i)
			b.apply(t, nodeThatWasDown, "back")
			if c.mirror {
				b.apply(t, `{apiVersion: harvesterhci.io/v1beta1, kind: Upgrade, metadata: {namespace: harvester-system, name: mirror, annotations: {%s: %s}}, spec: {}}`, contract.PlanLabel, name)
			}
			b.begin(t, name, c.running, nil)
			plan := b.await(t, name, func(plan *v1beta1.UpgradePlan) bool { return plan.Status.Summary.State != "" })
			assert.Equal(t, c.suspended, meta.IsStatusConditionTrue(plan.Status.Conditions, v1beta1.ConditionFailoverSuspended))
			assert.Len(t, b.taintsOf(t, "down"), 3)
			if c.suspended {
				assert.Equal(t, []string{"theirs"}, b.taintsOf(t, "back"))
			} else {
				assert.Len(t, b.taintsOf(t, "back"), 3, "they are Harvester's to remove")
			}
			assert.Nil(t, meta.FindStatusCondition(b.abort(t, name).Status.Conditions, v1beta1.ConditionFailoverSuspended))
		})
	}

	t.Run("a schedule that cannot be resumed is left to the operator", func(t *testing.T) {
		schedules := kube.Kind[kube.Untyped]{Group: "harvesterhci.io", Version: "v1beta1", Kind: "ScheduleVMBackup", Resource: "schedulevmbackups"}
		b.begin(t, "suspender", "v1.8.2", map[string]record.SavedField{
			"backup-schedule/default/hourly": {Field: record.FieldOf(schedules, "default", "hourly", "spec", "suspend"), Value: "false"},
		})
		left := meta.FindStatusCondition(b.abort(t, "suspender").Status.Conditions, v1beta1.ConditionUndoIncomplete)
		require.NotNil(t, left)
		assert.Contains(t, left.Message, "spec.suspend of ScheduleVMBackup default/hourly")
		assert.Contains(t, left.Message, "validator.harvesterhci.io")
		remaining, err := record.NewStore(b.client).Load(t.Context())
		require.NoError(t, err)
		assert.Nil(t, remaining, "it would bar the next plan")

		b.kubectl(t, "delete", "validatingwebhookconfiguration", "no-target")
		require.Eventually(t, func() bool {
			return b.client.REST().Patch("application/merge-patch+json").AbsPath("/apis/harvesterhci.io/v1beta1/namespaces/default/schedulevmbackups/hourly").
				Body([]byte(`{"spec":{"retain":5}}`)).Do(t.Context()).Error() == nil
		}, patience, tick)
		_, command, _ := strings.Cut(left.Message, "run kubectl ")
		b.kubectl(t, strings.Fields(strings.ReplaceAll(command, "'", ""))...)
		assert.Equal(t, "false", b.kubectl(t, "get", "schedulevmbackups", "hourly", "--output=jsonpath={.spec.suspend}"))
	})
}
