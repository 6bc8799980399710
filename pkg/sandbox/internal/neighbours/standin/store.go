package standin

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// InertLabel marks objects that the stand-ins do not see. They are there for their bulk.
const InertLabel = "sandbox.harvesterhci.io/inert"

// Store reads and writes the objects of one kind as T, a struct that embeds
// ObjectMeta and has the fields that its user cares about. What it returns is
// shared and must not be changed. A read shows every earlier write of the store.
type Store[T any] struct {
	cluster *Cluster
	kind    Kind

	mu      sync.RWMutex
	objects map[string]*T
	// sorted is nil after a change, until it is needed.
	sorted []*T
	// watched is the revision that the watch has reached.
	watched uint64
	// deleted holds what the store has deleted, of which the watch may still bring earlier states.
	deleted     sets.Set[types.UID]
	subscribers []func(*T)

	filled     chan struct{}
	markFilled func()
}

type storeKey struct {
	kind Kind
	as   reflect.Type
}

// Client returns a store without a watch, for Fetch and for writes.
func Client[T any](cluster *Cluster, kind Kind) *Store[T] {
	filled := make(chan struct{})
	return &Store[T]{
		cluster:    cluster,
		kind:       kind,
		objects:    map[string]*T{},
		deleted:    sets.New[types.UID](),
		filled:     filled,
		markFilled: sync.OnceFunc(func() { close(filled) }),
	}
}

// Watch returns the cluster's store of a kind, and has every change to it wake the loop.
func Watch[T any](loop *Loop, kind Kind) *Store[T] {
	return WatchSome(loop, kind, func(*T) bool { return true })
}

// WatchSome is Watch for a loop that only some objects concern. The store still holds them all.
func WatchSome[T any](loop *Loop, kind Kind, concerns func(*T) bool) *Store[T] {
	key := storeKey{kind, reflect.TypeFor[T]()}
	store, exists := loop.cluster.stores[key].(*Store[T])
	if !exists {
		store = Client[T](loop.cluster, kind)
		loop.cluster.stores[key] = store
	}
	store.subscribers = append(store.subscribers, func(object *T) {
		if concerns(object) {
			loop.wake()
		}
	})
	return store
}

// Get returns nil if there is no such object.
func (s *Store[T]) Get(namespace, name string) *T {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.objects[namespace+"/"+name]
}

// List returns all objects, by namespace and name.
func (s *Store[T]) List() []*T {
	return s.Select(func(*T) bool { return true })
}

// Select returns the objects that match, by namespace and name.
func (s *Store[T]) Select(matches func(*T) bool) []*T {
	var objects []*T
	for _, object := range s.inOrder() {
		if matches(object) {
			objects = append(objects, object)
		}
	}
	return objects
}

func (s *Store[T]) inOrder() []*T {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sorted == nil {
		for _, key := range slices.Sorted(maps.Keys(s.objects)) {
			s.sorted = append(s.sorted, s.objects[key])
		}
	}
	return s.sorted
}

func (s *Store[T]) listed() <-chan struct{} {
	return s.filled
}

func (s *Store[T]) watch(ctx context.Context) {
	resource := s.cluster.client.Resource(s.kind.resource())
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = "!" + InertLabel
			options.ResourceVersion = "" // the newest state, not that of the server's cache
			return resource.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = "!" + InertLabel
			return resource.Watch(ctx, options)
		},
	}
	options := cache.ReflectorOptions{Name: s.kind.Name, TypeDescription: s.kind.resource().String()}
	// The reflector tries again by itself, and would report every stop and restart as an error.
	silent := klog.NewContext(ctx, klog.Logger{})
	cache.NewReflectorWithOptions(source, &unstructured.Unstructured{}, feed[T]{s}, options).RunWithContext(silent)
}

// remember takes in the server's reply to a write, unless the watch is already past it.
func (s *Store[T]) remember(object *T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if revisionOf(object) > s.watched {
		s.put(object)
	}
}

// forget takes in a deletion by the store. Only a finalizer keeps the object in view.
func (s *Store[T]) forget(object *T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deleted.Insert(metaOf(object).GetUID())
	if known := s.objects[keyOf(object)]; known != nil {
		s.put(known)
	}
}

func (s *Store[T]) put(object *T) {
	if meta := metaOf(object); s.deleted.Has(meta.GetUID()) && len(meta.GetFinalizers()) == 0 {
		s.drop(object, revisionOf(object))
	} else if known := s.objects[keyOf(object)]; known == nil || revisionOf(known) < revisionOf(object) {
		s.objects[keyOf(object)] = object
		s.changed(object)
	}
}

// drop removes the object, unless the store has one that is newer than the revision.
func (s *Store[T]) drop(object *T, revision uint64) {
	if known := s.objects[keyOf(object)]; known != nil && revisionOf(known) <= revision {
		delete(s.objects, keyOf(object))
		s.changed(known)
	}
}

func (s *Store[T]) changed(object *T) {
	s.sorted = nil
	for _, subscriber := range s.subscribers {
		subscriber(object)
	}
}

// feed is the side of a store that its reflector sees.
type feed[T any] struct{ store *Store[T] }

func (f feed[T]) Add(item any) error    { return f.event(item, f.store.put) }
func (f feed[T]) Update(item any) error { return f.event(item, f.store.put) }
func (f feed[T]) Resync() error         { return nil }

func (f feed[T]) Delete(item any) error {
	return f.event(item, func(object *T) { f.store.drop(object, revisionOf(object)) })
}

func (f feed[T]) event(item any, apply func(*T)) error {
	object, err := convert[T](item.(*unstructured.Unstructured))
	if err != nil {
		return err
	}
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	f.store.watched = revisionOf(object)
	apply(object)
	return nil
}

func (f feed[T]) Replace(items []any, resourceVersion string) error {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	f.store.watched = parseRevision(resourceVersion)
	gone := maps.Clone(f.store.objects)
	for _, item := range items {
		object, err := convert[T](item.(*unstructured.Unstructured))
		if err != nil {
			// One malformed object must not hide the others.
			logrus.Warnf("The stand-ins ignore a %s: %v", f.store.kind.Name, err)
			continue
		}
		delete(gone, keyOf(object))
		f.store.put(object)
	}
	for _, object := range gone {
		f.store.drop(object, f.store.watched)
	}
	f.store.markFilled()
	return nil
}

func convert[T any](content *unstructured.Unstructured) (*T, error) {
	content.SetManagedFields(nil)
	object := new(T)
	return object, runtime.DefaultUnstructuredConverter.FromUnstructured(content.Object, object)
}

func metaOf(object any) metav1.Object {
	return object.(metav1.Object)
}

func keyOf(object any) string {
	return metaOf(object).GetNamespace() + "/" + metaOf(object).GetName()
}

func revisionOf(object any) uint64 {
	return parseRevision(metaOf(object).GetResourceVersion())
}

// parseRevision relies on the sandbox's API server using etcd's revisions, which rise.
func parseRevision(resourceVersion string) uint64 {
	revision, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return revision
}
