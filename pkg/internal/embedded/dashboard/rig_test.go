package dashboard

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/deploy"
	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/dashboard"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

const patience, tick = 2 * time.Minute, 50 * time.Millisecond

const seed = `
apiVersion: harvesterhci.io/v1beta1
kind: Setting
metadata: {name: server-version}
value: v1.7.1
---
{apiVersion: v1, kind: Node, metadata: {name: node-1}}
---
{apiVersion: v1, kind: Node, metadata: {name: node-2}}
`

// rig is a cluster with no manager: the test plays it, by writing the plans' status and the record.
type rig struct {
	dashboard.Dashboard
	config   *rest.Config
	client   *kube.Client
	plans    kube.Resource[v1beta1.UpgradePlan]
	upgrades kube.Resource[upgrade]
	logs     kube.Resource[upgradeLog]
	records  record.Store
}

func newRig(t *testing.T) *rig {
	testenv.Program(t, "etcd")
	testenv.Program(t, "kube-apiserver")
	plane, err := controlplane.Start(t.Context(), controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	r := &rig{config: plane.Config(), Dashboard: dashboard.Dashboard{Client: dynamic.NewForConfigOrDie(plane.Config())}}
	require.NoError(t, controlplane.InstallNeighbourCRDs(t.Context(), r.config))
	crds, err := fs.Glob(deploy.Charts, "charts/*/templates/management.harvesterhci.io_*.yaml")
	require.NoError(t, err)
	for _, file := range crds {
		content, err := deploy.Charts.ReadFile(file)
		require.NoError(t, err)
		r.apply(t, "%s", content)
	}
	r.apply(t, seed)
	r.client, err = kube.NewClient(r.config)
	require.NoError(t, err)
	r.plans, r.records = kube.UpgradePlans.In(r.client, ""), record.NewStore(r.client)
	r.upgrades, r.logs = upgradeKind.In(r.client, contract.HarvesterNamespace), logKind.In(r.client, contract.HarvesterNamespace)
	return r
}

func (r *rig) apply(t *testing.T, format string, args ...any) {
	t.Helper()
	require.NoError(t, controlplane.Apply(t.Context(), r.config, fmt.Appendf(nil, format, args...)))
}

// test runs a subtest on a cluster without plans, Upgrades or a record.
func (r *rig) test(t *testing.T, name string, run func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		run(t)
		for _, resource := range []dynamic.ResourceInterface{
			r.Client.Resource(kube.UpgradePlans.GVR()),
			r.Client.Resource(upgradeKind.GVR()).Namespace(contract.HarvesterNamespace),
			r.Client.Resource(kube.ConfigMaps.GVR()).Namespace(contract.HarvesterNamespace),
		} {
			require.NoError(t, resource.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		}
	})
}

// pass makes one pass with no memory of earlier ones, as after a restart.
func (r *rig) pass(ctx context.Context) error {
	p := &pass{client: r.client, live: r.upgrades}
	if err := p.read(ctx); err != nil {
		return err
	}
	return p.run(ctx)
}

// sync makes one pass, checks that a second one writes nothing, and gives what the dashboard shows.
func (r *rig) sync(t *testing.T) dashboard.View {
	t.Helper()
	require.NoError(t, r.pass(t.Context()))
	before := r.versions(t)
	require.NoError(t, r.pass(t.Context()))
	assert.Equal(t, before, r.versions(t), "a pass with nothing new has written")
	view, err := r.Look(t.Context())
	require.NoError(t, err)
	return view
}

func (r *rig) versions(t *testing.T) map[string]string {
	versions := map[string]string{}
	upgrades, err := r.upgrades.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	for _, u := range upgrades {
		versions["Upgrade "+u.Name] = u.ResourceVersion
	}
	plans, err := r.plans.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	for _, plan := range plans {
		versions["plan "+plan.Name] = plan.ResourceVersion
	}
	return versions
}

func (r *rig) press(t *testing.T, form dashboard.Form) string {
	t.Helper()
	name, err := r.Upgrade(t.Context(), "v1.8.0", form)
	require.NoError(t, err)
	return name
}

func (r *rig) createPlan(t *testing.T, name, spec string) {
	t.Helper()
	r.apply(t, "---\n{apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, metadata: {name: %s}, spec: {%s}}", name, spec)
}

func (r *rig) plan(t *testing.T, name string) *v1beta1.UpgradePlan {
	t.Helper()
	plan, err := r.plans.Get(t.Context(), name)
	require.NoError(t, err)
	return plan
}

func (r *rig) upgrade(t *testing.T, name string) *upgrade {
	t.Helper()
	u, err := r.upgrades.Get(t.Context(), name)
	require.NoError(t, err)
	return u
}

func (r *rig) editUpgrade(t *testing.T, name string, change func(*upgrade)) {
	t.Helper()
	_, err := r.upgrades.Edit(t.Context(), name, func(u *upgrade) error { change(u); return nil })
	require.NoError(t, err)
}

// enter gives a plan its next phase. A node is given as "name State" or "name State Reason".
func (r *rig) enter(t *testing.T, name string, phase v1beta1.Phase, nodes ...string) {
	t.Helper()
	r.setStatus(t, name, func(status *v1beta1.UpgradePlanStatus) {
		status.CurrentPhase = phase
		status.PhaseTransitionTimestamps = append(status.PhaseTransitionTimestamps, v1beta1.PhaseTransitionTimestamp{Phase: phase, PhaseTransitionTimestamp: metav1.Now()})
		if status.NodeUpgradeStatuses == nil {
			status.NodeUpgradeStatuses = map[string]v1beta1.NodeUpgradeStatus{}
		}
		for _, node := range nodes {
			words := append(strings.Fields(node), "")
			status.NodeUpgradeStatuses[words[0]] = v1beta1.NodeUpgradeStatus{State: v1beta1.NodeState(words[1]), Reason: words[2]}
		}
	})
}

func (r *rig) setStatus(t *testing.T, name string, change func(*v1beta1.UpgradePlanStatus)) {
	t.Helper()
	_, err := r.plans.Edit(t.Context(), name, func(plan *v1beta1.UpgradePlan) error { change(&plan.Status); return nil }, "status")
	require.NoError(t, err)
}

func (r *rig) claim(t *testing.T, name string, targetEmbeds bool) {
	t.Helper()
	_, err := r.records.Create(t.Context(), record.Record{
		Plan: record.Holder{Name: name, UID: r.plan(t, name).UID}, Source: "v1.7.0", Image: name + "-iso",
		Release: &v1beta1.ReleaseMetadata{Harvester: "v1.8.0"}, Embedded: true, TargetEmbeds: targetEmbeds,
	})
	require.NoError(t, err)
}
