package explain

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
)

// Importing says how far the ISO's import has got.
func (e Explainer) Importing(image *foreign.Image) v1beta1.Blocker {
	status := cmp.Or(image.Status, &foreign.ImageStatus{})
	blocker := v1beta1.Blocker{
		Reason: reasons.ISOImporting, Object: foreign.Images.Ref(image.Namespace, image.Name),
		// Whole tens, so that a download costs ten status writes and not a hundred.
		Message: fmt.Sprintf("the import has passed %d%%", status.Progress/10*10),
		Remedy:  fmt.Sprintf("if it does not advance, see CDI's events: kubectl describe datavolumes.cdi.kubevirt.io %s -n %s", image.Name, image.Namespace),
	}
	if failure := status.Conditions.Get("RetryLimitExceeded").Message; failure != "" {
		blocker.Message = "the import is being tried again after: " + failure
	}
	if image.Spec.SourceType == "upload" {
		blocker.Remedy = "keep the upload running; one that was cut off never goes on, so " + e.importAfresh()
	}
	return blocker
}

// Importer says what is wrong with the importer's pod, if anything. firstFailure may be empty.
func (e Explainer) Importer(pod *corev1.Pod, firstFailure string) []v1beta1.Blocker {
	blocker := v1beta1.Blocker{
		Reason: reasons.ImporterFailing, Object: kube.Pods.Ref(pod.Namespace, pod.Name), Message: jobs.PodTrouble(pod),
		Remedy: "remove the cause; the import then goes on",
	}
	if firstFailure != "" {
		blocker.Message = "the importer first failed with " + firstFailure
		blocker.Remedy = "if the import no longer advances, remove the cause; " + e.importAfresh()
	}
	if strings.HasPrefix(firstFailure, "OOMKilled") {
		blocker.Remedy = raiseImporterMemory(pod) + "; " + e.importAfresh()
	}
	if blocker.Message == "" {
		return nil
	}
	return []v1beta1.Blocker{blocker}
}

// raiseImporterMemory goes through Harvester's chart, which owns the CDI object: after an edit of that,
// Fleet would report the chart as modified, and the next plan would be refused.
func raiseImporterMemory(importer *corev1.Pod) string {
	gigabytes := max(4, 2*importer.Spec.Containers[0].Resources.Limits.Memory().ScaledValue(resource.Giga))
	return fmt.Sprintf(`raise its limits.memory: kubectl patch managedcharts.management.cattle.io harvester -n fleet-local --type merge `+
		`-p '{"spec":{"values":{"cdi":{"spec":{"config":{"podResourceRequirements":{"limits":{"memory":"%dG"}}}}}}}}'`, gigabytes)
}

// importAfresh says how to be rid of a volume with a partial file.
func (e Explainer) importAfresh() string {
	abort := "end the plan: kubectl upgradeplan abort " + e.Plan.Name + "; "
	if e.Record.Version == nil {
		return abort + "then import the ISO as a new image, and start a plan with that"
	}
	return abort + "then start another, which imports into a fresh volume"
}
