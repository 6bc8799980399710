package judge

import (
	"encoding/json"
	"iter"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	harvesterSystem = "harvester-system"
	recordName      = "harvester-upgrade-record"
	recordKey       = harvesterSystem + "/" + recordName
	localCluster    = "fleet-local/local"
)

// The kinds that the rules read. Each view holds only the fields that a rule needs.
var (
	plans           = kindOf[plan]("management.harvesterhci.io/v1beta1", "", "upgradeplans", "")
	clusterVersions = kindOf[present]("management.harvesterhci.io/v1beta1", "", "versions", "")
	nodes           = kindOf[node]("v1", "", "nodes", "")
	configMaps      = kindOf[configMap]("v1", harvesterSystem, "configmaps", "")
	services        = kindOf[present]("v1", harvesterSystem, "services", "")
	machinePlans    = kindOf[machinePlan]("v1", "fleet-local", "secrets", "type=rke.cattle.io/machine-plan")
	deployments     = kindOf[present]("apps/v1", harvesterSystem, "deployments", "")
	jobs            = kindOf[job]("batch/v1", harvesterSystem, "jobs", "")
	hostPlans       = kindOf[present]("upgrade.cattle.io/v1", "cattle-system", "plans", "")
	clusters        = kindOf[cluster]("provisioning.cattle.io/v1", "fleet-local", "clusters", "")
	controlPlanes   = kindOf[controlPlane]("rke.cattle.io/v1", "fleet-local", "rkecontrolplanes", "")
	managedCharts   = kindOf[managedChart]("management.cattle.io/v3", "fleet-local", "managedcharts", "")
	addons          = kindOf[addon]("harvesterhci.io/v1beta1", "", "addons", "")
	builtInUpgrades = kindOf[builtInUpgrade]("harvesterhci.io/v1beta1", harvesterSystem, "upgrades", "")
	versions        = kindOf[present]("harvesterhci.io/v1beta1", harvesterSystem, "versions", "")
	images          = kindOf[present]("harvesterhci.io/v1beta1", "", "virtualmachineimages", "")
	backupSchedules = kindOf[backupSchedule]("harvesterhci.io/v1beta1", "", "schedulevmbackups", "")
	storageSettings = kindOf[setting]("longhorn.io/v1beta2", "longhorn-system", "settings", "")
	volumes         = kindOf[volume]("longhorn.io/v1beta2", "longhorn-system", "volumes", "")
	engines         = kindOf[engine]("longhorn.io/v1beta2", "longhorn-system", "engines", "")
	replicas        = kindOf[replica]("longhorn.io/v1beta2", "longhorn-system", "replicas", "")
	machines        = kindOf[virtualMachine]("kubevirt.io/v1", "", "virtualmachines", "")
	instances       = kindOf[instance]("kubevirt.io/v1", "", "virtualmachineinstances", "")

	sources = []*source{
		plans.source, clusterVersions.source, nodes.source, configMaps.source, services.source, machinePlans.source,
		deployments.source, jobs.source, hostPlans.source, clusters.source, controlPlanes.source, managedCharts.source,
		addons.source, builtInUpgrades.source, versions.source, images.source, storageSettings.source, volumes.source,
		engines.source, replicas.source, machines.source, instances.source, backupSchedules.source,
	}
)

// source is one collection on the API server.
type source struct {
	resource string
	path     string
	fields   string
	newView  func() any
}

// kind is a source together with the type of its view.
type kind[T any] struct{ *source }

func kindOf[T any](groupVersion, namespace, resource, fields string) kind[T] {
	root := "/apis"
	if !strings.Contains(groupVersion, "/") {
		root = "/api"
	}
	if namespace != "" {
		namespace = "namespaces/" + namespace
	}
	return kind[T]{&source{resource, path.Join(root, groupVersion, namespace, resource), fields, func() any { return new(T) }}}
}

// objectName names an object among all kinds.
type objectName struct{ resource, key string }

func keyOf(namespace, name string) string { return strings.TrimPrefix(namespace+"/"+name, "/") }

// object is one version of an object.
type object struct {
	key      string
	revision revision
	identity
	view any
}

// identity is the metadata that counts for every kind.
type identity struct {
	uid      types.UID
	deleting bool
	// planLabel names the plan that the object was made for.
	planLabel string
	// ownedByUpgrade is set when a plan or the record owns the object.
	ownedByUpgrade bool
}

func (s *source) decode(document []byte) (*object, error) {
	var envelope struct {
		Metadata struct {
			Namespace, Name   string
			UID               types.UID
			ResourceVersion   revision `json:",string"`
			DeletionTimestamp string
			OwnerReferences   []metav1.OwnerReference
			Labels            struct {
				Plan string `json:"management.harvesterhci.io/upgrade-plan"`
			}
		}
	}
	if err := json.Unmarshal(document, &envelope); err != nil {
		return nil, err
	}
	meta := envelope.Metadata
	owned := slices.ContainsFunc(meta.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == "UpgradePlan" || owner.Name == recordName
	})
	o := &object{
		key:      keyOf(meta.Namespace, meta.Name),
		revision: meta.ResourceVersion,
		identity: identity{meta.UID, meta.DeletionTimestamp != "", meta.Labels.Plan, owned},
		view:     s.newView(),
	}
	return o, json.Unmarshal(document, o.view)
}

func (k kind[T]) viewOf(o *object) *T {
	if o == nil {
		return nil
	}
	return o.view.(*T)
}

// get gives an object as it is at the moment being replayed, or nil.
func (k kind[T]) get(w *world, key string) *T { return k.viewOf(w.objects[k.source][key]) }

func (k kind[T]) all(w *world) iter.Seq2[string, *T] {
	return func(yield func(string, *T) bool) {
		for key, o := range w.objects[k.source] {
			if !yield(key, k.viewOf(o)) {
				return
			}
		}
	}
}

// written gives both sides of a creation or update of this kind. A new object was empty before.
func (k kind[T]) written(e *event) (before, after *T, ok bool) {
	if e.source != k.source || e.object == nil {
		return nil, nil, false
	}
	if e.before == nil {
		return new(T), k.viewOf(e.object), true
	}
	return k.viewOf(e.before), k.viewOf(e.object), true
}
