package kube

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Among returns label selectors, each short enough for a URL, that together match the objects whose
// label has one of the values. It leaves out a value that no label can have.
func Among(label string, values sets.Set[string]) (selectors []string) {
	const mostValues = 100
	valid := slices.DeleteFunc(sets.List(values), func(value string) bool { return value == "" || len(validation.IsValidLabelValue(value)) > 0 })
	for some := range slices.Chunk(valid, mostValues) {
		selectors = append(selectors, label+" in ("+strings.Join(some, ",")+")")
	}
	return selectors
}

// ListAmong reads the objects whose label has one of the values.
func (r Resource[T]) ListAmong(ctx context.Context, label string, values sets.Set[string]) (objects []*T, _ error) {
	for _, selector := range Among(label, values) {
		some, err := r.List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return nil, err
		}
		objects = append(objects, some...)
	}
	return objects, nil
}
