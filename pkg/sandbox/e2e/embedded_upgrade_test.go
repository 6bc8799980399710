package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/dashboard"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

const dedicatedManager = "harvester-upgrade-manager-controller-manager"

var (
	dashboardUpgrades = kind{"harvesterhci.io/v1beta1", "Upgrade", harvesterSystem}
	dashboardLogs     = kind{"harvesterhci.io/v1beta1", "UpgradeLog", harvesterSystem}
	managerLeases     = kind{"coordination.k8s.io/v1", "Lease", harvesterSystem}
)

// startEmbedded runs one node, with the manager inside Harvester and the Version in place.
func startEmbedded(t *testing.T, scenarioText string) (*cluster, dashboard.Dashboard) {
	c := start(t, "nodes: [{name: node-1}]\nmanager: {embedded: true}\n"+scenarioText)
	_, err := c.resource(versions).Create(t.Context(), c.Version(), metav1.CreateOptions{})
	require.NoError(t, err)
	return c, dashboard.Dashboard{Client: c.dynamic}
}

func (c *cluster) awaitView(t *testing.T, screen dashboard.Dashboard, what string, shown func(dashboard.View) bool) (view dashboard.View) {
	t.Helper()
	c.await(t, "the dashboard to show "+what, func() (err error) {
		if view, err = screen.Look(t.Context()); err == nil && !shown(view) {
			err = fmt.Errorf("it shows %+v", view)
		}
		return err
	})
	return view
}

// pressUpgrade submits the dialog, and gives the name of the plan once it exists.
func (c *cluster) pressUpgrade(t *testing.T, screen dashboard.Dashboard) string {
	t.Helper()
	name, err := screen.Upgrade(t.Context(), c.Version().GetName(), dashboard.Form{Logging: true})
	require.NoError(t, err)
	view := c.awaitView(t, screen, "the new upgrade", func(view dashboard.View) bool {
		return view.Upgrade == name && (view.Error != "" || c.find(t, plans, name) != nil)
	})
	require.Empty(t, view.Error)
	return name
}

func (c *cluster) killHarvester(t *testing.T) {
	t.Helper()
	for _, pod := range c.names(t, kind{"v1", "Pod", harvesterSystem}, "app.kubernetes.io/name=harvester") {
		require.NoError(t, c.KillPod(harvesterSystem, pod))
	}
}

// imagesOf lists the images that a program has run from.
func (c *cluster) imagesOf(program string) (found []string) {
	for _, run := range c.PodRuns() {
		if run.Command[0] == program && !slices.Contains(found, run.Image) {
			found = append(found, run.Image)
		}
	}
	return found
}

func (c *cluster) assertHandedOver(t *testing.T) {
	t.Helper()
	assert.Contains(t, c.field(t, managerLeases, "harvester-upgrade-manager", "spec.holderIdentity"), dedicatedManager)
}

func (c *cluster) awaitShimGone(t *testing.T) {
	t.Helper()
	const rbac = "rbac.authorization.k8s.io/v1"
	c.await(t, "the removal of what the shim made", func() error {
		for _, k := range []kind{
			{rbac, "ClusterRole", ""}, {rbac, "ClusterRoleBinding", ""}, {rbac, "Role", ""}, {rbac, "RoleBinding", ""}, validatingWebhooks,
			{"v1", "ServiceAccount", ""}, {"v1", "Secret", ""}, {"v1", "Pod", ""}, services, deployments,
		} {
			if left := c.names(t, k, "app.kubernetes.io/name=harvester-upgrade-manager"); len(left) > 0 {
				return fmt.Errorf("%s %v is left", k.name, left)
			}
		}
		return nil
	})
	assert.Nil(t, c.find(t, kind{rbac, "ClusterRole", ""}, "harvester-upgrade-shim"))
}

func TestEmbeddedManagerFinishesThroughRestartsOfItsHost(t *testing.T) {
	c, screen := startEmbedded(t, `settings: {upgrade-config: '{"imagePreloadOption": {"strategy": {"type": "sequential"}}, "nodeUpgradeOption": {"strategy": {"mode": "manual"}}}'}`)

	_, err := screen.UpgradeFromImage(t.Context(), harvesterSystem+"/no-such-image", dashboard.Form{})
	require.NoError(t, err)
	refusal := c.awaitView(t, screen, "a refusal", func(view dashboard.View) bool { return view.Error != "" })
	assert.Contains(t, refusal.Error, "no-such-image")
	assert.Empty(t, c.names(t, plans, ""))

	// The air-gapped page does not wait for the import.
	release, preload := c.HoldImport(), c.Host("node-1").Hold("ctr import")
	image, err := screen.NewImage(t.Context(), "harvester.iso", c.ISOURL())
	require.NoError(t, err)
	name, err := screen.UpgradeFromImage(t.Context(), image, dashboard.Form{Logging: true})
	require.NoError(t, err)
	c.awaitPhase(t, name, "ISODownloading")
	c.awaitPlan(t, name, "the notice on failover", func(p *upgradePlan) bool { return p.condition("FailoverSuspended").Status == metav1.ConditionTrue })
	c.awaitView(t, screen, "the log", func(view dashboard.View) bool { return view.CanDownloadLog })
	logOperator := name + "-upgradelog-operator"
	assert.NotNil(t, c.find(t, managedCharts, logOperator))
	release()
	c.awaitSignal(t, name, "the preload", preload.Reached())
	view := c.awaitView(t, screen, "the preload", func(view dashboard.View) bool { return view.Nodes["node-1"].State == "Images preloading" })
	assert.Equal(t, []any{name, true, 100, "Succeeded", "v1.8.0"}, []any{view.Upgrade, view.Running, view.ImagePercent, view.Repository, view.Release["harvester"]})
	c.killHarvester(t)
	preload.Release()

	view = c.awaitView(t, screen, "the pause", func(view dashboard.View) bool { return view.Nodes["node-1"].CanResume })
	assert.Equal(t, 100, view.ServicePercent)
	assert.Zero(t, c.Host("node-1").ElementalRuns())
	require.NoError(t, screen.Resume(t.Context(), "node-1"))

	c.assertCleanEnd(t, name)
	view = c.awaitView(t, screen, "success", func(view dashboard.View) bool { return view.CanDismiss })
	assert.Equal(t, []any{"Success", 100}, []any{view.Badge, view.NodesPercent})
	c.await(t, "the end of the log", func() error {
		if c.find(t, managedCharts, logOperator) != nil {
			return fmt.Errorf("UpgradeLog %s-upgradelog has not been stopped", name)
		}
		return nil
	})
	require.NoError(t, screen.Dismiss(t.Context()))
	assert.Equal(t, []string{"sandbox/harvester:v1.7.1", "sandbox/harvester:v1.8.0"}, c.imagesOf("upgrade-sandbox"))
	assert.Empty(t, c.imagesOf("upgrade-manager"))
	c.awaitShimGone(t)
}

func TestHandOverToAStockReleaseSurvivesAFailure(t *testing.T) {
	c, screen := startEmbedded(t, "release: {upgradeManager: false}")
	mend := c.FailPods("", "single-node-upgrade", 3)
	name := c.pressUpgrade(t, screen)
	c.awaitPhase(t, name, "ClusterUpgrading")
	c.assertHandedOver(t)
	assert.Empty(t, c.names(t, dashboardUpgrades, ""))
	assert.NotNil(t, c.find(t, validatingWebhooks, "harvester-upgrade-manager"))

	c.awaitFailure(t, name, "node-1")
	c.await(t, "a stock Harvester", func() error {
		if c.find(t, validatingWebhooks, "harvester-validator") != nil {
			return fmt.Errorf("it still validates plans")
		}
		return nil
	})
	assert.ErrorContains(t, c.tryCreate(t, plans, "astray", "spec: {version: v1.9.0}"), "is unfinished", "the dedicated manager's own webhook")
	assert.ErrorContains(t, c.tryCreate(t, dashboardUpgrades, "built-in", "spec: {version: v1.8.0}"), "must not run beside it")

	mend()
	c.createPlan(t, "again")
	c.assertCleanEnd(t, "again")
	c.awaitShimGone(t)
	assert.Empty(t, c.names(t, dashboardUpgrades, ""))
	// Nothing that is left stands in the way of a deletion.
	c.remove(t, plans, name)
}

func TestHandOverByToolkitTagKeepsTheButton(t *testing.T) {
	c, screen := startEmbedded(t, "plan: {upgrade: hotfix}")
	mend := c.FailPods("", "single-node-upgrade", 3)
	c.createPlan(t, "by-kubectl")
	c.awaitFailure(t, "by-kubectl", "node-1")
	c.assertHandedOver(t)
	view := c.awaitView(t, screen, "the failure", func(view dashboard.View) bool { return view.Error != "" })
	assert.Equal(t, []string{"by-kubectl", "Fail", "Failed"}, []string{view.Upgrade, view.Badge, view.Nodes["node-1"].State})

	mend()
	name := c.pressUpgrade(t, screen)
	c.assertCleanEnd(t, name)
	c.awaitView(t, screen, "success", func(view dashboard.View) bool { return view.Upgrade == name && view.CanDismiss })
	assert.Equal(t, []string{"rancher/harvester-upgrade-toolkit:hotfix"}, c.imagesOf("upgrade-manager"))
	c.awaitShimGone(t)

	// The embedded manager is back: only a manager can end this plan.
	c.create(t, plans, "afterwards", "metadata: {annotations: {%sskip-webhook: 'true', %sabort: 'true'}}, spec: {version: v1.8.0}", ours, ours)
	c.awaitFailure(t, "afterwards", "aborted")
}

// The replica that does not remove the manager must not be refused anything on its way out.
func TestHandOverToTwoReplicas(t *testing.T) {
	testenv.SoakOnly(t)
	c := start(t, `{nodes: [{}, {}, {}], manager: {embedded: true}, plan: {upgrade: hotfix}}`)
	c.createPlan(t, "up")
	c.awaitPhase(t, "up", "ClusterUpgrading")
	assert.Equal(t, "2", c.field(t, deployments, "harvester-upgrade-manager-controller-manager", "spec.replicas"))
	c.awaitSuccess(t, "up")
	c.awaitShimGone(t)
}
