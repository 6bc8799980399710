package contract

import (
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// WaiveVolumesAnnotation lists, on a plan, the Longhorn volumes that need not keep their replicas.
const WaiveVolumesAnnotation = Prefix + "waive-volumes"

// WaivedVolumes reads the names that the operator listed, separated by commas or spaces.
func WaivedVolumes(plan metav1.Object) sets.Set[string] {
	list := strings.ToLower(plan.GetAnnotations()[WaiveVolumesAnnotation])
	return sets.New(strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
}
