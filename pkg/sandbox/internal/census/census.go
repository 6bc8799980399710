// Package census describes the state of a cluster and its hosts, without what differs between two
// clusters that have had the same upgrade: UIDs, times, addresses and the places of pods and VMs.
package census

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
)

// State holds a value for each "resource namespace/name field" and each "host node path".
type State map[string]string

// kind names the fields that count. Of every object, so do its existence, its finalizers and the
// keys of its annotations. A field's path may lead through lists.
type kind struct {
	group, version, resource string
	selector                 string
	fields                   []string
}

// Jobs come before VMs and those before their instances, so that no start falls between two lists.
var kinds = []kind{
	{"management.harvesterhci.io", "v1beta1", "upgradeplans", "", []string{
		"spec", "status.phaseTransitionTimestamps.phase", "status.conditions.type", "status.conditions.status", "status.conditions.reason",
		"status.nodeUpgradeStatuses", "status.blockers", "status.previousVersion", "status.provisionGeneration", "status.releaseMetadata",
	}},
	{"", "v1", "nodes", "", []string{"spec.unschedulable", "spec.taints.key", "status.nodeInfo.osImage", "status.nodeInfo.kubeletVersion"}},
	// The history stays after an upgrade. Its binaryData is full of times, so only its presence counts.
	{"", "v1", "configmaps", "metadata.namespace=harvester-system", []string{"data"}},
	{"", "v1", "secrets", "type!=helm.sh/release.v1", nil},
	{"", "v1", "services", "", nil},
	{"", "v1", "persistentvolumeclaims", "", nil},
	{"apps", "v1", "deployments", "", []string{"spec.replicas", "spec.template.spec.containers.image"}},
	{"batch", "v1", "jobs", "", []string{"status.succeeded"}},
	{"upgrade.cattle.io", "v1", "plans", "", nil},
	{"provisioning.cattle.io", "v1", "clusters", "", []string{"spec"}},
	{"management.cattle.io", "v3", "managedcharts", "", []string{"spec"}},
	{"management.cattle.io", "v3", "settings", "", []string{"value"}},
	{"harvesterhci.io", "v1beta1", "settings", "", []string{"value"}},
	{"harvesterhci.io", "v1beta1", "addons", "", []string{"spec"}},
	{"harvesterhci.io", "v1beta1", "virtualmachineimages", "", nil},
	{"harvesterhci.io", "v1beta1", "schedulevmbackups", "", []string{"spec.suspend"}},
	{"cdi.kubevirt.io", "v1beta1", "datavolumes", "", nil},
	{"longhorn.io", "v1beta2", "settings", "", []string{"value"}},
	{"kubevirt.io", "v1", "virtualmachines", "", []string{"spec.runStrategy"}},
	{"kubevirt.io", "v1", "virtualmachineinstances", "", []string{"status.phase"}},
}

// notLogs leaves out the pods' kept logs, which differ as the pods do.
const notLogs = "management.harvesterhci.io/upgrade-component!=log"

// Take describes the cluster. While something is still under way it names that instead.
// bundled are the images that the releases bring.
func Take(ctx context.Context, client dynamic.Interface, hosts map[string]*host.Host, bundled []string) (state State, pending string, err error) {
	state = State{}
	objects, present, owners := map[string]*unstructured.Unstructured{}, map[types.UID]bool{}, map[types.UID]bool{}
	for _, k := range kinds {
		resource := schema.GroupVersionResource{Group: k.group, Version: k.version, Resource: k.resource}
		list, err := client.Resource(resource).List(ctx, metav1.ListOptions{FieldSelector: k.selector, LabelSelector: notLogs})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, "", err
		}
		for _, object := range list.Items {
			name := resource.GroupResource().String() + " " + strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
			objects[name], present[object.GetUID()] = &object, true
			for _, owner := range object.GetOwnerReferences() {
				owners[owner.UID] = true
			}
			state[name+" annotations"] = strings.Join(slices.Sorted(maps.Keys(object.GetAnnotations())), " ")
			for _, field := range append([]string{"metadata.finalizers"}, k.fields...) {
				if value := pick(object.Object, strings.Split(field, ".")); value != nil {
					encoded, _ := json.Marshal(value) // It was JSON a moment ago.
					state[name+" "+field] = string(encoded)
				}
			}
		}
	}
	for name, object := range objects {
		if unsettled(object, present, owners) {
			return nil, name, nil
		}
	}
	for _, h := range hosts {
		state.addImages(h.Name(), h.Images(), bundled)
		if err := state.addHost(h); err != nil {
			return nil, "", err
		}
	}
	return state, "", nil
}

func pick(value any, path []string) any {
	if len(path) == 0 {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		return pick(value[path[0]], path[1:])
	case []any:
		picked := make([]any, len(value))
		for i, item := range value {
			picked[i] = pick(item, path)
		}
		return picked
	}
	return nil
}

// unsettled reports whether a controller has yet to finish with an object.
func unsettled(object *unstructured.Unstructured, present, owners map[types.UID]bool) bool {
	garbage := slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return slices.Contains([]string{"Plan", "VirtualMachineImage", "DataVolume", "ConfigMap"}, owner.Kind) && !present[owner.UID]
	})
	field := func(path string) any { return pick(object.Object, strings.Split(path, ".")) }
	switch {
	case garbage || object.GetDeletionTimestamp() != nil:
		return true
	case object.GetKind() == "UpgradePlan":
		return len(object.GetFinalizers()) > 0
	case object.GetKind() == "Deployment":
		return field("status.observedGeneration") != object.GetGeneration()
	case object.GetKind() == "Job":
		conditions, _ := field("status.conditions.type").([]any)
		return !slices.ContainsFunc(conditions, func(c any) bool { return c == "Complete" || c == "Failed" || c == "Suspended" })
	case object.GetKind() == "VirtualMachine":
		return field("status.stateChangeRequests") != nil || field("spec.runStrategy") == "Always" && !owners[object.GetUID()]
	case object.GetKind() == "VirtualMachineInstance":
		return field("status.phase") != "Running"
	}
	return false
}

// addImages notes a bundled image for its host, and any other for the cluster: a host pulls
// that only when the scheduler happens to send it a pod.
func (s State) addImages(node string, images, bundled []string) {
	for _, image := range images {
		if slices.Contains(bundled, image) {
			s["host "+node+" image "+image] = "present"
		} else {
			s["pulled image "+image] = "present"
		}
	}
}

// configuration holds the folders in which the content of files counts too.
var configuration = []string{"/etc/", "/oem/"}

// timestamp is in the name of elemental's log.
var timestamp = regexp.MustCompile(`\d{14}`)

func (s State) addHost(h *host.Host) error {
	prefix := "host " + h.Name() + " "
	s[prefix+"os"] = h.OS()
	return filepath.WalkDir(h.Root(), func(local string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path := timestamp.ReplaceAllString(strings.TrimPrefix(local, h.Root()), "TIME")
		s[prefix+path] = "present"
		if !entry.Type().IsRegular() || !slices.ContainsFunc(configuration, func(dir string) bool { return strings.HasPrefix(path, dir) }) {
			return nil
		}
		content, err := os.ReadFile(local)
		s[prefix+path] = fmt.Sprintf("%.8x", sha256.Sum256(content))
		return err
	})
}
