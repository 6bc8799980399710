// Package kube reads and patches objects of any kind, live, through small Go types.
// It needs no scheme and no discovery, and it has no Update: replacing an object through a
// partial type would erase the fields that the type leaves out.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// Client is a connection to the API server.
type Client struct {
	rest rest.Interface
}

// NewClient connects with the given configuration.
func NewClient(config *rest.Config) (*Client, error) {
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(WithRetriedReads(config)))
	if err != nil {
		return nil, fmt.Errorf("connect to the API server: %w", err)
	}
	return &Client{rest: client}, nil
}

// REST is for the requests that Resource does not cover, such as proxies and aggregated APIs.
func (c *Client) REST() rest.Interface { return c.rest }

// Kind ties a kind to the Go type that we read it as.
type Kind[T any] struct {
	Group, Version, Kind, Resource string
}

// GVK is the kind's group, version and name.
func (k Kind[T]) GVK() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: k.Group, Version: k.Version, Kind: k.Kind}
}

// GVR is the kind's group, version and plural.
func (k Kind[T]) GVR() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.Group, Version: k.Version, Resource: k.Resource}
}

// TypeMeta is the header of an object of this kind.
func (k Kind[T]) TypeMeta() metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: k.GVK().GroupVersion().String(), Kind: k.Kind}
}

// Ref names one object of this kind for people.
func (k Kind[T]) Ref(namespace, name string) v1beta1.ObjectReference {
	return v1beta1.ObjectReference{Kind: k.Kind, Namespace: namespace, Name: name}
}

// In returns the objects in a namespace. An empty one means cluster scope, or every namespace.
func (k Kind[T]) In(client *Client, namespace string) Resource[T] {
	return Resource[T]{kind: k, client: client, namespace: namespace}
}

// Resource is the objects of one kind in one namespace.
type Resource[T any] struct {
	kind      Kind[T]
	client    *Client
	namespace string
	// accept, if set, is the form in which replies are asked for.
	accept string
}

// Get reads one object.
func (r Resource[T]) Get(ctx context.Context, name string) (*T, error) {
	return decode[T](r.request("GET").Name(name).Do(ctx))
}

// Find reads one object, and returns nil if it is gone. A kind that is not served is an error.
func (r Resource[T]) Find(ctx context.Context, name string) (*T, error) {
	object, err := r.Get(ctx, name)
	return object, IgnoreNotFound(err)
}

// List reads the objects that match the options' label and field selectors. It reads them in pages,
// because a reply is many times the size of what our types keep. With a limit it reads one page.
func (r Resource[T]) List(ctx context.Context, options metav1.ListOptions) (objects []*T, _ error) {
	const pageSize = 500
	onePage := options.Limit > 0
	options.Limit = cmp.Or(options.Limit, pageSize)
	for {
		page, err := r.page(ctx, options)
		if err != nil {
			return nil, err
		}
		objects = append(objects, page.Items...)
		if onePage || page.Continue == "" {
			return objects, nil
		}
		options.Continue, options.ResourceVersion = page.Continue, ""
	}
}

// ListMetadata is List for a caller that needs only the metadata. The API server sends nothing else.
func (r Resource[T]) ListMetadata(ctx context.Context, options metav1.ListOptions) ([]*Metadata, error) {
	partial := Kind[Metadata](r.kind).In(r.client, r.namespace)
	partial.accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	return partial.List(ctx, options)
}

// Names lists the objects' names.
func (r Resource[T]) Names(ctx context.Context) (sets.Set[string], error) {
	objects, err := r.ListMetadata(ctx, metav1.ListOptions{})
	names := sets.New[string]()
	for _, object := range objects {
		names.Insert(object.Name)
	}
	return names, err
}

type page[T any] struct {
	metav1.ListMeta `json:"metadata"`
	Items           []*T `json:"items"`
}

func (r Resource[T]) page(ctx context.Context, options metav1.ListOptions) (*page[T], error) {
	list, err := decode[page[T]](r.request("GET").SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Do(ctx))
	if err != nil {
		return nil, err
	}
	for _, object := range list.Items {
		Trim(object)
	}
	return list, nil
}

// Watch streams changes as unstructured objects.
func (r Resource[T]) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return dynamic.New(r.client.rest).Resource(r.kind.GVR()).Namespace(r.namespace).Watch(ctx, options)
}

// Create makes an object. A custom resource needs its TypeMeta set.
func (r Resource[T]) Create(ctx context.Context, object *T) (*T, error) {
	return send[T](ctx, r.request("POST"), object)
}

// TryCreate is a dry run of Create: admission judges the object, and nothing is stored.
func (r Resource[T]) TryCreate(ctx context.Context, object *T) error {
	_, err := send[struct{}](ctx, r.request("POST").Param("dryRun", metav1.DryRunAll), object)
	return err
}

// MergePatch applies a JSON merge patch, given as any value that marshals to one.
func (r Resource[T]) MergePatch(ctx context.Context, name string, patch any, subresource ...string) (*T, error) {
	request := r.request("PATCH").Name(name).SubResource(subresource...)
	return send[T](ctx, request.SetHeader("Content-Type", string(types.MergePatchType)), patch)
}

// Delete removes an object and, in the background, what it owns. One that is gone is no error.
// With a UID, only that very object is removed.
func (r Resource[T]) Delete(ctx context.Context, name string, uid types.UID) error {
	background := metav1.DeletePropagationBackground
	options := metav1.DeleteOptions{PropagationPolicy: &background}
	if uid != "" {
		options.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	_, err := send[struct{}](ctx, r.request("DELETE").Name(name), options)
	return IgnoreNotFound(err)
}

func (r Resource[T]) request(verb string) *rest.Request {
	root := path.Join("/apis", r.kind.Group, r.kind.Version)
	if r.kind.Group == "" {
		root = path.Join("/api", r.kind.Version)
	}
	return r.client.rest.Verb(verb).AbsPath(root).
		NamespaceIfScoped(r.namespace, r.namespace != "").Resource(r.kind.Resource).
		SetHeader("Accept", cmp.Or(r.accept, "application/json")).SetHeader("Content-Type", "application/json")
}

func send[T any](ctx context.Context, request *rest.Request, body any) (*T, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return decode[T](request.Body(encoded).Do(ctx))
}

func decode[T any](result rest.Result) (*T, error) {
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, err := result.Raw()
	if err != nil {
		return nil, err
	}
	object := new(T)
	if err := kjson.Unmarshal(body, object); err != nil {
		return nil, fmt.Errorf("decode the API server's reply: %w", err)
	}
	return object, nil
}
