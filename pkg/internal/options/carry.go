package options

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
)

// Carried gives the annotations of a plan that also hold for the plan that follows it. Those
// that end a plan, and those that the manager writes, are not among them.
func Carried(plan metav1.Object) map[string]string {
	keys := []string{contract.PatienceAnnotation, contract.HostJobDeadlineAnnotation, contract.WaiveVolumesAnnotation}
	for _, option := range []Annotation{
		SkipWebhook.Annotation, AllowNodeJoin.Annotation, SkipDiskCheck.Annotation, SkipDetachedReplicas.Annotation,
		SuspendSchedules.Annotation, skipVersionCheck.Annotation, CertificateWindow, PauseMap, toolkitImage,
	} {
		keys = append(keys, option.Key, option.Legacy)
	}
	carried := map[string]string{}
	for _, key := range keys {
		if value, set := plan.GetAnnotations()[key]; set {
			carried[key] = value
		}
	}
	return carried
}
