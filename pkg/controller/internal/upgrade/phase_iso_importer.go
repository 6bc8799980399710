package upgrade

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

var volumeClaims = kube.Kind[corev1.PersistentVolumeClaim]{Version: "v1", Kind: "PersistentVolumeClaim", Resource: "persistentvolumeclaims"}

// importerTrouble names a failing importer pod. Harvester never copies its failures to the image.
func (p *Pass) importerTrouble(ctx context.Context, image *foreign.Image) []v1beta1.Blocker {
	return p.diagnose("the ISO's importer", func() ([]v1beta1.Blocker, error) {
		pod, err := p.importerOf(ctx, image)
		if pod == nil {
			return nil, err
		}
		// The partial file that the first failure leaves makes the later ones say something else.
		note := "importer-failure/" + string(image.UID)
		if failure := lastFailure(pod); failure != "" && p.Record.Notes[note] == "" {
			if err := p.writeRecord(ctx, func(r *record.Record) { r.Note(note, failure) }); err != nil {
				return nil, err
			}
		}
		blocker := v1beta1.Blocker{
			Reason: reasons.ImporterFailing, Object: kube.Pods.Ref(pod.Namespace, pod.Name), Message: jobs.PodTrouble(pod),
			Remedy: "remove the cause; the import then goes on",
		}
		if first := p.Record.Notes[note]; first != "" {
			blocker.Message = "the importer first failed with " + first
			blocker.Remedy = "if the import no longer advances, remove the cause; " + p.importAfresh()
			if strings.HasPrefix(first, "OOMKilled") {
				blocker.Remedy = raiseImporterMemory(pod) + "; " + p.importAfresh()
			}
		}
		if blocker.Message == "" {
			return nil, nil
		}
		return []v1beta1.Blocker{blocker}, nil
	})
}

// raiseImporterMemory goes through Harvester's chart, which owns the CDI object: after an edit of that,
// Fleet would report the chart as modified, and the next plan would be refused.
func raiseImporterMemory(importer *corev1.Pod) string {
	gigabytes := max(4, 2*importer.Spec.Containers[0].Resources.Limits.Memory().ScaledValue(resource.Giga))
	return fmt.Sprintf(`raise its limits.memory: kubectl patch managedcharts.management.cattle.io harvester -n fleet-local --type merge `+
		`-p '{"spec":{"values":{"cdi":{"spec":{"config":{"podResourceRequirements":{"limits":{"memory":"%dG"}}}}}}}}'`, gigabytes)
}

// importAfresh says how to be rid of a volume with a partial file.
func (p *Pass) importAfresh() string {
	abort := fmt.Sprintf("abort the plan: kubectl annotate upgradeplans %s %s=true --overwrite; ", p.Plan.Name, options.Abort.Key)
	if p.Record.Version == nil {
		return abort + "then import the ISO as a new image, and start a plan with that"
	}
	return abort + "then start another, which imports into a fresh volume"
}

// importerOf finds the pod, which is named after the volume claim, or after the claim that fills it.
func (p *Pass) importerOf(ctx context.Context, image *foreign.Image) (*corev1.Pod, error) {
	pods := kube.Pods.In(p.Cluster.Client, image.Namespace)
	if pod, err := pods.Find(ctx, "importer-"+image.Name); pod != nil || err != nil {
		return pod, err
	}
	claim, err := volumeClaims.In(p.Cluster.Client, image.Namespace).Find(ctx, image.Name)
	if claim == nil {
		return nil, err
	}
	return pods.Find(ctx, "importer-prime-"+string(claim.UID))
}

func lastFailure(pod *corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		for _, ended := range []*corev1.ContainerStateTerminated{container.LastTerminationState.Terminated, container.State.Terminated} {
			if ended != nil && ended.ExitCode != 0 {
				return strings.TrimSuffix(fmt.Sprintf("%s (exit code %d): %s", ended.Reason, ended.ExitCode, strings.TrimSpace(ended.Message)), ": ")
			}
		}
	}
	return ""
}
