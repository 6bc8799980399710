package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/dashboard"
)

const (
	stateKey    = "harvesterhci.io/upgradeState"
	pauseMapKey = "harvesterhci.io/node-upgrade-pause-map"
	skipKey     = "harvesterhci.io/skipWebhook"
)

func TestDashboard(t *testing.T) {
	r := newRig(t)
	r.test(t, "the dashboard follows a success", r.success)
	r.test(t, "the air-gapped forms start a plan", r.airGapped)
	r.test(t, "annotations are carried over", r.annotations)
	r.test(t, "a failure is shown, and the button works again", r.failure)
	r.test(t, "pauses go both ways", r.pauses)
	r.test(t, "a wait is shown, with a remedy that needs no plugin", r.waits)
	r.test(t, "a plan made with kubectl is shown", r.kubectlPlan)
	r.test(t, "a second press does not hide the upgrade that runs", r.secondPress)
	r.test(t, "a built-in upgrade is left alone", r.builtIn)
	r.test(t, "mirrors go before a stock release starts", r.leaving)
	r.test(t, "the loop wakes by itself", r.loop)
	r.test(t, "a refusal is shown, and an outage is not one", r.refusal)
}

func (r *rig) success(t *testing.T) {
	name := r.press(t, dashboard.Form{Logging: true})
	view := r.sync(t)
	assert.Equal(t, dashboard.View{
		Upgrade: name, Running: true, Repository: "Pending", Nodes: map[string]dashboard.Row{"node-1": {State: "Pending"}, "node-2": {State: "Pending"}},
	}, view)
	assert.Equal(t, v1beta1.UpgradePlanSpec{Version: "v1.8.0"}, r.plan(t, name).Spec)
	assert.Equal(t, "v1.7.1", r.upgrade(t, name).Status.PreviousVersion)

	log, err := r.logs.Get(t.Context(), name+"-upgradelog")
	require.NoError(t, err)
	assert.Equal(t, name, log.Spec.UpgradeName)
	assert.Equal(t, map[string]string{"harvesterhci.io/upgrade": name}, log.Labels)
	assert.Equal(t, r.upgrade(t, name).UID, log.OwnerReferences[0].UID)
	assert.Equal(t, log.Name, r.upgrade(t, name).Status.UpgradeLog)
	_, err = r.logs.MergePatch(t.Context(), log.Name, json.RawMessage(`{"status":{"conditions":[{"type":"DownloadReady","status":"True"}]}}`))
	require.NoError(t, err)
	// What Harvester's log controller does, whenever it gets ready.
	logGetsReady := func(u *upgrade) {
		u.Labels[stateKey] = "LoggingInfraPrepared"
		u.Status.Conditions.set("LogReady", metav1.ConditionTrue, "", "")
	}

	image, err := r.NewImage(t.Context(), "iso", "http://127.0.0.1/iso")
	require.NoError(t, err)
	image = strings.TrimPrefix(image, "harvester-system/")
	_, err = foreign.Images.In(r.client, contract.HarvesterNamespace).MergePatch(t.Context(), image, json.RawMessage(`{"status":{"progress":40}}`))
	require.NoError(t, err)
	release := v1beta1.ReleaseMetadata{Harvester: "v1.8.0", HarvesterChart: "1.10", OS: "Harvester v1.8.0", Kubernetes: "v1.35.2+rke2r1", Rancher: "v2.14.0", MonitoringChart: "108.0.2"}

	for _, step := range []struct {
		phase  v1beta1.Phase
		nodes  []string
		change func(*v1beta1.UpgradePlanStatus)
		// The state label, the image's bar, the repository, the badge, the services' bar, both rows and the nodes' bar.
		want string
	}{
		{"Initializing", nil, nil, "PreparingLoggingInfra|0|Pending||0|Pending|Pending|0"},
		{"Initialized", nil, nil, "LoggingInfraPrepared|0|Pending||0|Pending|Pending|0"},
		{"ISODownloading", nil, func(s *v1beta1.UpgradePlanStatus) { s.ISOImageID = image }, "CreatingUpgradeImage|40|Pending||0|Pending|Pending|0"},
		{"RepoCreating", nil, nil, "PreparingRepo|40|Pending||0|Pending|Pending|0"},
		{"MetadataPopulated", nil, func(s *v1beta1.UpgradePlanStatus) { s.ReleaseMetadata = &release }, "RepoPrepared|40|Succeeded|on-going|0|Pending|Pending|0"},
		{"ImagePreloading", []string{"node-1 ImagePreloading"}, nil, "PreparingNodes|40|Succeeded|on-going|0|Images preloading|Pending|0"},
		{"ClusterUpgrading", []string{"node-1 ImagePreloaded", "node-2 ImagePreloaded"}, nil, "UpgradingSystemServices|40|Succeeded|on-going|50|Images preloaded|Images preloaded|0"},
		{"NodeUpgrading", []string{"node-1 PreDraining"}, nil, "UpgradingNodes|40|Succeeded|on-going|100|Pre-draining|Images preloaded|0"},
		{"NodeUpgrading", []string{"node-1 PostDrained", "node-2 WaitingReboot"}, nil, "UpgradingNodes|40|Succeeded|on-going|100|Succeeded|Waiting Reboot|50"},
		{"PhaseOfANewerRelease", []string{"node-2 Novel"}, nil, "UpgradingNodes|40|Succeeded|on-going|100|Succeeded|Novel|50"},
		{"CleaningUp", []string{"node-1 ImageCleaning", "node-2 PostDrained"}, nil, "UpgradingNodes|40|Succeeded|on-going|100|Succeeded|Succeeded|100"},
		{"Succeeded", nil, nil, "Succeeded|40|Succeeded|Success|100|Succeeded|Succeeded|100"},
	} {
		r.editUpgrade(t, name, logGetsReady)
		r.enter(t, name, step.phase, step.nodes...)
		if step.change != nil {
			r.setStatus(t, name, step.change)
		}
		view = r.sync(t)
		assert.Equal(t, step.want, fmt.Sprintf("%s|%d|%s|%s|%d|%s|%s|%d", r.upgrade(t, name).Labels[stateKey], view.ImagePercent, view.Repository,
			view.Badge, view.ServicePercent, view.Nodes["node-1"].State, view.Nodes["node-2"].State, view.NodesPercent))
		assert.Equal(t, step.phase != "Succeeded", view.Running, step.phase)
		assert.Empty(t, view.Error, step.phase)
	}
	assert.Equal(t, map[string]string{
		"harvester": "v1.8.0", "harvesterChart": "1.10", "os": "Harvester v1.8.0", "kubernetes": "v1.35.2+rke2r1", "rancher": "v2.14.0", "monitoringChart": "108.0.2",
	}, view.Release)
	assert.True(t, view.CanDownloadLog)
	assert.Equal(t, metav1.ConditionTrue, r.upgrade(t, name).Status.Conditions.status("LogReady"))
	log, err = r.logs.Get(t.Context(), log.Name)
	require.NoError(t, err)
	assert.Equal(t, metav1.ConditionTrue, log.Status.Conditions.status("Stopped"))

	r.editUpgrade(t, name, logGetsReady)
	assert.False(t, r.sync(t).Running, "a log that gets ready late has reopened the upgrade")
	require.NoError(t, r.Dismiss(t.Context()))
	assert.Zero(t, r.sync(t))
}

func (r *rig) airGapped(t *testing.T) {
	uploaded, err := r.NewImage(t.Context(), "harvester-v1.8.0-amd64.iso", "")
	require.NoError(t, err)
	downloading, err := r.NewImage(t.Context(), "from-url", "http://127.0.0.1/iso")
	require.NoError(t, err)
	for image, skip := range map[string]bool{uploaded: false, downloading: true, "harvester-system/existing": false} {
		name, err := r.UpgradeFromImage(t.Context(), image, dashboard.Form{SkipDetachedVolumes: skip})
		require.NoError(t, err)
		assert.Equal(t, name, r.sync(t).Upgrade)
		plan := r.plan(t, name)
		assert.Equal(t, v1beta1.UpgradePlanSpec{Image: strings.TrimPrefix(image, "harvester-system/")}, plan.Spec)
		assert.Equal(t, skip, plan.Annotations["management.harvesterhci.io/skip-single-replica-detached-vol"] == "true")
		log, err := r.logs.Find(t.Context(), name+"-upgradelog")
		require.NoError(t, err)
		assert.Nil(t, log, "logging is off")

		require.NoError(t, r.plans.Delete(t.Context(), name, ""))
		assert.Equal(t, fmt.Sprintf("UpgradePlan %q was deleted", name), r.sync(t).Error)
	}
	_, err = r.UpgradeFromImage(t.Context(), "default/elsewhere", dashboard.Form{})
	require.NoError(t, err)
	assert.Contains(t, r.sync(t).Error, "the image has to be in harvester-system")
}

func (r *rig) annotations(t *testing.T) {
	const upgrade = "---\n{apiVersion: harvesterhci.io/v1beta1, kind: Upgrade, metadata: {namespace: harvester-system, name: %s, labels: {team: a}, annotations: {%s}}, spec: {%s}}"
	r.apply(t, upgrade, "by-hand", `harvesterhci.io/skipWebhook: "True", harvesterhci.io/skipGarbageCollectionThresholdCheck: "1",
  harvesterhci.io/minCertsExpirationInDay: "3", harvesterhci.io/skip-version-check: "true", management.harvesterhci.io/patience: 2h,
  harvesterhci.io/node-upgrade-pause-map: '{"node-1": "pause", "node-2": "unpause"}'`, "version: v1.8.0")
	r.apply(t, upgrade, "bad-window", `harvesterhci.io/minCertsExpirationInDay: soon`, "version: v1.8.0")
	r.apply(t, upgrade, "misspelt", `harvesterhci.io/skip-webhook: "true"`, "version: v1.8.0")
	r.apply(t, upgrade, "own-scripts", "", "version: v1.8.0, upgradeImage: scripts")
	r.apply(t, upgrade, "no-source", "", "")
	r.sync(t)
	plan, u := r.plan(t, "by-hand"), r.upgrade(t, "by-hand")
	assert.Equal(t, map[string]string{
		"management.harvesterhci.io/skip-webhook":                            "true",
		"management.harvesterhci.io/skip-garbage-collection-threshold-check": "true",
		"management.harvesterhci.io/min-certs-expiration-in-day":             "3",
		"management.harvesterhci.io/patience":                                "2h",
		"management.harvesterhci.io/upgrade-uid":                             string(u.UID),
	}, plan.Annotations)
	assert.True(t, plan.Spec.Force)
	assert.Equal(t, []string{"node-1"}, plan.Spec.NodeUpgradeOption.PauseNodes)
	assert.Equal(t, "a", u.Labels["team"])
	assert.Equal(t, "True", u.Annotations[skipKey], "the operator's own annotation stays")
	for name, reason := range map[string]string{"misspelt": "does not exist", "bad-window": "minCertsExpirationInDay", "own-scripts": "spec.upgradeImage", "no-source": "at least one of spec.version or spec.image"} {
		refused := r.upgrade(t, name)
		assert.Equal(t, "Failed", refused.Labels[stateKey])
		assert.Contains(t, refused.Status.Conditions[refused.Status.Conditions.index("Completed")].Message, reason)
	}
}

func (r *rig) failure(t *testing.T) {
	name := r.press(t, dashboard.Form{})
	r.sync(t)
	r.claim(t, name, true)
	r.enter(t, name, "NodeUpgrading", "node-1 PreDraining")
	r.setStatus(t, name, func(s *v1beta1.UpgradePlanStatus) {
		s.Blockers = []v1beta1.Blocker{{Reason: "VMCannotMove", Node: "node-1", Object: foreign.VMs.Ref("default", "db"), Message: "it is pinned: http://me:secret@h/"}}
	})
	assert.Equal(t, dashboard.Row{State: "Pre-draining", Message: "VirtualMachine default/db: it is pinned: http://h/"}, r.sync(t).Nodes["node-1"])

	r.enter(t, name, "Failed", "node-1 PreDrainFailed")
	r.setStatus(t, name, func(s *v1beta1.UpgradePlanStatus) {
		s.ReleaseMetadata = &v1beta1.ReleaseMetadata{Harvester: "v1.8.0"}
		s.StoppedVMs = []v1beta1.StoppedVM{{Namespace: "default", Name: "db", Node: "node-1", Since: metav1.Now()}}
		s.Conditions = []metav1.Condition{{Type: "Degraded", Status: "True", Reason: "UpgradeFailed", Message: "node node-1 upgrade failed: http://h/?secret", LastTransitionTime: metav1.Now()}}
	})
	view := r.sync(t)
	assert.Equal(t, []string{"The upgrade has stopped these VMs: default/db. node node-1 upgrade failed: http://h/", "Fail", "Failed"}, []string{view.Error, view.Badge, view.Nodes["node-1"].State})
	assert.False(t, view.Running || view.CanDismiss)
	assert.Equal(t, metav1.ConditionFalse, r.upgrade(t, name).Status.Conditions.status("NodesUpgraded"))
	assert.Equal(t, metav1.ConditionTrue, r.upgrade(t, name).Status.Conditions.status("SystemServicesUpgraded"))

	again := r.press(t, dashboard.Form{})
	view = r.sync(t)
	assert.Equal(t, again, view.Upgrade)
	assert.True(t, view.Running)
	assert.Equal(t, "v1.7.0", r.upgrade(t, again).Status.PreviousVersion, "half-way, only the record knows the source")
}

func (r *rig) pauses(t *testing.T) {
	name := r.press(t, dashboard.Form{})
	r.sync(t)
	pause := func(nodes ...string) {
		_, err := r.plans.Edit(t.Context(), name, func(plan *v1beta1.UpgradePlan) error {
			plan.Spec.NodeUpgradeOption = &v1beta1.NodeUpgradeOption{PauseNodes: nodes}
			return nil
		})
		require.NoError(t, err)
	}
	pause("node-1", "deleted-node")
	r.enter(t, name, "NodeUpgrading", "node-1 UpgradePaused AdministrativelyPaused", "node-2 ImagePreloaded")
	view := r.sync(t)
	assert.True(t, view.Nodes["node-1"].CanResume)
	assert.False(t, view.Nodes["node-2"].CanResume)
	assert.JSONEq(t, `{"node-1": "pause"}`, r.upgrade(t, name).Annotations[pauseMapKey])

	// Both sides change before the next pass.
	require.NoError(t, r.Resume(t.Context(), "node-1"))
	pause("node-1", "node-2")
	r.sync(t)
	assert.Equal(t, []string{"node-2"}, r.plan(t, name).Spec.NodeUpgradeOption.PauseNodes)
	assert.JSONEq(t, `{"node-1": "unpause", "node-2": "pause"}`, r.upgrade(t, name).Annotations[pauseMapKey])
	r.enter(t, name, "NodeUpgrading", "node-1 UpgradePaused Resumed")
	assert.False(t, r.sync(t).Nodes["node-1"].CanResume)

	pause()
	r.sync(t)
	assert.JSONEq(t, `{"node-1": "unpause", "node-2": "unpause"}`, r.upgrade(t, name).Annotations[pauseMapKey])
	r.editUpgrade(t, name, func(u *upgrade) { u.Annotations[pauseMapKey] = `{"node-2": "pause"}` })
	r.sync(t)
	assert.Equal(t, []string{"node-2"}, r.plan(t, name).Spec.NodeUpgradeOption.PauseNodes)

	r.editUpgrade(t, name, func(u *upgrade) { u.Annotations[pauseMapKey] = "node-2" })
	r.enter(t, name, "NodeUpgrading", "node-1 PreDraining")
	assert.ErrorContains(t, r.pass(t.Context()), pauseMapKey)
	assert.Equal(t, []string{"node-2"}, r.plan(t, name).Spec.NodeUpgradeOption.PauseNodes, "a map that cannot be read has resumed a node")
	assert.Equal(t, "Pre-draining", r.upgrade(t, name).Status.NodeStatuses["node-1"].State)
}

func (r *rig) kubectlPlan(t *testing.T) {
	r.createPlan(t, "long-ago", "version: v1.7.1")
	r.enter(t, "long-ago", "Succeeded")
	assert.Zero(t, r.sync(t))

	r.createPlan(t, "mine", "image: iso, nodeUpgradeOption: {pauseNodes: [node-2]}")
	assert.Equal(t, "mine", r.sync(t).Upgrade)
	u := r.upgrade(t, "mine")
	assert.Equal(t, "harvester-system/iso", u.Spec.Image)
	assert.False(t, *u.Spec.LogEnabled)
	assert.NotContains(t, u.Annotations, skipKey)
	assert.JSONEq(t, `{"node-2": "pause"}`, u.Annotations[pauseMapKey])

	require.NoError(t, r.upgrades.Delete(t.Context(), "mine", ""))
	assert.Equal(t, "mine", r.sync(t).Upgrade, "a deleted mirror comes back")

	require.NoError(t, r.plans.Delete(t.Context(), "mine", ""))
	r.createPlan(t, "mine", "version: v1.8.0")
	view := r.sync(t)
	assert.Equal(t, "Failed", r.upgrade(t, "mine").Labels[stateKey])
	assert.True(t, view.Running, "a plan that takes an old name gets a mirror of its own")
	assert.Equal(t, "mine", r.upgrade(t, view.Upgrade).Annotations[contract.PlanLabel])
}

func (r *rig) secondPress(t *testing.T) {
	first := r.press(t, dashboard.Form{})
	r.sync(t)
	second := r.press(t, dashboard.Form{})
	assert.Equal(t, first, r.sync(t).Upgrade)
	r.claim(t, second, true)
	assert.Equal(t, second, r.sync(t).Upgrade, "the plan that won the record is the one to show")
	r.enter(t, first, "Failed")
	assert.Equal(t, second, r.sync(t).Upgrade)
}

func (r *rig) builtIn(t *testing.T) {
	r.apply(t, `---
{apiVersion: harvesterhci.io/v1beta1, kind: Upgrade, spec: {version: v1.7.1}, status: {conditions: [{type: Completed, status: Unknown}]},
  metadata: {namespace: harvester-system, name: built-in, labels: {harvesterhci.io/latestUpgrade: "true", harvesterhci.io/upgradeState: UpgradingNodes}}}`)
	before := r.upgrade(t, "built-in")
	r.createPlan(t, "mine", "version: v1.8.0")
	r.press(t, dashboard.Form{})
	assert.Equal(t, "built-in", r.sync(t).Upgrade)
	assert.Equal(t, before, r.upgrade(t, "built-in"))
	assert.NotContains(t, r.versions(t), "plan built-in")
	assert.NotContains(t, r.versions(t), "Upgrade mine")
}

func (r *rig) leaving(t *testing.T) {
	r.apply(t, `---
{apiVersion: harvesterhci.io/v1beta1, kind: Upgrade, spec: {version: v1.7.1}, status: {conditions: [{type: Completed, status: "True"}]},
  metadata: {namespace: harvester-system, name: built-in, labels: {harvesterhci.io/upgradeState: Succeeded}}}`)
	ended := r.press(t, dashboard.Form{})
	r.sync(t)
	r.enter(t, ended, "Failed")
	name := r.press(t, dashboard.Form{})
	r.sync(t)
	r.editUpgrade(t, name, func(u *upgrade) { u.Finalizers = []string{"wrangler.cattle.io/harvester-upgrade-controller"} })
	r.claim(t, name, false)
	r.enter(t, name, "ImagePreloading")
	assert.Equal(t, name, r.sync(t).Upgrade)

	r.enter(t, name, "ImagePreloaded")
	r.press(t, dashboard.Form{})
	assert.Zero(t, r.sync(t))
	left, err := r.upgrades.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Len(t, left, 1)
	assert.Equal(t, "built-in", left[0].Name)
	crds := kube.Kind[metav1.PartialObjectMetadata]{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	for _, resource := range []string{"upgradeplans", "versions"} {
		crd, err := crds.In(r.client, "").Get(t.Context(), resource+".management.harvesterhci.io")
		require.NoError(t, err)
		assert.Equal(t, "keep", crd.Annotations["helm.sh/resource-policy"])
	}
}

func (r *rig) loop(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- Run(ctx, r.config) }()
	await := func(shown func(dashboard.View) bool) {
		assert.Eventually(t, func() bool { view, err := r.Look(ctx); return err == nil && shown(view) }, patience, tick)
	}
	name := r.press(t, dashboard.Form{})
	assert.Eventually(t, func() bool { plan, _ := r.plans.Find(ctx, name); return plan != nil }, patience, tick)
	await(func(view dashboard.View) bool { return view.Running })
	r.enter(t, name, "Succeeded")
	await(func(view dashboard.View) bool { return view.CanDismiss })
	stop()
	assert.NoError(t, <-ended)
}

// refusal goes last, because it leaves admission rules behind.
func (r *rig) refusal(t *testing.T) {
	r.apply(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: refuse}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [management.harvesterhci.io], apiVersions: [v1beta1], resources: [upgradeplans], operations: [CREATE]}]
  validations: [{expression: "object.spec.version != 'v1.8.0'", message: node node-2 is not ready}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: refuse}
spec: {policyName: refuse, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: down}
webhooks:
  - name: down.harvesterhci.io
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {service: {namespace: harvester-system, name: no-such-service}}
    rules: [{apiGroups: [management.harvesterhci.io], apiVersions: [v1beta1], resources: [upgradeplans], operations: [CREATE]}]
`)
	for version, answer := range map[string]string{"v1.8.0": "node node-2 is not ready", "v1.8.1": "failed calling webhook"} {
		probe := &v1beta1.UpgradePlan{TypeMeta: kube.UpgradePlans.TypeMeta(), ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: v1beta1.UpgradePlanSpec{Version: version}}
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			_, err := r.plans.Create(t.Context(), probe)
			assert.ErrorContains(c, err, answer)
			assert.NoError(c, r.plans.Delete(t.Context(), probe.Name, ""))
		}, patience, tick)
	}
	name := r.press(t, dashboard.Form{Logging: true})
	view := r.sync(t)
	assert.Equal(t, name, view.Upgrade)
	assert.Contains(t, view.Error, "node node-2 is not ready")
	assert.False(t, view.Running)

	name, err := r.Upgrade(t.Context(), "v1.8.1", dashboard.Form{})
	require.NoError(t, err)
	assert.ErrorContains(t, r.pass(t.Context()), "failed calling webhook")
	assert.True(t, r.upgrade(t, name).isOpen())
}
