package clusterupgrade

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step/steptest"
)

// versions gives the version of every object, but for the Job that gets the report and the API server's own.
func (w *world) versions() map[string]string {
	config := w.Config()
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	lists, err := discovery.NewDiscoveryClientForConfigOrDie(config).ServerPreferredResources()
	require.NoError(w.t, err)
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists))
	require.NoError(w.t, err)
	versions := map[string]string{}
	for resource := range resources {
		if slices.Contains([]string{"jobs", "leases", "events", "flowschemas", "apiservices"}, resource.Resource) {
			continue
		}
		list, err := metadata.NewForConfigOrDie(config).Resource(resource).List(w.t.Context(), metav1.ListOptions{})
		require.NoError(w.t, err)
		for _, object := range list.Items {
			versions[fmt.Sprint(resource, object.Namespace, "/", object.Name)] = object.ResourceVersion
		}
	}
	return versions
}

func (w *world) inspect(intercept steptest.Interceptor) *steptest.Pod {
	return w.Start(steptest.PodSpec{Intercept: intercept}, Inspection(w.upgrade, w)...)
}

func TestTheInspectionTriesEveryStepAndChangesNothing(t *testing.T) {
	withEachHelm(t, func(t *testing.T, w *world) {
		w.installRancher(oldRancher)
		// The real run would roll this back.
		w.putRevision(fleetNamespace, "fleet", 2, "pending-upgrade", longAgo, "{}")
		before := w.versions()
		pod := w.inspect(nil)
		pod.Succeeds()

		assert.Equal(t, before, w.versions())
		assert.Zero(t, w.Report())
		assert.Empty(t, w.helmCalls())
		calls, err := os.ReadFile(w.helmCallsFile())
		require.NoError(t, err)
		assert.Contains(t, string(calls), "--dry-run=server")
		for _, s := range w.steps() {
			assert.Contains(t, pod.Log(), "Step "+s.Name)
		}
		left, err := filepath.Glob(filepath.Join(os.TempDir(), subcommand+"*"))
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

func TestTheInspectionGivesEveryFindingAtOnce(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	w.putRevision(contract.RancherNamespace, rancherRelease, 1, "deployed", longAgo,
		`{"rancherImageTag": "`+oldRancher+`", "broken": true, "bootstrapPassword": "`+password+`"}`)
	w.putRevision(contract.HarvesterNamespace, crdChart, 1, "deployed", longAgo, "{}")
	w.putRevision(contract.HarvesterNamespace, crdChart, 2, "pending-upgrade", longAgo, "{}")
	delete(w.files["common rancher/harvester-upgrade:v1.8.0"], addonManifest("descheduler"))
	steptest.Delete(w.Cluster, foreign.FleetClusters, contract.FleetNamespace, foreign.LocalCluster)
	w.Put(`{apiVersion: management.cattle.io/v3, kind: ManagedChart, metadata: {name: harvester, namespace: fleet-local},
  spec: {values: {storageClass: fast, kubevirt-operator: {containers: {operator: {image: {tag: patched}}}}}}}
---
{apiVersion: management.cattle.io/v3, kind: ManagedChart, metadata: {name: harvester-crd, namespace: fleet-local},
  spec: {releaseName: harvester-crd, defaultNamespace: harvester-system}}
---
{apiVersion: catalog.cattle.io/v1, kind: ClusterRepo, metadata: {name: harvester-charts}, spec: {enabled: false}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: fleet-controller, namespace: cattle-fleet-system}, spec: {paused: true}}
---
{apiVersion: v1, kind: Secret, metadata: {name: sh.helm.release.v1.rancher-webhook.v1, namespace: cattle-system}, stringData: {release: garbage}}`)

	var outage atomic.Int32
	pod := w.inspect(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		reply := httptest.NewRecorder()
		reply.Header().Set("Content-Type", "application/json")
		switch path := request.URL.Path; {
		case request.Method == http.MethodPatch && strings.HasSuffix(path, "/addons/rancher-monitoring"):
			reply.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(reply, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 400, "message": "admission webhook denied the request: frozen"}`)
		case strings.HasSuffix(path, "/storageclasses") && outage.Add(1) <= 3:
			reply.WriteHeader(http.StatusServiceUnavailable)
		default:
			return next.RoundTrip(request)
		}
		return reply.Result(), nil
	})
	require.True(t, step.IsPermanent(pod.Result()), pod.Log())

	wanted := [][3]string{
		{"Image rancher/harvester-upgrade:v1.8.0", "lacks /usr/local/share/addons/descheduler.yaml", "published ISO"},
		{"ManagedChart fleet-local/harvester", "is patched", `-p '{"spec":{"values":{"kubevirt-operator":{"containers":{"operator":{"image":{"repository":null,"tag":null}}}}}}}'`},
		{"Helm release cattle-system/rancher", "cannot use [redacted]", "helm -n cattle-system get values rancher"},
		{"Secret cattle-system/sh.helm.release.v1.rancher-webhook.v1", "does not hold a Helm release", "from a backup"},
		{"Deployment cattle-fleet-system/fleet-controller", "is paused", "kubectl -n cattle-fleet-system rollout resume deployment fleet-controller"},
		{"clusters.fleet.cattle.io fleet-local/local", "does not exist", "create it again"},
		{"ClusterRepo harvester-charts", "is disabled", `{"enabled":true}`},
		{"Helm release harvester-system/harvester-crd", "pending-upgrade", "helm -n harvester-system rollback harvester-crd 1"},
		{"ManagedChart fleet-local/harvester", "storageClass", "kubectl -n fleet-local edit"},
		{"addons.harvesterhci.io cattle-monitoring-system/rancher-monitoring", "frozen", "exempt the upgrade"},
	}
	findings := w.Report().Findings
	require.Len(t, findings, len(wanted))
	for i, finding := range findings {
		assert.Equal(t, wanted[i][0], finding.Object.String())
		assert.Contains(t, finding.Message, wanted[i][1])
		assert.Contains(t, finding.Remedy, wanted[i][2])
	}
	assert.NotContains(t, fmt.Sprint(findings, pod.Log()), password)
}

func TestWhatNobodyWillMakeIsNotWaitedFor(t *testing.T) {
	w := newWorld(t, "v1.7.1", "v1.8.0")
	steptest.Delete(w.Cluster, foreign.ManagedCharts, contract.FleetNamespace, crdChart)
	steptest.Delete(w.Cluster, kube.Deployments, contract.RancherNamespace, "harvester-cluster-repo")
	steptest.Delete(w.Cluster, foreign.ClusterRepos, "", harvesterCharts)
	steptest.Delete(w.Cluster, foreign.ProvisioningClusters, contract.FleetNamespace, foreign.LocalCluster)
	for _, name := range []string{"upgrade-harvester-crd", "upgrade-cluster-repo", "refresh-harvester-charts", "mark-local-cluster"} {
		assert.True(t, step.IsPermanent(w.start(name).Result()), name)
		assert.Contains(t, w.Report().Failure, "does not exist, and the upgrade needs it", name)
	}
}
