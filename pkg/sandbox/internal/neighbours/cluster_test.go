package neighbours

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// The tests share one seeded cluster, run one after another, and each leave it healthy.
const seeded = `
nodes: [{}, {}, {role: witness}, {}, {}]
vms:
- {name: web, node: node-1, replicas: 4}
- {name: paused, node: node-2, paused: true}
- {name: card, node: node-4, stopped: true, hostDevice: true}
- {name: strict-card, node: node-4, stopped: true, hostDevice: true, evictionStrategy: LiveMigrate}
- {name: pinned, node: node-4, stopped: true, pinned: true}
- {name: fixed, node: node-4, stopped: true, evictionStrategy: None}
- {name: mover, node: node-4, stopped: true}
volumes: [{name: spare, replicas: 1}]
`

const (
	patience = 2 * time.Minute
	interval = 25 * time.Millisecond

	nodes          = "/api/v1/nodes/"
	longhornPath   = "/apis/longhorn.io/v1beta2/namespaces/longhorn-system/"
	kubevirtPath   = "/apis/kubevirt.io/v1/namespaces/default/"
	managedCharts  = "/apis/management.cattle.io/v3/namespaces/fleet-local/managedcharts/"
	provisioning   = "/apis/provisioning.cattle.io/v1/namespaces/fleet-local/clusters/local"
	capiCluster    = "/apis/cluster.x-k8s.io/v1beta1/namespaces/fleet-local/clusters/local"
	serverVersion  = "/apis/harvesterhci.io/v1beta1/settings/server-version"
	deschedulerApp = "/apis/harvesterhci.io/v1beta1/namespaces/kube-system/addons/descheduler"
)

var shared struct {
	once  sync.Once
	plane *controlplane.ControlPlane
	err   error
}

func TestMain(m *testing.M) {
	code := m.Run()
	if shared.plane != nil && shared.plane.Stop() != nil {
		code = 1
	}
	os.Exit(code)
}

func startShared(helm string) (err error) {
	ctx := context.Background()
	s, err := scenario.Parse([]byte(seeded), 0)
	if err != nil {
		return err
	}
	if shared.plane, err = controlplane.Start(ctx, controlplane.Options{ControllerManager: true, Scheduler: true}); err != nil {
		return err
	}
	if err := controlplane.InstallNeighbourCRDs(ctx, shared.plane.Config()); err != nil {
		return err
	}
	if err := Seed(ctx, shared.plane.Config(), s, helm, shared.plane.Kubeconfig()); err != nil {
		return err
	}
	return startKubelet(ctx, shared.plane.Config())
}

// startKubelet reports every pod that has a node as running, and lets a deleted one go at once.
func startKubelet(ctx context.Context, config *rest.Config) error {
	cluster, err := standin.Connect(config)
	if err != nil {
		return err
	}
	var pods *standin.Store[corev1.Pod]
	pods = standin.Watch[corev1.Pod](cluster.NewLoop("kubelet", func(ctx context.Context) error {
		pending := pods.Select(func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending || ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0
		})
		return standin.Each(pending, func(pod *corev1.Pod) error {
			if pod.DeletionTimestamp != nil {
				return pods.Delete(ctx, pod)
			}
			_, err := pods.UpdateStatus(ctx, pod, func(pod *corev1.Pod) {
				pod.Status.Phase = corev1.PodRunning
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			})
			return err
		})
	}), standin.Pods)
	go cluster.Run(ctx)
	return nil
}

// cluster looks at the stand-ins from outside, by API path.
type cluster struct {
	t        *testing.T
	config   *rest.Config
	client   kubernetes.Interface
	scenario *scenario.Scenario
	helm     string
}

// open returns the shared cluster. The keys are added to its scenario for this test.
func open(t *testing.T, keys string) *cluster {
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		testenv.Program(t, program)
	}
	helm := testenv.Program(t, "helm")
	shared.once.Do(func() { shared.err = startShared(helm) })
	require.NoError(t, shared.err)
	s, err := scenario.Parse([]byte(seeded+keys), 0)
	require.NoError(t, err)
	s.KubeVirt.StartDelay.Duration = 0 // settle waits for no clock
	config := shared.plane.Config()
	config.WarningHandler = rest.NoWarnings{}
	return &cluster{t: t, config: config, client: kubernetes.NewForConfigOrDie(config), scenario: s, helm: helm}
}

func allBut(names []string) []string {
	return slices.DeleteFunc(Names(), func(name string) bool { return slices.Contains(names, name) })
}

// run plays the named stand-ins until the test ends.
func (c *cluster) run(hosts Hosts, names ...string) {
	ended := make(chan error)
	go func() { ended <- Run(c.t.Context(), c.config, c.scenario, hosts, allBut(names)) }()
	c.t.Cleanup(func() { assert.NoError(c.t, <-ended) })
}

// settle plays the named stand-ins until they have nothing more to do, so that a test can assert what they did not do.
func (c *cluster) settle(names ...string) {
	c.t.Helper()
	c.until("the scheduler and the kubelet have dealt with the VMs' pods", func() bool {
		before, _ := c.launchers()
		standIns, err := connect(c.config, c.scenario, nil, allBut(names))
		require.NoError(c.t, err)
		require.NoError(c.t, standIns.Settle(context.Background()))
		after, starting := c.launchers()
		return !starting && slices.Equal(before, after)
	})
}

// launchers returns the versions of the VMs' pods, and whether one has yet to run or to be found unschedulable.
func (c *cluster) launchers() (versions []string, starting bool) {
	for _, pod := range c.list("/api/v1/pods?labelSelector=kubevirt.io=virt-launcher") {
		versions = append(versions, pod.GetResourceVersion())
		starting = starting || pod.at("status", "phase") == "Pending" && pod.condition("PodScheduled").Reason != "Unschedulable"
	}
	return versions, starting
}

// awaitScheduler returns once the scheduler has seen the changes to nodes so far, by having it place a pod by a later one.
func (c *cluster) awaitScheduler() {
	c.t.Helper()
	mark := rand.String(8)
	c.patch(nodes+"node-3", `{"metadata":{"labels":{"example.com/mark":%q}}}`, mark)
	c.apply(`{apiVersion: v1, kind: Pod, metadata: {namespace: longhorn-system, name: %q},
  spec: {nodeSelector: {example.com/mark: %[1]q}, tolerations: [{operator: Exists}], containers: [{name: c, image: i}]}}`, mark)
	c.await(longhornPods+mark, "node-3", "spec", "nodeName")
	c.remove(longhornPods + mark)
}

type object struct{ *unstructured.Unstructured }

// at returns a field as text, or "" if it is absent.
func (o object) at(fields ...string) string {
	value, found, _ := unstructured.NestedFieldNoCopy(o.Object, fields...)
	if text, isText := value.(string); isText || !found {
		return text
	}
	text, _ := json.Marshal(value)
	return string(text)
}

func (o object) condition(conditionType string) standin.Condition {
	var conditions standin.Conditions
	_ = json.Unmarshal([]byte(o.at("status", "conditions")), &conditions) // there may be none
	return conditions.Get(conditionType)
}

func (c *cluster) rest() rest.Interface {
	return c.client.Discovery().RESTClient()
}

// get returns an empty object for one that does not exist.
func (c *cluster) get(path string) object {
	c.t.Helper()
	o := object{&unstructured.Unstructured{}}
	content, err := c.rest().Get().RequestURI(path).DoRaw(context.Background())
	if !apierrors.IsNotFound(err) {
		require.NoError(c.t, err)
		require.NoError(c.t, json.Unmarshal(content, &o.Object))
	}
	return o
}

func (c *cluster) exists(path string) bool {
	return c.get(path).Object != nil
}

func (c *cluster) list(path string) []object {
	c.t.Helper()
	var items []object
	entries, _ := c.get(path).Object["items"].([]any)
	for _, entry := range entries {
		items = append(items, object{&unstructured.Unstructured{Object: entry.(map[string]any)}})
	}
	return items
}

func (c *cluster) patch(path, format string, args ...any) {
	c.t.Helper()
	require.NoError(c.t, c.rest().Patch(types.MergePatchType).RequestURI(path).Body(fmt.Appendf(nil, format, args...)).Do(context.Background()).Error())
}

func (c *cluster) apply(format string, args ...any) {
	c.t.Helper()
	require.NoError(c.t, controlplane.Apply(context.Background(), c.config, fmt.Appendf(nil, format, args...)))
}

func (c *cluster) remove(path string) {
	c.t.Helper()
	options := []byte(`{"gracePeriodSeconds":0,"propagationPolicy":"Background"}`)
	err := c.rest().Delete().RequestURI(path).SetHeader("Content-Type", "application/json").Body(options).Do(context.Background()).Error()
	if !apierrors.IsNotFound(err) {
		require.NoError(c.t, err)
	}
}

func (c *cluster) until(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(interval) {
		require.True(c.t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

func (c *cluster) await(path, want string, fields ...string) {
	c.t.Helper()
	c.until(fmt.Sprintf("%v of %s is %q", fields, path, want), func() bool { return c.get(path).at(fields...) == want })
}

func (c *cluster) cordon(node string, cordoned bool) {
	c.patch(nodes+node, `{"spec":{"unschedulable":%t}}`, cordoned)
	c.awaitScheduler()
}

// power calls a VM's start, stop, pause or unpause subresource and returns the HTTP status.
func (c *cluster) power(vm, action string) int {
	reply := httptest.NewRecorder()
	resource := "virtualmachines/"
	if strings.HasSuffix(action, "pause") {
		resource = "virtualmachineinstances/"
	}
	path := "/apis/subresources.kubevirt.io/v1/namespaces/default/" + resource + vm + "/" + action
	KubeVirtAPI(c.config).ServeHTTP(reply, httptest.NewRequest("PUT", path, nil))
	return reply.Code
}
