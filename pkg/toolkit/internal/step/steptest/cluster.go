// Package steptest runs steps against a real API server, which the tests of one package share.
package steptest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// PlanName names the plan that a new Cluster has.
const PlanName = "hvst"

var shared *controlplane.ControlPlane

// Main runs a package's tests, and stops the API server if one of them started it.
func Main(m *testing.M) {
	code := m.Run()
	if shared != nil {
		if err := shared.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	os.Exit(code)
}

// Cluster is one test's use of the API server. Such tests must not run in parallel.
type Cluster struct {
	*controlplane.ControlPlane
	Client *kube.Client
	// PlanName is the plan that holds the record.
	PlanName string

	t       *testing.T
	mutex   sync.Mutex
	touched map[collection]bool
}

type collection struct {
	resource  schema.GroupVersionResource
	namespace string
}

// New returns a cluster with a plan, its record and a Job to report on. When the test ends, every
// object of the kinds that it has put goes.
func New(t *testing.T) *Cluster {
	t.Helper()
	testenv.Program(t, "etcd")
	testenv.Program(t, "kube-apiserver")
	if shared == nil {
		var err error
		shared, err = controlplane.Start(t.Context(), controlplane.Options{})
		require.NoError(t, err)
		require.NoError(t, controlplane.InstallNeighbourCRDs(t.Context(), shared.Config()))
		crd, err := os.ReadFile(filepath.Join(testenv.Root(t),
			"deploy/charts/harvester-upgrade-manager/templates/management.harvesterhci.io_upgradeplans.yaml"))
		require.NoError(t, err)
		require.NoError(t, controlplane.Apply(t.Context(), shared.Config(), crd))
	}
	client, err := kube.NewClient(shared.Config())
	require.NoError(t, err)
	c := &Cluster{ControlPlane: shared, Client: client, t: t, touched: map[collection]bool{}}
	t.Cleanup(c.empty)
	c.Sweep(kube.ConfigMaps.GVR(), contract.HarvesterNamespace)
	c.Sweep(kube.Events.GVR(), metav1.NamespaceDefault)
	c.Put(`
apiVersion: batch/v1
kind: Job
metadata: {name: %s, namespace: harvester-system}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: apply, image: toolkit}]}}}`, jobName)
	_, err = record.NewStore(client).Create(t.Context(), record.Record{ID: "first"})
	require.NoError(t, err)
	c.HandOver(PlanName)
	return c
}

// HandOver makes a new plan and gives it the record.
func (c *Cluster) HandOver(name string) {
	c.t.Helper()
	c.Put("{apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, metadata: {name: %s}, spec: {version: v1.8.0}}", name)
	plan := Get(c, kube.UpgradePlans, "", name)
	c.UpdateRecord(func(r *record.Record) { r.Plan = record.Holder{Name: name, UID: plan.UID} })
	c.PlanName = name
}

// Put creates the objects of a YAML stream, or merges them into those that exist, status included.
func (c *Cluster) Put(format string, args ...any) {
	c.t.Helper()
	require.NoError(c.t, c.TryPut(format, args...))
}

// TryPut is Put for any goroutine.
func (c *Cluster) TryPut(format string, args ...any) error {
	objects, err := kube.DecodeYAML(fmt.Appendf(nil, format, args...))
	for _, object := range objects {
		if err := c.put(object); err != nil {
			return err
		}
	}
	return err
}

func (c *Cluster) put(object *unstructured.Unstructured) error {
	ctx, name := context.Background(), object.GetName()
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	// The API server has CRDs that other tests need.
	if object.GetKind() != "CustomResourceDefinition" {
		c.Sweep(resource, object.GetNamespace())
	}
	objects := kube.Kind[kube.Untyped]{Group: resource.Group, Version: resource.Version, Resource: resource.Resource}.In(c.Client, object.GetNamespace())
	_, err := objects.MergePatch(ctx, name, object.Object)
	if kube.IsGone(err) {
		_, err = objects.Create(ctx, (*kube.Untyped)(&object.Object))
	}
	if status := object.Object["status"]; err == nil && status != nil {
		_, err = objects.MergePatch(ctx, name, kube.Untyped{"status": status}, "status")
		// A kind with no status subresource took its status above.
		err = kube.IgnoreNotFound(err)
	}
	if err != nil {
		return fmt.Errorf("put %s %s: %w", object.GetKind(), name, err)
	}
	return nil
}

// Sweep has a kind's objects removed at the end of the test, though it put none.
func (c *Cluster) Sweep(resource schema.GroupVersionResource, namespace string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.touched[collection{resource, namespace}] = true
}

func (c *Cluster) empty() {
	now := metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0), PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}
	for touched := range c.touched {
		objects := dynamic.New(c.Client.REST()).Resource(touched.resource).Namespace(touched.namespace)
		require.NoError(c.t, objects.DeleteCollection(context.Background(), now, metav1.ListOptions{}))
	}
}

// Get reads an object that must exist.
func Get[T any](c *Cluster, kind kube.Kind[T], namespace, name string) *T {
	c.t.Helper()
	object, err := kind.In(c.Client, namespace).Get(c.t.Context(), name)
	require.NoError(c.t, err)
	return object
}

// Exists reports whether there is such an object.
func Exists[T any](c *Cluster, kind kube.Kind[T], namespace, name string) bool {
	c.t.Helper()
	object, err := kind.In(c.Client, namespace).Find(c.t.Context(), name)
	require.NoError(c.t, err)
	return object != nil
}

// Delete removes an object.
func Delete[T any](c *Cluster, kind kube.Kind[T], namespace, name string) {
	c.t.Helper()
	require.NoError(c.t, kind.In(c.Client, namespace).Delete(c.t.Context(), name, ""))
}

// Record reads the record.
func (c *Cluster) Record() *record.Record {
	c.t.Helper()
	current, err := record.NewStore(c.Client).Load(c.t.Context())
	require.NoError(c.t, err)
	return current
}

// UpdateRecord changes the record, whoever holds it.
func (c *Cluster) UpdateRecord(change func(*record.Record)) {
	c.t.Helper()
	_, err := record.NewStore(c.Client).Update(c.t.Context(), c.Record().Plan.UID, change)
	require.NoError(c.t, err)
}

// Events returns each event as "type reason source: message".
func (c *Cluster) Events() []string {
	c.t.Helper()
	events, err := kube.Events.In(c.Client, metav1.NamespaceDefault).List(c.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=UpgradePlan"})
	require.NoError(c.t, err)
	var lines []string
	for _, event := range events {
		lines = append(lines, fmt.Sprintf("%s %s %s: %s", event.Type, event.Reason, event.Source.Component, event.Message))
	}
	return lines
}
