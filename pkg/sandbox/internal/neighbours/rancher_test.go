package neighbours

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const (
	clusterRepos    = "/apis/catalog.cattle.io/v1/clusterrepos/"
	rancherSettings = "/apis/management.cattle.io/v3/settings/"
	fleetCluster    = "/apis/fleet.cattle.io/v1alpha1/namespaces/fleet-local/clusters/local"
	fleetConfig     = "/api/v1/namespaces/cattle-fleet-system/configmaps/fleet-controller"
	fleetAgent      = "/apis/apps/v1/namespaces/cattle-fleet-local-system/deployments/fleet-agent"
)

func (c *cluster) runHelm(args ...string) string {
	c.t.Helper()
	cmd := exec.CommandContext(c.t.Context(), c.helm, append(args, "--kubeconfig", shared.plane.Kubeconfig())...)
	cmd.Env = []string{"HOME=" + c.t.TempDir()}
	output, err := cmd.CombinedOutput()
	require.NoError(c.t, err, "%s", output)
	return string(output)
}

func (c *cluster) awaitRevision(namespace, release, revision, status string) {
	c.t.Helper()
	c.await("/api/v1/namespaces/"+namespace+"/secrets/sh.helm.release.v1."+release+".v"+revision, status, "metadata", "labels", "status")
}

func (c *cluster) awaitReady(path string, status metav1.ConditionStatus) {
	c.t.Helper()
	c.until(path+" has Ready="+string(status), func() bool { return c.get(path).condition("Ready").Status == status })
}

// awaitSaying waits until a condition of a chart has the text.
func (c *cluster) awaitSaying(chart, condition, text string) {
	c.t.Helper()
	c.until(chart+" says "+text, func() bool { return strings.Contains(c.get(managedCharts+chart).condition(condition).Message, text) })
}

// The one test that cannot be undone. The others hold on either side of it.
func TestUpgradingRancherAndTheCharts(t *testing.T) {
	c := open(t, "fleet: {resetConfig: true, stuckRelease: fleet-crd}")
	target := c.scenario.Release
	if c.get(serverVersion).at("value") == target.Harvester {
		t.Skip("an earlier run of this test has upgraded the shared cluster")
	}
	c.run(nil, "rancher", "fleet", "longhorn", "kubevirt")
	const newCAPI = "/apis/cluster.x-k8s.io/v1beta2/namespaces/fleet-local/clusters/local"
	assert.False(t, c.exists(newCAPI))
	config := c.get(fleetConfig)
	assert.Contains(t, config.at("data", "config"), "\napiServerURL: https://10.53.0.10\n")

	t.Log("A new Rancher brings its repositories, Cluster API and Fleet")
	c.remove(clusterRepos + "rancher-charts")
	c.remove(rancherSettings + "chart-default-branch")
	chart, err := RancherChart(target.Rancher)
	require.NoError(t, err)
	chartPath := filepath.Join(t.TempDir(), "rancher.tgz")
	require.NoError(t, os.WriteFile(chartPath, chart, 0o600))
	c.runHelm("upgrade", "rancher", chartPath, "-n", "cattle-system", "--disable-openapi-validation", "--set", "image.tag="+target.Rancher)
	c.await(rancherSettings+"server-version", target.Rancher, "value")
	c.await(newCAPI, "local", "metadata", "name")
	assert.Equal(t, "release-v2.14", c.get(clusterRepos+"rancher-charts").at("spec", "gitBranch"))
	assert.Equal(t, "release-v2.13", c.get(clusterRepos+"rancher-rke2-charts").at("spec", "gitBranch"), "it was not deleted first")
	c.awaitRevision("cattle-fleet-system", "fleet", "2", "deployed")
	assert.Contains(t, c.runHelm("history", "fleet", "-n", "cattle-fleet-system"), "fleet-"+target.RancherDependencies.Fleet.Chart)

	t.Log("A stranded release goes on after a rollback")
	c.awaitRevision("cattle-fleet-system", "fleet-crd", "2", "pending-upgrade")
	c.runHelm("rollback", "fleet-crd", "1", "-n", "cattle-fleet-system")
	c.awaitRevision("cattle-fleet-system", "fleet-crd", "4", "deployed")

	t.Log("Harvester writes its YAML over the JSON of Fleet's new chart")
	c.await(fleetConfig, config.at("data", "config"), "data", "config")
	assert.NotEqual(t, config.GetResourceVersion(), c.get(fleetConfig).GetResourceVersion())
	c.awaitReady(fleetCluster, metav1.ConditionTrue)

	t.Log("A chart stays Ready until the repository offers its version, and then waits while it is paused")
	c.patch(managedCharts+"harvester", `{"spec":{"paused":true,"version":%q}}`, target.HarvesterChart)
	c.awaitSaying("harvester", "Defined", "no chart version found")
	assert.Equal(t, metav1.ConditionTrue, c.get(managedCharts+"harvester").condition("Ready").Status)
	assert.Equal(t, "v1.7.1", c.get(serverVersion).at("value"))

	const repoServer = "/apis/apps/v1/namespaces/cattle-system/deployments/harvester-cluster-repo"
	c.patch(repoServer, `{"spec":{"template":{"spec":{"containers":[{"name":"httpd","image":"rancher/harvester-cluster-repo:v1.8.0"}]}}}}`)
	c.until("the repository is rolled out", func() bool {
		deployment, err := c.client.AppsV1().Deployments("cattle-system").Get(t.Context(), "harvester-cluster-repo", metav1.GetOptions{})
		return err == nil && standin.RolledOut(deployment)
	})
	c.patch(clusterRepos+"harvester-charts", `{"spec":{"forceUpdate":%q}}`, standin.Timestamp(time.Now()))
	c.awaitSaying("harvester", "Ready", "OutOfSync")
	c.patch(managedCharts+"harvester", `{"spec":{"paused":false}}`)
	c.awaitReady(managedCharts+"harvester", metav1.ConditionTrue)
	assert.Equal(t, target.Harvester, c.get(serverVersion).at("value"))
	assert.Contains(t, c.runHelm("get", "values", "harvester", "--all", "-n", "harvester-system"), "tag: "+target.Longhorn())

	t.Log("KubeVirt, with its workload updates left on, migrates every VM")
	c.await("/apis/kubevirt.io/v1/namespaces/harvester-system/kubevirts/kubevirt", target.KubeVirt, "status", "observedKubeVirtVersion")
	for _, vm := range []string{"web", "paused"} {
		c.await(instance(vm), "kubevirt/virt-launcher:"+target.KubeVirt, "status", "launcherContainerImageVersion")
	}
	// The label is the SHA-512 of docker.io-longhornio-longhorn-instance-manager-v1.11.1.
	c.until("each storage node has the new instance manager", func() bool {
		return len(c.list(longhornPath+"instancemanagers?labelSelector=longhorn.io/instance-manager-image=imi-76da5fc1")) == 4
	})
	t.Cleanup(c.heal)
}

func TestFleetRedeploysItsAgentOnRequest(t *testing.T) {
	c := open(t, "")
	c.run(nil, "fleet")
	before := c.get(fleetAgent).GetCreationTimestamp()
	generation := c.get(fleetCluster).GetGeneration()

	c.patch(fleetCluster, `{"spec":{"redeployAgentGeneration":%d}}`, generation)

	c.await(fleetCluster, c.get(fleetCluster).at("spec", "redeployAgentGeneration"), "status", "agentDeployedGeneration")
	assert.True(t, c.get(fleetAgent).GetCreationTimestamp().After(before.Time))
}
