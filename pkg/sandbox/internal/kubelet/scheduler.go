package kubelet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

type scheduler struct {
	*Kubelet
	// bound remembers the bindings that the cache does not show yet.
	bound map[types.UID]string
}

// placement lists the live pods of each node.
type placement map[*corev1.Node][]*corev1.Pod

func (k *Kubelet) newScheduler() *scheduler {
	return &scheduler{Kubelet: k, bound: map[types.UID]string{}}
}

func (s *scheduler) schedulePending() error {
	pods, podsErr := s.pods.List(labels.Everything())
	nodes, nodesErr := s.nodes.List(labels.Everything())
	err := errors.Join(podsErr, nodesErr)

	byNode := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			delete(s.bound, pod.UID)
		}
		if pod.DeletionTimestamp == nil && !isFinal(pod.Status.Phase) {
			node := cmp.Or(pod.Spec.NodeName, s.bound[pod.UID])
			byNode[node] = append(byNode[node], pod)
		}
	}
	cluster := placement{}
	for _, node := range nodes {
		cluster[node] = byNode[node.Name]
	}
	for _, pod := range byNode[""] {
		// KubeVirt's stand-in schedules its own.
		if pod.Labels["kubevirt.io"] == "virt-launcher" {
			continue
		}
		node, why := cluster.choose(pod)
		if node == nil {
			err = errors.Join(err, s.markUnschedulable(pod, why))
			continue
		}
		bindErr := s.client.CoreV1().Pods(pod.Namespace).Bind(s.ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: node.Name},
		}, metav1.CreateOptions{})
		if bindErr == nil {
			s.bound[pod.UID] = node.Name
			cluster[node] = append(cluster[node], pod)
		}
		err = errors.Join(err, unlessObsolete(bindErr))
	}
	return err
}

func (s *scheduler) markUnschedulable(pod *corev1.Pod, message string) error {
	if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Message == message }) {
		return nil
	}
	patch, err := json.Marshal(applycorev1.Pod(pod.Name, pod.Namespace).WithUID(pod.UID).WithStatus(applycorev1.PodStatus().WithConditions(
		applycorev1.PodCondition().WithType(corev1.PodScheduled).WithStatus(corev1.ConditionFalse).
			WithReason(corev1.PodReasonUnschedulable).WithMessage(message).WithLastTransitionTime(metav1.Now()))))
	if err != nil {
		return err
	}
	return s.patchPodStatus(pod, patch)
}

// choose picks the best node for a pod, or says why there is none in the words of kube-scheduler.
func (p placement) choose(pod *corev1.Pod) (*corev1.Node, string) {
	var fitting []*corev1.Node
	objections := map[string]int{}
	for node := range p {
		if objection := p.objection(pod, node); objection != "" {
			objections[objection]++
		} else {
			fitting = append(fitting, node)
		}
	}
	if len(fitting) == 0 {
		var reasons []string
		for objection, count := range objections {
			reasons = append(reasons, fmt.Sprintf("%d node(s) %s", count, objection))
		}
		slices.Sort(reasons)
		return nil, fmt.Sprintf("0/%d nodes are available: %s.", len(p), strings.Join(reasons, ", "))
	}
	return slices.MinFunc(fitting, func(a, b *corev1.Node) int {
		return cmp.Or(cmp.Compare(p.preference(pod, b), p.preference(pod, a)), cmp.Compare(len(p[a]), len(p[b])), cmp.Compare(a.Name, b.Name))
	}), ""
}

func (p placement) objection(pod *corev1.Pod, node *corev1.Node) string {
	taint, found := corev1helpers.FindMatchingUntoleratedTaint(stateTaints(node), pod.Spec.Tolerations, func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule
	})
	switch {
	case found && taint.Key == corev1.TaintNodeUnschedulable:
		return "were unschedulable"
	case found:
		return fmt.Sprintf("had untolerated taint {%s: %s}", taint.Key, taint.Value)
	case !matchesNode(pod, node):
		return "didn't match Pod's node affinity/selector"
	}
	for _, term := range antiAffinity(pod).RequiredDuringSchedulingIgnoredDuringExecution {
		if p.neighbours(pod, node, term) > 0 {
			return "didn't match pod anti-affinity rules"
		}
	}
	return ""
}

func (p placement) preference(pod *corev1.Pod, node *corev1.Node) (score int64) {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		if terms, err := nodeaffinity.NewPreferredSchedulingTerms(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution); err == nil {
			score = terms.Score(node)
		}
	}
	for _, term := range antiAffinity(pod).PreferredDuringSchedulingIgnoredDuringExecution {
		score -= int64(term.Weight) * p.neighbours(pod, node, term.PodAffinityTerm)
	}
	return score
}

// neighbours counts the pods that a term selects in the node's topology domain.
func (p placement) neighbours(pod *corev1.Pod, node *corev1.Node, term corev1.PodAffinityTerm) (count int64) {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	domain, inDomain := node.Labels[term.TopologyKey]
	if err != nil || !inDomain {
		return 0
	}
	namespaces := term.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{pod.Namespace}
	}
	for other, pods := range p {
		for _, candidate := range pods {
			if other.Labels[term.TopologyKey] == domain && slices.Contains(namespaces, candidate.Namespace) && selector.Matches(labels.Set(candidate.Labels)) {
				count++
			}
		}
	}
	return count
}

func antiAffinity(pod *corev1.Pod) corev1.PodAntiAffinity {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return corev1.PodAntiAffinity{}
	}
	return *pod.Spec.Affinity.PodAntiAffinity
}

func matchesNode(pod *corev1.Pod, node *corev1.Node) bool {
	matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	return matches && err == nil
}

// rejection is the kubelet's own check, which also meets the pods that bypass the scheduler.
func rejection(pod *corev1.Pod, node *corev1.Node) (reason, message string) {
	if !matchesNode(pod, node) {
		return "NodeAffinity", "Pod was rejected: Predicate NodeAffinity failed"
	}
	if _, found := corev1helpers.FindMatchingUntoleratedTaint(node.Spec.Taints, pod.Spec.Tolerations, func(taint *corev1.Taint) bool {
		return taint.Effect == corev1.TaintEffectNoExecute
	}); found {
		return "TaintToleration", "Pod was rejected: Predicate TaintToleration failed: node(s) had taints that the pod didn't tolerate"
	}
	return "", ""
}
