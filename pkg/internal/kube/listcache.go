package kube

import (
	"context"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// ListCache keeps a copy of a resource's objects, for a reader that cannot wait for a list of
// thousands. T must embed ObjectMeta.
type ListCache[T any] struct {
	store     cache.Store
	reflector *cache.Reflector
}

// ListCache returns a cache, which is empty until it runs.
func (r Resource[T]) ListCache() *ListCache[T] {
	store := cache.NewStore(cache.MetaNamespaceKeyFunc)
	source := &cache.ListWatch{ListWithContextFunc: r.listForCache, WatchFuncWithContext: r.watchForCache}
	return &ListCache[T]{store: store, reflector: cache.NewNamedReflector(r.kind.Resource, source, nil, store, 0)}
}

// Run follows the API server until ctx ends.
func (c *ListCache[T]) Run(ctx context.Context) { c.reflector.RunWithContext(ctx) }

// List returns the objects, which are shared and must not be changed, and whether the cache has
// been filled. A nil cache has not.
func (c *ListCache[T]) List() (objects []*T, filled bool) {
	if c == nil || c.reflector.LastSyncResourceVersion() == "" {
		return nil, false
	}
	for _, item := range c.store.List() {
		objects = append(objects, any(item.(*cachedObject).Object).(*T))
	}
	return objects, true
}

func (r Resource[T]) listForCache(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	// Only a list of the newest version comes in pages, which keeps the whole reply out of memory.
	options.ResourceVersion = ""
	page, err := r.page(ctx, options)
	if err != nil {
		return nil, err
	}
	list := &metainternal.List{ListMeta: page.ListMeta}
	for _, object := range page.Items {
		list.Items = append(list.Items, wrap(object))
	}
	return list, nil
}

func (r Resource[T]) watchForCache(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	watcher, err := r.Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	return watch.Filter(watcher, func(event watch.Event) (watch.Event, bool) {
		changed, isObject := event.Object.(*unstructured.Unstructured)
		if !isObject || event.Type == watch.Error {
			return event, true
		}
		object := new(T)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(changed.Object, object); err != nil {
			return watch.Event{Type: watch.Error, Object: &metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}}, true
		}
		return watch.Event{Type: event.Type, Object: wrap(object)}, true
	}), nil
}

// cachedObject lets a reflector hold a type that has no deep copy. Nothing changes it, so it needs none.
type cachedObject struct {
	metav1.Object
}

func wrap(object any) *cachedObject {
	Trim(object)
	return &cachedObject{object.(metav1.Object)}
}

func (*cachedObject) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (c *cachedObject) DeepCopyObject() runtime.Object { return c }
