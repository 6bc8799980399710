package installer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

const (
	// ownerName is the ClusterRole that owns all that the installer makes. The record cannot: it has a
	// namespace, and it goes before the plan's last status is written. "shim" stays in the stored names.
	ownerName = "harvester-upgrade-shim"
	component = "shim"
	// digestAnnotation tells whether an object is still as this release would make it.
	digestAnnotation = contract.Prefix + "shim-digest"
)

// ownerRole grants the one right that a dedicated manager has over the chart's: to delete this role.
func ownerRole() *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: ownerName},
		Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{kube.ClusterRoles.Group}, Resources: []string{kube.ClusterRoles.Resource},
			ResourceNames: []string{ownerName}, Verbs: []string{"get", "delete"},
		}},
	}
}

func ownerBinding() *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRoleBinding"},
		ObjectMeta: metav1.ObjectMeta{Name: ownerName},
		RoleRef:    rbacv1.RoleRef{APIGroup: kube.ClusterRoles.Group, Kind: kube.ClusterRoles.Kind, Name: ownerName},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: contract.HarvesterNamespace, Name: chartName}},
	}
}

// provide puts a set of objects in place, unless it has just done so.
func (in *Installer) provide(ctx context.Context, plan, set string, objects func() ([]*unstructured.Unstructured, error)) error {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	if time.Since(in.provided[set]) < recheckAfter {
		return nil
	}
	wanted, err := objects()
	if err != nil {
		return err
	}
	roles := kube.ClusterRoles.In(in.client, "")
	role, err := roles.Find(ctx, ownerName)
	if err == nil && role == nil {
		role, err = roles.Create(ctx, ownerRole())
	}
	if err != nil {
		return fmt.Errorf("create ClusterRole %s: %w", ownerName, err)
	}
	owner := metav1.OwnerReference{APIVersion: kube.ClusterRoles.TypeMeta().APIVersion, Kind: kube.ClusterRoles.Kind, Name: role.Name, UID: role.UID}
	for _, object := range wanted {
		if err := in.put(ctx, object, owner, plan); err != nil {
			return fmt.Errorf("provide %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	in.provided[set] = time.Now()
	return nil
}

func (in *Installer) put(ctx context.Context, object *unstructured.Unstructured, owner metav1.OwnerReference, plan string) error {
	content, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(content))
	objects := in.objectsOf(object.GroupVersionKind(), object.GetNamespace())
	live, err := objects.Get(ctx, object.GetName(), metav1.GetOptions{})
	if kube.IgnoreNotFound(err) != nil {
		return err
	}
	if err == nil {
		switch earlier := ownerOf(live); {
		case earlier == nil:
			// It is the add-on's, or an operator's.
			return nil
		case earlier.UID != owner.UID:
			// The garbage collector is after it, and cannot be called off. It spares a new object.
			if err := objects.Delete(ctx, live.GetName(), *metav1.NewPreconditionDeleteOptions(string(live.GetUID()))); kube.IgnoreNotFound(err) != nil {
				return err
			}
		case live.GetAnnotations()[digestAnnotation] == digest:
			return nil
		}
	}
	object.SetOwnerReferences([]metav1.OwnerReference{owner})
	object.SetLabels(labels.Merge(object.GetLabels(), contract.Labels(plan, component)))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{digestAnnotation: digest}))
	_, err = objects.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: ownerName, Force: true})
	return err
}

func ownerOf(object metav1.Object) *metav1.OwnerReference {
	owners := object.GetOwnerReferences()
	if i := slices.IndexFunc(owners, func(o metav1.OwnerReference) bool { return o.Kind == kube.ClusterRoles.Kind && o.Name == ownerName }); i >= 0 {
		return &owners[i]
	}
	return nil
}

// objectsOf guesses the resource, because discovery fails while an aggregated API is being upgraded.
func (in *Installer) objectsOf(kind schema.GroupVersionKind, namespace string) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return in.dynamic.Resource(resource).Namespace(namespace)
}

func (in *Installer) lookup(ctx context.Context) lookupFunc {
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		object, err := in.objectsOf(schema.FromAPIVersionAndKind(apiVersion, kind), namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return map[string]any{}, kube.IgnoreNotFound(err)
		}
		return object.Object, nil
	}
}
