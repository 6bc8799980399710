package caches

import (
	"context"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// Cache holds the objects of one kind. What it returns is shared and must not be changed.
type Cache[T any] struct {
	Kind     kube.Kind[T]
	informer cache.SharedIndexInformer
	written  cache.MutationCache
}

func newCache[T any](kind kube.Kind[T], informer cache.SharedIndexInformer) Cache[T] {
	const longestLag = 5 * time.Minute
	written := cache.NewIntegerResourceVersionMutationCache(klog.Background(), informer.GetStore(), nil, longestLag, false)
	return Cache[T]{Kind: kind, informer: informer, written: written}
}

// Get returns one object, or nil.
func (c Cache[T]) Get(namespace, name string) *T {
	object, _, _ := c.written.GetByKey(cache.NewObjectName(namespace, name).String())
	typed, _ := object.(*T)
	return typed
}

// Find is Get, but asks the API server before it believes that there is no such object.
func (c Cache[T]) Find(ctx context.Context, client *kube.Client, namespace, name string) (*T, error) {
	if object := c.Get(namespace, name); object != nil {
		return object, nil
	}
	return c.Kind.In(client, namespace).Find(ctx, name)
}

// List returns every object, in no order.
func (c Cache[T]) List() []*T { return typed[T](c.informer.GetStore().List()) }

// Remember makes Get return a version that was written or read live, until the watch catches up.
func (c Cache[T]) Remember(object *T) { c.written.Mutation(object) }

// Notify calls changed after every change.
func (c Cache[T]) Notify(changed func()) error {
	_, err := c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { changed() },
		UpdateFunc: func(_, _ any) { changed() },
		DeleteFunc: func(any) { changed() },
	})
	return err
}

func (c Cache[T]) index(name string, key func(*T) string) error {
	return c.informer.AddIndexers(cache.Indexers{name: func(object any) ([]string, error) {
		return []string{key(object.(*T))}, nil
	}})
}

func (c Cache[T]) matching(index, key string) []*T {
	if key == "" {
		return nil
	}
	objects, _ := c.informer.GetIndexer().ByIndex(index, key)
	return typed[T](objects)
}

// lookup returns an object with that key in an index, or nil.
func (c Cache[T]) lookup(index, key string) *T {
	if objects := c.matching(index, key); len(objects) > 0 {
		return objects[0]
	}
	return nil
}

func typed[T any](objects []any) []*T {
	result := make([]*T, len(objects))
	for i, object := range objects {
		result[i] = object.(*T)
	}
	return result
}

// trim drops the bulky parts that the manager never reads.
func trim(object any) any {
	switch o := object.(type) {
	case *corev1.Node:
		o.Status.Images, o.Status.VolumesInUse, o.Status.VolumesAttached = nil, nil, nil
	case *batchv1.Job:
		o.Spec.Template, o.Spec.PodFailurePolicy = corev1.PodTemplateSpec{}, nil
	case *corev1.Pod:
		o.Spec = corev1.PodSpec{NodeName: o.Spec.NodeName}
		// Each node leaves seven of these, which explain no wait.
		if o.Status.Phase == corev1.PodSucceeded {
			o.Labels = map[string]string{batchv1.ControllerUidLabel: o.Labels[batchv1.ControllerUidLabel]}
			o.Annotations, o.OwnerReferences, o.Status = nil, nil, corev1.PodStatus{Phase: corev1.PodSucceeded}
		}
	}
	kube.Trim(object)
	return object
}
