package options

import (
	"strings"
	"time"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
)

// The annotations that Harvester's built-in Upgrade has no counterpart for.
var (
	Abort            = Switch{Annotation: Annotation{Key: contract.AbortAnnotation}}
	SuspendSchedules = Switch{Annotation: Annotation{Key: contract.SuspendSchedulesAnnotation}}

	patience        = Annotation{Key: contract.PatienceAnnotation}
	hostJobDeadline = Annotation{Key: contract.HostJobDeadlineAnnotation}
	releaseVMs      = Annotation{Key: contract.ReleaseVMsAnnotation}
)

func (a Annotation) checkDuration(plan metav1.Object) error {
	key, value := a.find(plan)
	if duration, err := time.ParseDuration(value); value != "" && (err != nil || duration <= 0) {
		return invalid(key, value, "a duration such as 45m")
	}
	return nil
}

// ReleasedVMs gives the VMs, as namespace/name, that the plan need not start again. An entry of
// another form is left out, with an error.
func ReleasedVMs(plan metav1.Object) (released sets.Set[string], err error) {
	key, value := releaseVMs.find(plan)
	released = sets.New[string]()
	for _, vm := range strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if namespace, name, _ := strings.Cut(vm, "/"); isObjectName(namespace) && isObjectName(name) {
			released.Insert(vm)
		} else {
			err = invalid(key, value, "a list of VMs such as default/db,default/web")
		}
	}
	return released, err
}
