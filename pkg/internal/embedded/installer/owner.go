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
	// anchorName is the ClusterRole that owns all that the shim makes. The record cannot: it has a
	// namespace, and it goes before the plan's last status is written.
	anchorName = "harvester-upgrade-shim"
	component  = "shim"
	// digestAnnotation tells whether an object is still as this release would make it.
	digestAnnotation = contract.Prefix + "shim-digest"
)

// anchor grants the one right that a dedicated manager has over the chart's: to delete the anchor.
func anchor() *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: anchorName},
		Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{kube.ClusterRoles.Group}, Resources: []string{kube.ClusterRoles.Resource},
			ResourceNames: []string{anchorName}, Verbs: []string{"get", "delete"},
		}},
	}
}

func anchorBinding() *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRoleBinding"},
		ObjectMeta: metav1.ObjectMeta{Name: anchorName},
		RoleRef:    rbacv1.RoleRef{APIGroup: kube.ClusterRoles.Group, Kind: kube.ClusterRoles.Kind, Name: anchorName},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: contract.HarvesterNamespace, Name: chartName}},
	}
}

// provide puts a set of objects in place, unless it has just done so.
func (s *Installer) provide(ctx context.Context, plan, set string, objects func() ([]*unstructured.Unstructured, error)) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if time.Since(s.provided[set]) < trustFor {
		return nil
	}
	wanted, err := objects()
	if err != nil {
		return err
	}
	roles := kube.ClusterRoles.In(s.client, "")
	role, err := roles.Find(ctx, anchorName)
	if err == nil && role == nil {
		role, err = roles.Create(ctx, anchor())
	}
	if err != nil {
		return fmt.Errorf("create ClusterRole %s: %w", anchorName, err)
	}
	owner := metav1.OwnerReference{APIVersion: kube.ClusterRoles.TypeMeta().APIVersion, Kind: kube.ClusterRoles.Kind, Name: role.Name, UID: role.UID}
	for _, object := range wanted {
		if err := s.put(ctx, object, owner, plan); err != nil {
			return fmt.Errorf("provide %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	s.provided[set] = time.Now()
	return nil
}

func (s *Installer) put(ctx context.Context, object *unstructured.Unstructured, owner metav1.OwnerReference, plan string) error {
	content, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(content))
	objects := s.objectsOf(object.GroupVersionKind(), object.GetNamespace())
	live, err := objects.Get(ctx, object.GetName(), metav1.GetOptions{})
	if kube.IgnoreNotFound(err) != nil {
		return err
	}
	if err == nil {
		switch earlier := anchorOf(live); {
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
	_, err = objects.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: anchorName, Force: true})
	return err
}

func anchorOf(object metav1.Object) *metav1.OwnerReference {
	owners := object.GetOwnerReferences()
	if i := slices.IndexFunc(owners, func(o metav1.OwnerReference) bool { return o.Kind == kube.ClusterRoles.Kind && o.Name == anchorName }); i >= 0 {
		return &owners[i]
	}
	return nil
}

// objectsOf guesses the resource, because discovery fails while an aggregated API is being upgraded.
func (s *Installer) objectsOf(kind schema.GroupVersionKind, namespace string) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return s.dynamic.Resource(resource).Namespace(namespace)
}

func (s *Installer) lookup(ctx context.Context) lookupFunc {
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		object, err := s.objectsOf(schema.FromAPIVersionAndKind(apiVersion, kind), namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return map[string]any{}, kube.IgnoreNotFound(err)
		}
		return object.Object, nil
	}
}
