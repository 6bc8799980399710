package handlers

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
)

// rebootHandler keeps a Node's pendingOSImage annotation for as long as a reboot is due. The
// annotation informs people and other tools; no decision of ours rests on it. It also takes the
// draining label off a node that is back, which no Job lives to see.
type rebootHandler struct {
	cluster *caches.Cluster
}

func (h rebootHandler) onJobChange(ctx context.Context, _ string, job *batchv1.Job) error {
	if jobs.StatusOf(job) != jobs.Succeeded || job.Annotations[contract.TargetOSAnnotation] == "" {
		return nil
	}
	os, boot := job.Annotations[contract.TargetOSAnnotation], jobs.BootToLeave(job)
	node := h.cluster.Nodes.Get("", job.Annotations[contract.NodeAnnotation])
	if node == nil || boot == "" || node.Status.NodeInfo.BootID != boot || node.Annotations[contract.PendingOSImageAnnotation] == os {
		return nil
	}
	rec, err := h.cluster.Record()
	if err != nil || !running(h.cluster, rec) || !metav1.IsControlledBy(job, &metav1.ObjectMeta{UID: rec.Plan.UID}) {
		return err
	}
	return h.mark(ctx, node, marks{Annotations: map[string]*string{contract.PendingOSImageAnnotation: &os}})
}

func (h rebootHandler) onNodeChange(ctx context.Context, name string, _ *corev1.Node) error {
	node := h.cluster.Nodes.Get("", name)
	if node == nil {
		return nil
	}
	// A Job arms a reboot only on a node that runs another OS, so the new one proves a new boot.
	pending := node.Annotations[contract.PendingOSImageAnnotation]
	rebooted := pending != "" && node.Status.NodeInfo.OSImage == pending && foreign.IsReady(node)
	var stale marks
	if rebooted {
		stale.Annotations = map[string]*string{contract.PendingOSImageAnnotation: nil}
	}
	if metav1.HasLabel(node.ObjectMeta, contract.DrainingLabel) && (rebooted || !node.Spec.Unschedulable) {
		stale.Labels = map[string]*string{contract.DrainingLabel: nil}
	}
	if stale.Annotations == nil && stale.Labels == nil {
		return nil
	}
	return h.mark(ctx, node, stale)
}

// marks are a merge patch of metadata, in which nil removes a key.
type marks struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
}

// mark names no resourceVersion, because a Node changes all the time around its reboot. A mark that
// comes too late is removed like any other.
func (h rebootHandler) mark(ctx context.Context, node *corev1.Node, change marks) error {
	written, err := kube.Nodes.In(h.cluster.Client, "").MergePatch(ctx, node.Name, map[string]marks{"metadata": change})
	if err == nil {
		h.cluster.Nodes.Remember(written)
	}
	return kube.IgnoreNotFound(err)
}
