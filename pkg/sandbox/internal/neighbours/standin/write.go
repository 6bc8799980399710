package standin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"
)

// Strict validation makes a write fail if the real schemas lack one of its fields.
var patchOptions = metav1.PatchOptions{FieldManager: "sandbox-neighbours", FieldValidation: metav1.FieldValidationStrict}

// Fetch reads an object from the API server, not from the cache.
func (s *Store[T]) Fetch(ctx context.Context, namespace, name string) (*T, error) {
	content, err := s.resource(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return convert[T](content)
}

// FetchAll lists a namespace's objects on the API server, not in the cache.
func (s *Store[T]) FetchAll(ctx context.Context, namespace string) ([]*T, error) {
	list, err := s.resource(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	objects := make([]*T, len(list.Items))
	for i := range list.Items {
		if objects[i], err = convert[T](&list.Items[i]); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// Ensure creates the object unless the cache has one of its name, and returns the one that exists.
func (s *Store[T]) Ensure(ctx context.Context, object *T) (*T, error) {
	if existing := s.Get(metaOf(object).GetNamespace(), metaOf(object).GetName()); existing != nil {
		return existing, nil
	}
	return s.Create(ctx, object)
}

// Create creates the object.
func (s *Store[T]) Create(ctx context.Context, object *T) (*T, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	content := &unstructured.Unstructured{Object: fields}
	content.SetAPIVersion(s.kind.APIVersion)
	content.SetKind(s.kind.Name)
	resource := s.resource(content.GetNamespace())
	if s.kind.builtIn() {
		content, err = resource.Create(ctx, content, metav1.CreateOptions{FieldManager: patchOptions.FieldManager})
	} else {
		// The API server holds every POST to a young CRD for two seconds, but not an apply.
		content, err = resource.Apply(ctx, content.GetName(), content, metav1.ApplyOptions{FieldManager: patchOptions.FieldManager, Force: true})
	}
	return s.written("create", object, content, err)
}

// Update patches in whatever change does to a copy of the object, provided that
// nobody else has written since. It sends nothing if nothing differs.
func (s *Store[T]) Update(ctx context.Context, object *T, change func(*T)) (*T, error) {
	return s.patch(ctx, object, change)
}

// UpdateStatus is Update through the status subresource.
func (s *Store[T]) UpdateStatus(ctx context.Context, object *T, change func(*T)) (*T, error) {
	return s.patch(ctx, object, change, "status")
}

// Delete deletes this very object at once, and its dependants in the background.
func (s *Store[T]) Delete(ctx context.Context, object *T) error {
	meta := metaOf(object)
	err := s.resource(meta.GetNamespace()).Delete(ctx, meta.GetName(), metav1.DeleteOptions{
		GracePeriodSeconds: ptr.To[int64](0),
		Preconditions:      metav1.NewUIDPreconditions(string(meta.GetUID())),
		PropagationPolicy:  ptr.To(metav1.DeletePropagationBackground),
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete %s %s: %w", s.kind.Name, keyOf(object), err)
	}
	s.cluster.writes.Add(1)
	s.forget(object)
	return nil
}

func (s *Store[T]) patch(ctx context.Context, object *T, change func(*T), subresources ...string) (*T, error) {
	patch, err := mergePatch(object, change)
	if err != nil || patch == nil {
		return object, err
	}
	meta := metaOf(object)
	content, err := s.resource(meta.GetNamespace()).Patch(ctx, meta.GetName(), types.MergePatchType, patch, patchOptions, subresources...)
	return s.written("update", object, content, err)
}

func mergePatch[T any](object *T, change func(*T)) ([]byte, error) {
	before, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	changed := new(T)
	if err := json.Unmarshal(before, changed); err != nil {
		return nil, err
	}
	change(changed)
	after, err := json.Marshal(changed)
	if err != nil || bytes.Equal(before, after) {
		return nil, err
	}
	// A difference in the resourceVersion puts it in the patch, where it is a precondition.
	version := fmt.Appendf(nil, `"resourceVersion":%q`, metaOf(object).GetResourceVersion())
	return jsonpatch.CreateMergePatch(bytes.Replace(before, version, []byte(`"resourceVersion":""`), 1), after)
}

func (s *Store[T]) written(verb string, object *T, reply *unstructured.Unstructured, err error) (*T, error) {
	if err != nil {
		return nil, fmt.Errorf("%s %s %s: %w", verb, s.kind.Name, keyOf(object), err)
	}
	s.cluster.writes.Add(1)
	stored, err := convert[T](reply)
	if err != nil {
		return nil, err
	}
	s.remember(stored)
	return stored, nil
}

func (s *Store[T]) resource(namespace string) dynamic.ResourceInterface {
	return s.cluster.client.Resource(s.kind.resource()).Namespace(namespace)
}
