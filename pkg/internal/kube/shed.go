package kube

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Shedder is a type whose objects are listed and cached without some of their fields.
type Shedder interface {
	Shed()
}

// Shed drops what nothing reads from an object in a list or a cache.
func Shed(object any) {
	if shedder, ok := object.(Shedder); ok {
		shedder.Shed()
	} else if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
}
