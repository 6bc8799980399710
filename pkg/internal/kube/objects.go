package kube

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// DecodeYAML reads the objects of a YAML stream, and skips its empty documents.
func DecodeYAML(stream []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(stream))
	for number := 1; ; number++ {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("document %d: %w", number, err)
		case object != nil:
			objects = append(objects, object)
		}
	}
}

// ByAge orders objects from the oldest. Those of the same second go by name.
func ByAge[T metav1.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
}

// Key returns an object's namespace/name.
func Key(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }
