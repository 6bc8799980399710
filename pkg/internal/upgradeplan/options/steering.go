package options

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
)

// The annotations that Harvester's built-in Upgrade has no counterpart for.
var (
	Abort            = Switch{Annotation: Annotation{Key: contract.AbortAnnotation}}
	Paused           = Switch{Annotation: Annotation{Key: contract.PausedAnnotation}}
	SkipHealthGate   = Switch{Annotation: Annotation{Key: contract.SkipHealthGateAnnotation}}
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

func checkReleasedVMs(plan metav1.Object) error {
	for vm := range contract.ReleasedVMs(plan) {
		if namespace, name, _ := strings.Cut(vm, "/"); !isObjectName(namespace) || !isObjectName(name) {
			key, value := releaseVMs.find(plan)
			return invalid(key, value, "a list of VMs such as default/db,default/web")
		}
	}
	return nil
}
