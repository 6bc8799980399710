package caches

import (
	"context"
	"time"

	lassocache "github.com/rancher/lasso/pkg/cache"
	lassoclient "github.com/rancher/lasso/pkg/client"
	"github.com/rancher/lasso/pkg/controller"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// scope narrows a cache.
type scope struct {
	clusterScoped             bool
	namespace, labels, fields string
}

// builder collects the kinds, because lasso wants them all described before any cache exists.
type builder struct {
	scheme  *runtime.Scheme
	mapper  *meta.DefaultRESTMapper
	options lassocache.SharedCacheFactoryOptions
	attach  []func(lassocache.SharedCacheFactory) error
	// filled tells of each cache whether it has had its first list.
	filled []func() bool
}

func newBuilder() *builder {
	return &builder{
		scheme: runtime.NewScheme(),
		// A fixed mapper spares discovery, which fails while an aggregated API is being upgraded.
		mapper: meta.NewDefaultRESTMapper(nil),
		options: lassocache.SharedCacheFactoryOptions{
			KindNamespace: map[schema.GroupVersionKind]string{},
			KindTweakList: map[schema.GroupVersionKind]lassocache.TweakListOptionsFunc{},
		},
	}
}

func declare[T any](b *builder, target *Cache[T], kind kube.Kind[T], list runtime.Object, s scope) {
	gvk := kind.GVK()
	if !b.scheme.IsVersionRegistered(gvk.GroupVersion()) {
		metav1.AddToGroupVersion(b.scheme, gvk.GroupVersion())
	}
	b.scheme.AddKnownTypeWithName(gvk, any(new(T)).(runtime.Object))
	b.scheme.AddKnownTypeWithName(gvk.GroupVersion().WithKind(gvk.Kind+"List"), list)
	restScope := meta.RESTScopeNamespace
	if s.clusterScoped {
		restScope = meta.RESTScopeRoot
	}
	b.mapper.AddSpecific(gvk, kind.GVR(), kind.GVR(), restScope)
	b.options.KindNamespace[gvk] = s.namespace
	b.options.KindTweakList[gvk] = func(options *metav1.ListOptions) {
		options.LabelSelector, options.FieldSelector = s.labels, s.fields
	}
	b.attach = append(b.attach, func(caches lassocache.SharedCacheFactory) error {
		informer, err := caches.ForResourceKind(kind.GVR(), gvk.Kind, !s.clusterScoped)
		if err != nil {
			return err
		}
		*target = newCache(kind, informer)
		b.filled = append(b.filled, informer.HasSynced)
		return informer.SetTransform(func(object any) (any, error) { return trim(object), nil })
	})
}

func (b *builder) build(config *rest.Config) (controller.SharedControllerFactory, error) {
	if err := metav1.AddMetaToScheme(b.scheme); err != nil {
		return nil, err
	}
	clients, err := lassoclient.NewSharedClientFactory(kube.WithRetriedReads(config), &lassoclient.SharedClientFactoryOptions{Scheme: b.scheme, Mapper: b.mapper})
	if err != nil {
		return nil, err
	}
	caches := lassocache.NewSharedCachedFactory(neverPausing{clients}, &b.options)
	for _, attach := range b.attach {
		if err := attach(caches); err != nil {
			return nil, err
		}
	}
	return controller.NewSharedControllerFactory(caches, &controller.SharedControllerFactoryOptions{
		// Lasso's own limiter ends at two minutes, far longer than an API server takes to restart.
		DefaultRateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[any](5*time.Millisecond, 3*time.Second),
	}), nil
}

// neverPausing turns off lasso's health check, which stops every cache for 15 s after one failed
// request and cannot be cancelled. Each cache has a back-off of its own.
type neverPausing struct {
	lassoclient.SharedClientFactory
}

func (neverPausing) IsHealthy(context.Context) bool { return true }
