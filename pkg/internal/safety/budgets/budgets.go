// Package budgets finds the workloads' disruption budgets that hold up a drain. Rancher names none
// of them, and says nothing at all for ten minutes.
package budgets

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// Hold is a budget with the pods that it does not let a drain evict.
type Hold struct {
	Budget *policyv1.PodDisruptionBudget
	Pods   []*corev1.Pod
}

// Find returns the holds on one node, or with "" on any. Longhorn's budgets and the VMs' are left out:
// they open once the node is cordoned and its VMs have left.
func Find(ctx context.Context, client *kube.Client, node string) (holds []Hold, _ error) {
	all, err := kube.DisruptionBudgets.In(client, "").List(ctx, metav1.ListOptions{FieldSelector: "metadata.namespace!=" + contract.LonghornNamespace})
	if err != nil {
		return nil, err
	}
	for _, budget := range all {
		// A budget with no selector covers no pod, and one with an empty selector all.
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || budget.Spec.Selector == nil || budget.Status.DisruptionsAllowed > 0 {
			continue
		}
		options := metav1.ListOptions{LabelSelector: selector.String(), FieldSelector: "status.phase=Running"}
		if node != "" {
			options.FieldSelector += ",spec.nodeName=" + node
		}
		pods, err := kube.Pods.In(client, budget.Namespace).List(ctx, options)
		if err != nil {
			return nil, err
		}
		hold := Hold{Budget: budget}
		for _, pod := range pods {
			if drained(pod) && protects(budget, pod) {
				hold.Pods = append(hold.Pods, pod)
			}
		}
		if hold.Pods != nil {
			holds = append(holds, hold)
		}
	}
	return holds, nil
}

// drained reports whether it is for Rancher's drain to evict the pod.
func drained(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return pod.DeletionTimestamp == nil && (owner == nil || owner.Kind != "DaemonSet") &&
		pod.Annotations[corev1.MirrorPodAnnotationKey] == "" && pod.Labels["kubevirt.io"] != "virt-launcher"
}

// protects is the API server's rule for a budget that allows no disruption.
func protects(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			return true
		}
	}
	if policy := budget.Spec.UnhealthyPodEvictionPolicy; policy != nil && *policy == policyv1.AlwaysAllow {
		return false
	}
	return budget.Status.DesiredHealthy == 0 || budget.Status.CurrentHealthy < budget.Status.DesiredHealthy
}

// String says what the budget holds, and why.
func (h Hold) String() string {
	pod, others := h.Pods[0], ""
	if len(h.Pods) > 1 {
		others = fmt.Sprintf(" and %d more", len(h.Pods)-1)
	}
	return fmt.Sprintf("the budget allows no eviction of pod %s on node %s%s (%d healthy, and it needs %d)",
		pod.Name, pod.Spec.NodeName, others, h.Budget.Status.CurrentHealthy, h.Budget.Status.DesiredHealthy)
}
