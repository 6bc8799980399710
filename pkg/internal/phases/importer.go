package phases

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

var volumeClaims = kube.Kind[corev1.PersistentVolumeClaim]{Version: "v1", Kind: "PersistentVolumeClaim", Resource: "persistentvolumeclaims"}

// importerTrouble names a failing importer pod. Harvester never copies its failures to the image.
func (p *Pass) importerTrouble(ctx context.Context, image *foreign.Image) []v1beta1.Blocker {
	return p.lookInto("the ISO's importer", func() ([]v1beta1.Blocker, error) {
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
			Reason: "ImporterFailing", Object: kube.Pods.Ref(pod.Namespace, pod.Name), Message: podTrouble(pod),
			Remedy: "remove the cause, then abort the plan and start another, which imports into a fresh volume",
		}
		if first := p.Record.Notes[note]; first != "" {
			blocker.Message = "the importer first failed with " + first
			if strings.HasPrefix(first, "OOMKilled") {
				blocker.Remedy = "raise spec.config.podResourceRequirements.limits.memory of the CDI object, then abort the plan and start another, which imports into a fresh volume"
			}
		}
		if blocker.Message == "" {
			return nil, nil
		}
		return []v1beta1.Blocker{blocker}, nil
	})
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
