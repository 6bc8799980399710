package contract

import (
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// WaiveVolumesAnnotation lists, on a plan, the Longhorn volumes that need not keep their replicas.
const WaiveVolumesAnnotation = Prefix + "waive-volumes"

// WaivedVolumes reads WaiveVolumesAnnotation.
func WaivedVolumes(plan metav1.Object) sets.Set[string] { return listIn(plan, WaiveVolumesAnnotation) }

// ReleasedVMs reads ReleaseVMsAnnotation.
func ReleasedVMs(plan metav1.Object) sets.Set[string] { return listIn(plan, ReleaseVMsAnnotation) }

// listIn reads the names that the operator listed, separated by commas or spaces.
func listIn(plan metav1.Object, annotation string) sets.Set[string] {
	list := strings.ToLower(plan.GetAnnotations()[annotation])
	return sets.New(strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
}
