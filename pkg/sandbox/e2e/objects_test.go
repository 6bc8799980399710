package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"
)

const (
	// ours begins the upgrade's labels and annotations.
	ours            = "management.harvesterhci.io/"
	harvesterSystem = "harvester-system"
	historyName     = "harvester-upgrade-history"
	recordName      = "harvester-upgrade-record"
)

// kind is a kind of object in one namespace, which is empty for a cluster-scoped kind.
type kind struct{ apiVersion, name, namespace string }

var (
	plans           = kind{"management.harvesterhci.io/v1beta1", "UpgradePlan", ""}
	clusterVersions = kind{"management.harvesterhci.io/v1beta1", "Version", ""}
	versions        = kind{"harvesterhci.io/v1beta1", "Version", harvesterSystem}
	images          = kind{"harvesterhci.io/v1beta1", "VirtualMachineImage", harvesterSystem}
	settings        = kind{"harvesterhci.io/v1beta1", "Setting", ""}
	systemAddons    = kind{"harvesterhci.io/v1beta1", "Addon", "kube-system"}
	nodes           = kind{"v1", "Node", ""}
	configMaps      = kind{"v1", "ConfigMap", harvesterSystem}
	services        = kind{"v1", "Service", harvesterSystem}
	machinePlans    = kind{"v1", "Secret", "fleet-local"}
	deployments     = kind{"apps/v1", "Deployment", harvesterSystem}
	jobs            = kind{"batch/v1", "Job", harvesterSystem}
	hostPlans       = kind{"upgrade.cattle.io/v1", "Plan", "cattle-system"}
	clusters        = kind{"provisioning.cattle.io/v1", "Cluster", "fleet-local"}
	controlPlanes   = kind{"rke.cattle.io/v1", "RKEControlPlane", "fleet-local"}
	managedCharts   = kind{"management.cattle.io/v3", "ManagedChart", "fleet-local"}
	rancherSettings = kind{"management.cattle.io/v3", "Setting", ""}
	storageSettings = kind{"longhorn.io/v1beta2", "Setting", "longhorn-system"}
	instances       = kind{"kubevirt.io/v1", "VirtualMachineInstance", "default"}

	everything = metav1.ListOptions{}
)

func (k kind) in(namespace string) kind { return kind{k.apiVersion, k.name, namespace} }

func (k kind) resource() schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(k.apiVersion, k.name))
	return resource
}

func (c *cluster) resource(k kind) dynamic.ResourceInterface {
	return c.dynamic.Resource(k.resource()).Namespace(k.namespace)
}

// find gives an object, or nil if there is none.
func (c *cluster) find(t *testing.T, k kind, name string) *unstructured.Unstructured {
	t.Helper()
	object, err := c.resource(k).Get(t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(t, err)
	return object
}

// field gives the field at a dotted path: a string as it is, anything else as JSON, and "" if it is absent.
func (c *cluster) field(t *testing.T, k kind, name, path string) string {
	t.Helper()
	object := c.find(t, k, name)
	require.NotNil(t, object, "there is no %s %s", k.name, name)
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...)
	if text, isText := value.(string); isText || value == nil {
		return text
	}
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

func (c *cluster) awaitField(t *testing.T, k kind, name, path, want string) {
	t.Helper()
	c.await(t, fmt.Sprintf("%s of %s %s to be %q", path, k.name, name, want), func() error {
		if value := c.field(t, k, name, path); value != want {
			return fmt.Errorf("it is %q", value)
		}
		return nil
	})
}

// names lists the objects that match a label selector.
func (c *cluster) names(t *testing.T, k kind, selector string) (names []string) {
	t.Helper()
	list, err := c.resource(k).List(t.Context(), metav1.ListOptions{LabelSelector: selector})
	require.NoError(t, err)
	for _, item := range list.Items {
		names = append(names, item.GetName())
	}
	return names
}

// flow turns the inside of a YAML flow mapping, such as `spec: {force: true}`, into JSON.
func flow(t *testing.T, format string, args ...any) []byte {
	t.Helper()
	text := strings.NewReplacer("\n", " ", "\t", "").Replace(fmt.Sprintf(format, args...))
	document, err := yaml.YAMLToJSON([]byte("{" + text + "}"))
	require.NoError(t, err, text)
	return document
}

// tryCreate creates an object whose content is given as for flow.
func (c *cluster) tryCreate(t *testing.T, k kind, name, format string, args ...any) error {
	t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(t, json.Unmarshal(flow(t, format, args...), &object.Object))
	object.SetAPIVersion(k.apiVersion)
	object.SetKind(k.name)
	object.SetName(name)
	_, err := c.resource(k).Create(t.Context(), object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	return err
}

func (c *cluster) create(t *testing.T, k kind, name, format string, args ...any) {
	t.Helper()
	require.NoError(t, c.tryCreate(t, k, name, format, args...))
}

// patch merges content, given as for flow, into an object.
func (c *cluster) patch(t *testing.T, k kind, name, format string, args ...any) {
	t.Helper()
	_, err := c.resource(k).Patch(t.Context(), name, types.MergePatchType, flow(t, format, args...), metav1.PatchOptions{})
	require.NoError(t, err)
}

// remove deletes an object and waits until it is gone. Its controller may have made another of that name by then.
func (c *cluster) remove(t *testing.T, k kind, name string) {
	t.Helper()
	doomed := c.find(t, k, name)
	require.NotNil(t, doomed, "there is no %s %s", k.name, name)
	require.NoError(t, c.resource(k).Delete(t.Context(), name, metav1.DeleteOptions{}))
	c.await(t, "the deletion of "+k.name+" "+name, func() error {
		if object := c.find(t, k, name); object != nil && object.GetUID() == doomed.GetUID() {
			return fmt.Errorf("it still has the finalizers %v", object.GetFinalizers())
		}
		return nil
	})
}
