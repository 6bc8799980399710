package upgrade

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/explain"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// watchImporter names a failing importer pod, whose failures Harvester never copies to the image.
// It stores the first failure, because the partial file that it leaves makes later ones say something else.
func watchImporter(ctx context.Context, p *Pass, image *foreign.Image) ([]v1beta1.Blocker, error) {
	const key = "the ISO's importer"
	pod := timers.Poll(p.Timers, key, timers.Slow, func() (*corev1.Pod, error) { return importerOf(ctx, p, image) })
	if pod == nil {
		return nil, nil
	}
	note := "importer-failure/" + string(image.UID)
	if failure := lastFailure(pod); failure != "" && p.Record.Notes[note] == "" {
		if err := p.writeRecord(ctx, func(r *record.Record) { r.Note(note, failure) }); err != nil {
			return nil, err
		}
	}
	return explain.Since(p.Timers.Began(key), p.explain().Importer(pod, p.Record.Notes[note])), nil
}

// importerOf finds the pod, which is named after the volume claim, or after the claim that fills it.
func importerOf(ctx context.Context, p *Pass, image *foreign.Image) (*corev1.Pod, error) {
	pods := kube.Pods.In(p.Cluster.Client, image.Namespace)
	if pod, err := pods.Find(ctx, "importer-"+image.Name); pod != nil || err != nil {
		return pod, err
	}
	claim, err := kube.VolumeClaims.In(p.Cluster.Client, image.Namespace).Find(ctx, image.Name)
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
