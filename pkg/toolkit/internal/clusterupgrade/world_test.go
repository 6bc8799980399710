package clusterupgrade

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step/steptest"
)

func TestMain(m *testing.M) { steptest.Main(m) }

const (
	password   = "hunter2-of-the-bootstrap"
	oldRancher = "v2.13.1"
	newRancher = "v2.14.0"
)

// world is a cluster with real Helm, whose other neighbours answer each write at once.
type world struct {
	*steptest.Cluster
	t       *testing.T
	helm    string
	upgrade profile.Transition
	release *release.Release
	// files are those of the ISO's images, by image.
	files map[string]map[string]string

	mutex sync.Mutex
	// silent names a resource whose neighbour does not answer.
	silent    string
	redeploys int
}

func newWorld(t *testing.T, source, target string) *world {
	upgrade, err := profile.For(source, target)
	require.NoError(t, err)
	dependency := release.Dependency{Chart: "109.0.0+up0.15.0", App: "0.15.0"}
	helm := "helm4"
	if line := upgrade.Line(); line == "v1.7" || line == "v1.8" {
		helm = "helm"
	}
	w := &world{t: t, helm: testenv.Program(t, helm), Cluster: steptest.New(t), upgrade: upgrade, release: &release.Release{
		Harvester: target, HarvesterChart: target[1:], OS: "Harvester " + target, Rancher: newRancher, KubeVirt: "1.7.0",
		MonitoringChart: "109.0.1", LoggingChart: "109.0.2", EventRouterImage: "rancher/harvester-eventrouter:" + target,
		RancherDependencies: map[string]release.Dependency{"fleet": dependency, "fleet-crd": dependency, "rancher-webhook": dependency},
	}}
	t.Setenv("TMPDIR", t.TempDir())
	w.buildImages()
	w.Sweep(foreign.HelmChartConfigs.GVR(), metav1.NamespaceSystem)
	w.Sweep(foreign.Bundles.GVR(), contract.FleetNamespace)
	w.Sweep(foreign.SUCPlans.GVR(), contract.RancherNamespace)

	cluster, err := os.ReadFile("testdata/cluster.yaml")
	require.NoError(t, err)
	w.Put("%s", cluster)
	for _, name := range []string{"rancher", "rancher-webhook", "harvester-cluster-repo"} {
		require.NoError(t, w.deploy(contract.RancherNamespace, name))
	}
	require.NoError(t, errors.Join(w.deploy(fleetNamespace, fleetController), w.deploy(fleetAgentNamespace, fleetAgent)))
	w.putRevision(fleetNamespace, "fleet", 1, helmrelease.Deployed, time.Now(), "{}")
	w.putRevision(fleetNamespace, "fleet-crd", 1, helmrelease.Deployed, time.Now(), "{}")
	w.putRevision(contract.RancherNamespace, "rancher-webhook", 1, helmrelease.Deployed, time.Now(), "{}")
	w.putRevision(contract.HarvesterNamespace, "harvester", 1, helmrelease.Deployed, time.Now(), `{"longhorn": {"global": {"imageRegistry": "docker.io"},
		"image": {"longhorn": {"manager": {"repository": "longhornio/longhorn-manager", "tag": "v1.11.0"},
		"instanceManager": {"repository": "longhornio/longhorn-instance-manager", "tag": "v1.11.0"}}}}}`)
	return w
}

func (w *world) runHelm(args ...string) string {
	output, err := exec.Command(w.helm, append(args, "--kubeconfig", w.Kubeconfig())...).CombinedOutput()
	require.NoError(w.t, err, "%s", output)
	return string(output)
}

func (w *world) installRancher(tag string, more ...string) {
	w.runHelm(append([]string{"install", "rancher", "testdata/rancher", "-n", contract.RancherNamespace,
		"--set", "rancherImageTag=" + tag + ",bootstrapPassword=" + password + `,features=turtles=false\,own=true`}, more...)...)
}

func (w *world) history(namespace, name string) helmrelease.History {
	history, err := helmrelease.Read(w.t.Context(), w.Client, namespace, name)
	require.NoError(w.t, err)
	return history
}

// putRevision stores a revision with no objects, as Helm would.
func (w *world) putRevision(namespace, name string, number int, status string, began time.Time, values string) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	fmt.Fprintf(zipper, `{"name": %q, "namespace": %q, "version": %d, "info": {"status": %q, "last_deployed": %q}, "config": %s,
		"chart": {"metadata": {"name": %[1]q, "version": "109.0.0+up0.15.0", "appVersion": "0.15.0"}}}`,
		name, namespace, number, status, began.Format(time.RFC3339), values)
	require.NoError(w.t, zipper.Close())
	w.Put(`{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, stringData: {release: %q}, metadata: {name: sh.helm.release.v1.%s.v%d,
  namespace: %s, labels: {owner: helm, name: %[2]s, version: "%[3]d", status: %[5]s}}}`,
		base64.StdEncoding.EncodeToString(packed.Bytes()), name, number, namespace, status)
}

func (w *world) deploy(namespace, name string) error {
	return w.TryPut(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: %s},
  spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: httpd, image: old}]}}},
  status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}}`, name, namespace)
}

var packedChart = map[string]string{}

func (w *world) buildImages() {
	if packedChart[w.helm] == "" {
		dir := w.t.TempDir()
		w.runHelm("package", "testdata/rancher", "--destination", dir)
		chart, err := os.ReadFile(filepath.Join(dir, "rancher-0.1.0.tgz"))
		require.NoError(w.t, err)
		packedChart[w.helm] = string(chart)
	}
	manifests := map[string]string{cdiManifest: `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: cdis.cdi.kubevirt.io, annotations: {test: "` + w.t.Name() + `"}}
spec:
  group: cdi.kubevirt.io
  scope: Cluster
  names: {kind: CDI, plural: cdis}
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`}
	for _, addon := range w.upgrade.Addons {
		manifests[addonManifest(addon.Name)] = fmt.Sprintf(`{apiVersion: harvesterhci.io/v1beta1, kind: Addon, metadata: {name: %s, namespace: %s},
  spec: {repo: charts, chart: %[1]s, version: new, enabled: false, valuesContent: "image:\n  tag: new\ndriverLocation: none\n"}}`, addon.Name, addon.Namespace)
	}
	w.files = map[string]map[string]string{
		"common rancher/harvester-upgrade:" + w.release.Harvester: manifests,
		"agent rancher/system-agent-installer-rancher:" + newRancher: {
			"/helm":               fmt.Sprintf("#!/bin/sh\necho \"$@\" >>%q\nexec %q \"$@\"\n", w.helmCallsFile(), w.helm),
			"/rancher-2.14.0.tgz": packedChart[w.helm],
		},
	}
}

// helmCalls gives those that change something.
func (w *world) helmCallsFile() string { return filepath.Join(os.TempDir(), "helm-calls") }

func (w *world) helmCalls() []string {
	calls, _ := os.ReadFile(w.helmCallsFile())
	return slices.DeleteFunc(slices.Collect(strings.Lines(string(calls))), func(call string) bool {
		return strings.HasPrefix(call, "version ") || strings.Contains(call, "--dry-run")
	})
}

func (w *world) Release(context.Context) (*release.Release, error) { return w.release, nil }

func (w *world) ExtractFromImage(_ context.Context, group bundle.Group, image string, wanted func(string) bool, dir string) error {
	files := w.files[fmt.Sprint(group, " ", image)]
	if files == nil {
		return fmt.Errorf("%w: no image %s", bundle.ErrUnusable, image)
	}
	for name, content := range files {
		file := filepath.Join(dir, name)
		if !wanted(name) {
			continue
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// steps gives a new process's steps: all of them, or the named ones after the first.
func (w *world) steps(only ...string) []step.Step {
	all := Steps(w.upgrade, w)
	if len(only) == 0 {
		return all
	}
	chosen := slices.DeleteFunc(all[1:], func(s step.Step) bool { return !slices.Contains(only, s.Name) })
	require.Len(w.t, chosen, len(only))
	return append([]step.Step{all[0]}, chosen...)
}

func (w *world) start(only ...string) *steptest.Pod {
	return w.Start(steptest.PodSpec{Intercept: w.intercept}, w.steps(only...)...)
}

func (w *world) intercept(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	if request.Method == http.MethodGet || request.URL.Query().Has("dryRun") {
		return next.RoundTrip(request)
	}
	// A write that was sent lands and is answered, even if its pod is killed meanwhile.
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	response, err := next.RoundTrip(request.WithContext(context.Background()))
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.silent == "" || !strings.Contains(request.URL.Path, w.silent) {
		assert.NoError(w.t, w.answer(request, body))
	}
	reply := *response
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return &reply, nil
}

const addonIsDeployed = `status: AddonDeploySuccessful, conditions: [{type: Completed, status: "True", lastUpdateTime: "2022-01-01T00:00:00Z"}]`

// putBundle does what Rancher and Fleet do for a ManagedChart.
func (w *world) putBundle(chart, version string, timeout int, paused bool, status string) error {
	const bundle = "{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: mcc-%s, namespace: fleet-local}, %s}"
	if err := w.TryPut(bundle, chart, fmt.Sprintf("spec: {paused: %t, helm: {version: %q, timeoutSeconds: %d}}", paused, version, timeout)); err != nil {
		return err
	}
	stored, err := foreign.Bundles.In(w.Client, contract.FleetNamespace).Get(context.Background(), "mcc-"+chart)
	if err != nil {
		return err
	}
	return w.TryPut(bundle, chart, fmt.Sprintf("status: {observedGeneration: %d, %s}", stored.Generation, status))
}

// answer does what the written object's controller would.
func (w *world) answer(request *http.Request, body []byte) error {
	if request.Method == http.MethodDelete {
		if path.Base(request.URL.Path) != rancherCharts {
			return nil
		}
		return w.TryPut(`{apiVersion: catalog.cattle.io/v1, kind: ClusterRepo, metadata: {name: rancher-charts}, status: {downloadTime: "2021-01-01T00:00:00Z"}}`)
	}
	var written struct {
		metav1.PartialObjectMetadata
		Spec struct {
			Version                                 string
			Paused, Enabled                         bool
			TimeoutSeconds, RedeployAgentGeneration int
		}
	}
	if err := json.Unmarshal(body, &written); err != nil {
		return err
	}
	status := func(format string, args ...any) error {
		return w.TryPut("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %q}, status: {%s}}",
			written.APIVersion, written.Kind, written.Name, written.Namespace, fmt.Sprintf(format, args...))
	}
	switch spec := written.Spec; {
	case written.Kind == "Deployment":
		return status("observedGeneration: %d", written.Generation)
	case written.Kind == "ManagedChart":
		return w.putBundle(written.Name, spec.Version, spec.TimeoutSeconds, spec.Paused, "summary: {ready: 1}")
	case written.Kind == "ClusterRepo":
		return status(`observedGeneration: %d, downloadTime: "2022-01-01T00:00:00Z"`, written.Generation)
	case written.Kind == "Addon" && spec.Enabled:
		return status(addonIsDeployed)
	case written.Kind == "Plan":
		err := status("latestVersion: %q, latestHash: %[1]q", spec.Version)
		for _, node := range []string{"node-1", "node-2", "witness"} {
			err = errors.Join(err, w.TryPut("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {plan.upgrade.cattle.io/%s: %q}}}", node, written.Name, spec.Version))
		}
		return err
	case spec.RedeployAgentGeneration > 0:
		w.redeploys++
		return errors.Join(
			kube.Deployments.In(w.Client, fleetAgentNamespace).Delete(context.Background(), fleetAgent, ""),
			w.deploy(fleetAgentNamespace, fleetAgent),
			status("agentDeployedGeneration: %d", spec.RedeployAgentGeneration))
	}
	return nil
}
