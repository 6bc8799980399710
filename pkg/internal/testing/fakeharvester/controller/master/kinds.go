package master

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/rancher/wrangler/v3/pkg/generic"
	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/config"
)

// kind tells apart the Go types that Harvester has for kinds which the manager reads too.
type kind interface {
	describe() (gvk schema.GroupVersionKind, resource string)
}

type (
	version  struct{}
	image    struct{}
	hostPlan struct{}
	upgrade  struct{}
)

var harvesterGroup = schema.GroupVersion{Group: "harvesterhci.io", Version: "v1beta1"}

func (version) describe() (schema.GroupVersionKind, string) {
	return harvesterGroup.WithKind("Version"), "versions"
}

func (image) describe() (schema.GroupVersionKind, string) {
	return harvesterGroup.WithKind("VirtualMachineImage"), "virtualmachineimages"
}

func (upgrade) describe() (schema.GroupVersionKind, string) {
	return harvesterGroup.WithKind("Upgrade"), "upgrades"
}

func (hostPlan) describe() (schema.GroupVersionKind, string) {
	return schema.GroupVersionKind{Group: "upgrade.cattle.io", Version: "v1", Kind: "Plan"}, "plans"
}

type object[K kind] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec,omitempty"`
	Status            json.RawMessage `json:"status,omitempty"`
}

func (o *object[K]) DeepCopyObject() runtime.Object {
	return &object[K]{TypeMeta: o.TypeMeta, ObjectMeta: *o.DeepCopy(), Spec: bytes.Clone(o.Spec), Status: bytes.Clone(o.Status)}
}

type list[K kind] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []object[K] `json:"items"`
}

func (l *list[K]) DeepCopyObject() runtime.Object {
	copied := &list[K]{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *l.Items[i].DeepCopyObject().(*object[K]))
	}
	return copied
}

// addKinds panics, as Harvester would at its start, if the manager has put a type of its own there.
func addKinds(scheme *runtime.Scheme) error {
	addKind[version](scheme)
	addKind[image](scheme)
	addKind[hostPlan](scheme)
	addKind[upgrade](scheme)
	return nil
}

func addKind[K kind](scheme *runtime.Scheme) {
	var k K
	gvk, _ := k.describe()
	scheme.AddKnownTypeWithName(gvk, &object[K]{})
	scheme.AddKnownTypeWithName(gvk.GroupVersion().WithKind(gvk.Kind+"List"), &list[K]{})
	metav1.AddToGroupVersion(scheme, gvk.GroupVersion())
}

func controllerOf[K kind](management *config.Management) *generic.Controller[*object[K], *list[K]] {
	var k K
	gvk, resource := k.describe()
	return generic.NewController[*object[K], *list[K]](gvk, resource, true, management.CoreFactory.ControllerFactory())
}

// observe is a handler whose whole point is its typed argument: wrangler panics on any other type.
func observe[T metav1.Object](key string, object T) (T, error) {
	logrus.Debugf("Harvester has seen %T %s", object, key)
	return object, nil
}

func registerOwnControllers(ctx context.Context, management *config.Management, _ config.Options) error {
	controllerOf[version](management).OnChange(ctx, "harvester-version", observe)
	controllerOf[image](management).OnChange(ctx, "harvester-image", observe)
	controllerOf[hostPlan](management).OnChange(ctx, "harvester-plan", observe)
	management.CoreFactory.Core().V1().Secret().OnChange(ctx, "harvester-secret", observe[*corev1.Secret])
	// This puts the built-in controller's finalizer on every Upgrade, mirrors included.
	controllerOf[upgrade](management).OnRemove(ctx, "harvester-upgrade-controller", observe)
	return nil
}
