package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

const crdKind = "CustomResourceDefinition"

var applyOptions = metav1.ApplyOptions{FieldManager: "controlplane", Force: true}

// Apply applies a stream of YAML documents on the server. CRDs go first and are
// served by the time it returns; the other objects follow in order.
func Apply(ctx context.Context, config *rest.Config, documents []byte) error {
	objects, err := decode(documents)
	if err != nil {
		return err
	}
	return applyObjects(ctx, config, objects)
}

func decode(documents []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(documents))
	for number := 1; ; number++ {
		var document runtime.RawExtension
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
		if len(document.Raw) == 0 {
			continue
		}
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(document.Raw); err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
		objects = append(objects, object)
	}
}

type applier struct {
	client dynamic.Interface
	mapper meta.ResettableRESTMapper
}

func applyObjects(ctx context.Context, config *rest.Config, objects []*unstructured.Unstructured) error {
	// Other projects' schemas and deprecated versions draw warnings that nobody here can act on.
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	discoveryClient, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	a := applier{client: client, mapper: restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(discoveryClient))}

	var crds, others []*unstructured.Unstructured
	for _, object := range objects {
		if object.GetKind() == crdKind {
			crds = append(crds, object)
		} else {
			others = append(others, object)
		}
	}
	if err := a.applyCRDs(ctx, crds); err != nil {
		return err
	}
	for _, object := range others {
		if err := a.apply(ctx, object); err != nil {
			return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

func (a applier) applyCRDs(ctx context.Context, crds []*unstructured.Unstructured) error {
	resource := a.client.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for _, crd := range crds {
		group.Go(func() error {
			if _, err := resource.Apply(groupCtx, crd.GetName(), crd, applyOptions); err != nil {
				return fmt.Errorf("apply CRD %s: %w", crd.GetName(), err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, crd := range crds {
		if err := a.waitUntilDiscovered(ctx, crd); err != nil {
			return fmt.Errorf("wait for CRD %s: %w", crd.GetName(), err)
		}
	}
	return nil
}

// waitUntilDiscovered waits for discovery, which lists a CRD only once it is established.
func (a applier) waitUntilDiscovered(ctx context.Context, object *unstructured.Unstructured) error {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd); err != nil {
		return err
	}
	kind := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, startTimeout, true, func(context.Context) (bool, error) {
		for _, version := range crd.Spec.Versions {
			if _, err := a.mapper.RESTMapping(kind, version.Name); version.Served && err != nil {
				a.mapper.Reset()
				return false, nil
			}
		}
		return true, nil
	})
}

func (a applier) apply(ctx context.Context, object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	mapping, err := a.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	namespace := ""
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		namespace = cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
	}
	_, err = a.client.Resource(mapping.Resource).Namespace(namespace).Apply(ctx, object.GetName(), object, applyOptions)
	return err
}
