package contract

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

// WaiveVolumesAnnotation lists, on a plan, the Longhorn volumes that need not keep their replicas.
const WaiveVolumesAnnotation = Prefix + "waive-volumes"

// WaivedVolumes reads WaiveVolumesAnnotation.
func WaivedVolumes(plan metav1.Object) sets.Set[string] { return listIn(plan, WaiveVolumesAnnotation) }

// ReleasedVMs reads ReleaseVMsAnnotation.
func ReleasedVMs(plan metav1.Object) sets.Set[string] { return listIn(plan, ReleaseVMsAnnotation) }

// listIn reads the names that the operator listed, separated by commas or spaces.
func listIn(plan metav1.Object, annotation string) sets.Set[string] {
	return sets.New(textutil.Words(strings.ToLower(plan.GetAnnotations()[annotation]))...)
}
