package kube

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Trimmer is a type whose objects are listed and cached without some of their fields.
type Trimmer interface {
	Trim()
}

// Trim drops what nothing reads from an object in a list or a cache.
func Trim(object any) {
	if trimmer, ok := object.(Trimmer); ok {
		trimmer.Trim()
	} else if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
}
