package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

const (
	managerName       = "harvester-upgrade-manager"
	managerDeployment = managerName + "-controller-manager"
	managerAccount    = "system:serviceaccount:" + harvesterSystem + ":" + managerName
	garbageCollector  = "system:serviceaccount:kube-system:generic-garbage-collector"
)

var (
	harvesterAddons = systemAddons.in(harvesterSystem)
	volumeClaims    = kind{"v1", "PersistentVolumeClaim", harvesterSystem}
	dryRun          = []string{metav1.DryRunAll}
)

// addPlan makes a plan that stays in a phase, as no manager leads.
func (r *rig) addPlan(name, phase string) {
	r.t.Helper()
	r.create(r.t, plans, name, `metadata: {annotations: {%sskip-webhook: "true"}}, spec: {%s}`, ours, usualSpec)
	r.later(func() {
		if r.find(r.t, plans, name) != nil {
			r.setPhase(name, "Failed")
			r.remove(r.t, plans, name)
		}
	})
	if phase != "" {
		r.setPhase(name, phase)
	}
}

func (r *rig) setPhase(name, phase string) {
	progressing := "True"
	if phase == "Failed" || phase == "Succeeded" {
		progressing = "False"
	}
	r.merge(plans, name, flow(r.t, `status: {currentPhase: %[1]s,
		conditions: [{type: Progressing, status: %[2]q, reason: %[1]s, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]}`, phase, progressing))
}

// addRecord makes the record of an upgrade to a release, which the named plan holds if it exists.
func (r *rig) addRecord(plan, release string, halfUpgraded bool) {
	r.t.Helper()
	uid := types.UID("gone")
	if holder := r.find(r.t, plans, plan); holder != nil {
		uid = holder.GetUID()
	}
	r.add(configMaps, recordName, `data: {record.json: %q}`, flow(r.t, `format: 1, id: %[2]q, plan: {name: %[1]s, uid: %[2]q}, source: v1.7.1,
		image: held-iso, repo: held-repo, release: {harvester: %[3]s}, steps: {committed: %[4]t}`, plan, uid, release, halfUpgraded))
}

func (c *cluster) tryDelete(t *testing.T, k kind, name string) error {
	return c.resource(k).Delete(t.Context(), name, metav1.DeleteOptions{DryRun: dryRun})
}

func (c *cluster) tryPatch(t *testing.T, k kind, name, content string) error {
	_, err := c.resource(k).Patch(t.Context(), name, types.MergePatchType, flow(t, "%s", content), metav1.PatchOptions{DryRun: dryRun})
	return err
}

// tryAdd creates an object in a dry run.
func (c *cluster) tryAdd(t *testing.T, k kind, metadata string) error {
	object := &unstructured.Unstructured{}
	require.NoError(t, object.UnmarshalJSON(flow(t, `apiVersion: %s, kind: %s, metadata: {%s}, spec: {}`, k.apiVersion, k.name, metadata)))
	_, err := c.resource(k).Create(t.Context(), object, metav1.CreateOptions{DryRun: dryRun})
	return err
}

// as gives the cluster as a user with every right sees it.
func (c *cluster) as(user string) *cluster {
	config, other := c.Config(), *c
	config.Impersonate.UserName, config.Impersonate.Groups = user, []string{"system:masters"}
	other.dynamic = dynamic.NewForConfigOrDie(config)
	return &other
}

func testPlanDeletion(t *testing.T, c *cluster) {
	const (
		needsAnnotation = "cannot delete a progressing UpgradePlan without the management.harvesterhci.io/allow-deletion annotation"
		clusterBusy     = "cannot delete UpgradePlan while cluster is being upgraded"
		nodesBusy       = "cannot delete UpgradePlan while nodes are being upgraded"
	)
	for _, row := range []struct {
		phase        string
		halfUpgraded bool
		refusal      string
	}{
		{"", false, ""},
		{"ImagePreloading", false, needsAnnotation},
		{"ClusterUpgrading", true, clusterBusy},
		{"ClusterUpgraded", true, clusterBusy},
		{"NodeUpgrading", true, nodesBusy},
		{"NodeUpgraded", true, nodesBusy},
		{"NodeUpgraded", false, needsAnnotation},
		{"CleaningUp", false, needsAnnotation},
		{"Failed", true, ""},
		{"Succeeded", false, ""},
	} {
		c.broken(t, row.phase, func(t *testing.T, r *rig) {
			r.addPlan("doomed", row.phase)
			r.addRecord("doomed", "v1.8.0", row.halfUpgraded)
			if row.refusal == "" {
				assert.NoError(t, c.tryDelete(t, plans, "doomed"))
				return
			}
			err := c.tryDelete(t, plans, "doomed")
			assert.True(t, apierrors.IsForbidden(err), err)
			assert.ErrorContains(t, err, row.refusal)
			for _, override := range spelled("allow-deletion", "skipWebhook", "True ") {
				c.patch(t, plans, "doomed", `metadata: {annotations: null}`)
				c.patch(t, plans, "doomed", `metadata: {annotations: {%s}}`, override.annotations)
				if row.refusal == needsAnnotation {
					assert.NoError(t, c.tryDelete(t, plans, "doomed"))
				} else {
					assert.ErrorContains(t, c.tryDelete(t, plans, "doomed"), row.refusal)
				}
			}
		})
	}
}

func pausing(nodes string) string { return `spec: {nodeUpgradeOption: {pauseNodes: [` + nodes + `]}}` }

func testPlanEdits(t *testing.T, r *rig) {
	r.addPlan("edited", "NodeUpgrading")
	r.as(managerAccount).patch(t, plans, "edited", "%s", pausing("deleted-node"))

	assert.NoError(t, r.tryPatch(t, plans, "edited", pausing("deleted-node, node-1")))
	err := r.tryPatch(t, plans, "edited", pausing("deleted-node, node-9"))
	assert.ErrorContains(t, err, `Not found: "node-9"`)
	assert.NotContains(t, err.Error(), "deleted-node")
	assert.ErrorContains(t, r.tryPatch(t, plans, "edited", `spec: {nodeUpgradeOption: {window: {start: "01:00", end: "02:00", timeZone: Nowhere}}}`), "Nowhere")
	assert.NoError(t, r.tryPatch(t, plans, "edited", `metadata: {annotations: {note: anything}}`))
	assert.ErrorContains(t, r.tryPatch(t, plans, "edited", `metadata: {annotations: {`+ours+`allow-deletion: ture}}`), `is "ture"`)
	assert.ErrorContains(t, r.tryPatch(t, plans, "edited", `metadata: {annotations: {`+ours+`abrot: "true"}}`), "abrot does not exist")
	for annotation, warning := range map[string]string{"waive-volumes=nothing": "no such volume", "release-vms=default/nothing": "not among the VMs"} {
		output, err := r.tryKubectl(t, "", "annotate", "--dry-run=server", "upgradeplan", "edited", ours+annotation)
		assert.NoError(t, err)
		assert.Regexp(t, "Warning: .*"+warning, output)
	}
	assert.ErrorContains(t, r.tryPatch(t, plans, "edited", `metadata: {annotations: {`+builtIn+`node-upgrade-pause-map: '{"node-9":"pause"}'}}`), `Not found: "node-9"`)
}

// guardedChanges makes what an upgrade depends on, and gives each change that would harm one.
func guardedChanges(t *testing.T, r *rig) map[string]func(*cluster) error {
	const repo = `metadata: {labels: {` + ours + `upgrade-component: repo}}, `
	r.add(builtInUpgrades, "old", `metadata: {labels: {%supgradeState: Succeeded}}, spec: {}`, builtIn)
	r.add(harvesterAddons, managerName, addonSpec, true)
	r.add(images, "held-iso", upgradeImage, "True", "")
	r.add(volumeClaims, "held-iso", `spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}`)
	r.add(services, "held-repo", repo+`spec: {clusterIP: None}`)
	r.add(deployments, "held-repo", repo+`spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}`)
	changes := map[string]func(*cluster) error{
		"create an Upgrade": func(c *cluster) error { return c.tryAdd(t, builtInUpgrades, `name: new`) },
		"join a node":       func(c *cluster) error { return c.tryAdd(t, nodes, `name: node-9`) },
		"disable the Addon": func(c *cluster) error { return c.tryPatch(t, harvesterAddons, managerName, `spec: {enabled: false}`) },
	}
	for k, name := range map[kind]string{
		builtInUpgrades: "old", harvesterAddons: managerName, images: "held-iso", volumeClaims: "held-iso", services: "held-repo", deployments: "held-repo",
	} {
		changes["delete the "+k.name] = func(c *cluster) error { return c.tryDelete(t, k, name) }
	}
	return changes
}

func testGuards(t *testing.T, r *rig) {
	changes := guardedChanges(t, r)
	for name, change := range changes {
		assert.NoError(t, change(r.cluster), "%s, with no upgrade", name)
	}
	r.add(images, "unrelated", upgradeImage, "True", "")
	r.addPlan("holder", "NodeUpgrading")
	r.addRecord("holder", "v1.8.0", true)
	for name, change := range changes {
		assert.ErrorContains(t, change(r.cluster), `the upgrade of UpgradePlan "holder" is unfinished`, name)
		for _, user := range []string{managerAccount, garbageCollector} {
			assert.NoError(t, change(r.as(user)), "%s, as %s", name, user)
		}
	}

	assert.NoError(t, r.tryDelete(t, images, "unrelated"))
	assert.NoError(t, r.tryPatch(t, harvesterAddons, managerName, `spec: {version: newer}`))
	assert.NoError(t, r.tryAdd(t, builtInUpgrades, `name: mirror, annotations: {`+ours+`upgrade-plan: holder}`))
	assert.True(t, apierrors.IsAlreadyExists(r.tryAdd(t, nodes, `name: node-1`)), "a kubelet must hear that its Node exists")
	for k, name := range map[kind]string{plans: "holder", configMaps: recordName} {
		for _, override := range spelled("allow-node-join", "allow-node-join", "true") {
			r.broken(t, "a node joins with "+override.annotations+" on the "+k.name, func(t *testing.T, r *rig) {
				r.alter(k, name, `metadata: {annotations: {%s}}`, override.annotations)
				assert.NoError(t, r.tryAdd(t, nodes, `name: node-9`))
			})
		}
	}
}

func testStoppedManager(t *testing.T, r *rig) {
	changes := guardedChanges(t, r)
	r.addPlan("running", "NodeUpgrading")
	r.patch(t, plans, "running", "%s", pausing("node-1, node-2"))
	r.addPlan("finished", "Succeeded")
	r.addRecord("running", "v1.8.0", true)
	r.stopManager(t)
	r.later(func() { r.patch(t, deployments, managerDeployment, `spec: {replicas: 1}`) })

	const down = "failed calling webhook"
	_, err := r.admit(t, candidate{})
	assert.ErrorContains(t, err, down)
	assert.ErrorContains(t, r.tryPatch(t, plans, "running", pausing("node-3")), down)
	assert.ErrorContains(t, r.tryDelete(t, plans, "running"), down)

	for _, edit := range []string{pausing("node-2"), `spec: {nodeUpgradeOption: null, restoreVM: true}`, `metadata: {annotations: {a: b}, finalizers: [example.com/a]}`} {
		assert.NoError(t, r.tryPatch(t, plans, "running", edit))
	}
	assert.NoError(t, r.as(managerAccount).tryPatch(t, plans, "running", pausing("node-3")))
	r.setPhase("running", "NodeUpgraded")
	assert.NoError(t, r.tryDelete(t, plans, "finished"))
	for name, change := range changes {
		assert.NoError(t, change(r.cluster), name)
	}
}

func testCertificateIsKept(t *testing.T, c *cluster) {
	secret := func() string { return c.field(t, fleetSecrets.in(harvesterSystem), managerName+"-webhook", "data") }
	before := secret()
	helm := exec.CommandContext(t.Context(), testenv.Program(t, "helm"), "upgrade", managerName,
		filepath.Join(testenv.Root(t), "deploy", "charts", managerName), "--namespace", harvesterSystem, "--reuse-values")
	helm.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig(), "HOME="+t.TempDir())
	output, err := helm.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.True(t, before == secret(), "the certificate has changed")
	c.awaitClear(t)
}
