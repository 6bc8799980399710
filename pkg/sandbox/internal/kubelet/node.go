package kubelet

import (
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
)

// reportNode keeps a Node's status true to its host.
func (k *Kubelet) reportNode(h *host.Host) {
	var reported host.State
	for {
		state, changed := h.Watch()
		if state != reported {
			k.retry(func() error {
				return k.patchNode(h.Name(), state, state.Up != reported.Up || state.BootID != reported.BootID)
			})
			reported = state
		}
		select {
		case <-changed:
		case <-k.ctx.Done():
			return
		}
	}
}

func (k *Kubelet) patchNode(name string, state host.State, transition bool) error {
	ready := applycorev1.NodeCondition().WithType(corev1.NodeReady).WithLastHeartbeatTime(metav1.Now())
	if state.Up {
		ready.WithStatus(corev1.ConditionTrue).WithReason("KubeletReady").WithMessage("kubelet is posting ready status")
	} else {
		ready.WithStatus(corev1.ConditionUnknown).WithReason("NodeStatusUnknown").WithMessage("Kubelet stopped posting node status.")
	}
	if transition {
		ready.WithLastTransitionTime(metav1.Now())
	}
	patch, err := json.Marshal(applycorev1.Node(name).WithStatus(applycorev1.NodeStatus().WithConditions(ready).WithNodeInfo(
		applycorev1.NodeSystemInfo().WithBootID(state.BootID).WithOSImage(state.OS).WithKubeletVersion(state.Kubernetes))))
	if err != nil {
		return err
	}
	_, err = k.client.CoreV1().Nodes().Patch(k.ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return unlessObsolete(err)
}

// taintNodes does the node lifecycle controller's job of mirroring a Node's state in its taints.
func (k *Kubelet) taintNodes() error {
	nodes, err := k.nodes.List(labels.Everything())
	for _, node := range nodes {
		wanted := stateTaints(node)
		if slices.EqualFunc(wanted, node.Spec.Taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) }) {
			continue
		}
		node = node.DeepCopy()
		node.Spec.Taints = wanted
		_, updateErr := k.client.CoreV1().Nodes().Update(k.ctx, node, metav1.UpdateOptions{})
		// After a conflict the newer Node is on its way, and wakes this again.
		err = errors.Join(err, unlessObsolete(updateErr))
	}
	return err
}

// stateTaints are a Node's taints once those for a cordon and for a silent kubelet are right.
func stateTaints(node *corev1.Node) []corev1.Taint {
	taints := slices.Clone(node.Spec.Taints)
	set := func(key string, wanted bool) {
		taint := corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}
		matches := func(other corev1.Taint) bool { return other.MatchTaint(&taint) }
		if !wanted {
			taints = slices.DeleteFunc(taints, matches)
		} else if !slices.ContainsFunc(taints, matches) {
			taints = append(taints, taint)
		}
	}
	set(corev1.TaintNodeUnschedulable, node.Spec.Unschedulable)
	set(corev1.TaintNodeUnreachable, !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}))
	return taints
}

// unlessObsolete drops the errors which say that the object has gone or moved on.
func unlessObsolete(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsInvalid(err) {
		return nil
	}
	return err
}
