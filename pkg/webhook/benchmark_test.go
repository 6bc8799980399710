package webhook

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

const (
	benchmarkNodes = 200
	vmsPerNode     = 25
	podsPerNode    = 10
)

// BenchmarkAdmission times a dry-run creation of a plan on a large, healthy cluster: through a real
// API server, to the webhook, through every check, and back.
func BenchmarkAdmission(b *testing.B) {
	testenv.Program(b, "kube-apiserver")
	b.Setenv("UPSTREAM_CRDS", "")
	plane, err := controlplane.Start(b.Context(), controlplane.Options{Dir: b.TempDir()})
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, plane.Stop()) })
	require.NoError(b, controlplane.InstallNeighbourCRDs(b.Context(), plane.Config()))
	crd, err := os.ReadFile(filepath.Join(testenv.Root(b), "deploy/charts/harvester-upgrade-manager/templates/management.harvesterhci.io_upgradeplans.yaml"))
	require.NoError(b, err)
	require.NoError(b, controlplane.Apply(b.Context(), plane.Config(), crd))
	client, err := kubernetes.NewForConfig(plane.Config())
	require.NoError(b, err)
	fillCluster(b, client.RESTClient())
	serveWebhook(b, client, plane.Config())

	admit := func(version string) rest.Result {
		return client.RESTClient().Post().AbsPath("/apis/management.harvesterhci.io/v1beta1/upgradeplans").Param("dryRun", "All").
			Body(fmt.Appendf(nil, `{"apiVersion":"management.harvesterhci.io/v1beta1","kind":"UpgradePlan","metadata":{"name":"p"},"spec":{"version":%q}}`, version)).
			Do(b.Context())
	}
	require.EventuallyWithT(b, func(t *assert.CollectT) {
		assert.ErrorContains(t, admit("missing").Error(), "names no Version")
	}, 2*time.Minute, time.Second)

	webhookBefore, serverBefore := cpuSeconds(b, client)
	for b.Loop() {
		result := admit("v1.8.0")
		require.NoError(b, result.Error())
		require.Empty(b, result.Warnings(), "every check must have run")
	}
	webhookAfter, serverAfter := cpuSeconds(b, client)
	b.ReportMetric((webhookAfter-webhookBefore)/float64(b.N), "webhook-cpu-s/op")
	b.ReportMetric((serverAfter-serverBefore)/float64(b.N), "apiserver-cpu-s/op")
}

// cpuSeconds depends far less on the machine's other work than the elapsed time does.
func cpuSeconds(b *testing.B, client *kubernetes.Clientset) (webhook, apiServer float64) {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	metrics, err := client.RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context())
	require.NoError(b, err)
	match := regexp.MustCompile(`(?m)^process_cpu_seconds_total (.*)$`).FindSubmatch(metrics)
	require.NotNil(b, match)
	apiServer, err = strconv.ParseFloat(string(match[1]), 64)
	require.NoError(b, err)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds(), apiServer
}

func serveWebhook(b *testing.B, client kubernetes.Interface, config *rest.Config) {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return kubelets{next} })
	validator, err := NewValidator(config, Options{})
	require.NoError(b, err)
	go validator.Watch(b.Context())
	require.Eventually(b, validator.caches.Filled, 5*time.Minute, 100*time.Millisecond)
	server := httptest.NewTLSServer(validator)
	b.Cleanup(server.Close)
	_, err = client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(b.Context(), &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "benchmark"},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name: "upgradeplans.management.harvesterhci.io", AdmissionReviewVersions: []string{"v1"},
			SideEffects: ptr.To(admissionregistrationv1.SideEffectClassNone), TimeoutSeconds: ptr.To[int32](30),
			ClientConfig: admissionregistrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"upgradeplans"}},
			}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(b, err)
}

// kubelets answers for the nodes, to which the API server will not proxy on loopback.
type kubelets struct{ next http.RoundTripper }

func (k kubelets) RoundTrip(request *http.Request) (*http.Response, error) {
	const latency = 20 * time.Millisecond
	if !strings.Contains(request.URL.Path, "/proxy/") {
		return k.next.RoundTrip(request)
	}
	time.Sleep(latency)
	return &http.Response{
		StatusCode: http.StatusOK, Request: request, Header: http.Header{"Date": {time.Now().UTC().Format(http.TimeFormat)}},
		Body: io.NopCloser(strings.NewReader(`{"kubeletconfig":{},"node":{"fs":{"usedBytes":1e10,"capacityBytes":1e12}}}`)),
	}, nil
}

// fillCluster creates the objects of testdata/cluster.yaml, each as often as its name says.
func fillCluster(b *testing.B, client rest.Interface) {
	content, err := os.ReadFile("testdata/cluster.yaml")
	require.NoError(b, err)
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(16)
	for document := range strings.SplitSeq(string(content), "\n---\n") {
		encoded, err := yaml.YAMLToJSON([]byte(document))
		require.NoError(b, err)
		nodes, each := 1, 1
		for placeholder, count := range map[string]int{"$VM": vmsPerNode, "$POD": podsPerNode} {
			if strings.Contains(document, placeholder) {
				each = count
			}
		}
		if strings.Contains(document, "$NODE") {
			nodes = benchmarkNodes
		}
		for i := range nodes * each {
			object := strings.NewReplacer("$NODE", fmt.Sprint("node-", i/each), "$VM", fmt.Sprint("vm-", i), "$POD", fmt.Sprint("pod-", i)).Replace(string(encoded))
			group.Go(func() error { return createWithStatus(ctx, client, []byte(object)) })
		}
	}
	require.NoError(b, group.Wait())
}

func createWithStatus(ctx context.Context, client rest.Interface, object []byte) error {
	var header struct {
		metav1.PartialObjectMetadata `json:",inline"`
		Status                       *struct{} `json:"status"`
	}
	if err := json.Unmarshal(object, &header); err != nil {
		return err
	}
	collection := "/apis/" + header.APIVersion
	if header.APIVersion == "v1" {
		collection = "/api/v1"
	}
	if header.Namespace != "" {
		collection = path.Join(collection, "namespaces", header.Namespace)
	}
	collection = path.Join(collection, strings.ToLower(header.Kind)+"s")
	created, err := client.Post().AbsPath(collection).SetHeader("Content-Type", "application/json").Body(object).DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w: %s", collection, err, created)
	}
	// A kind with a status subresource has dropped the status.
	if header.Status == nil || header.APIVersion == "v1" || strings.Contains(string(created), `"status":{`) {
		return nil
	}
	return client.Patch("application/merge-patch+json").AbsPath(collection, header.Name, "status").Body(object).Do(ctx).Error()
}
