package vms

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// peers finds the running VMs that a pod anti-affinity term means. A VM's pod has its VMI's labels.
// Other pods are left to the scheduler.
type peers struct {
	nodes map[string]*corev1.Node
	all   []*foreign.VMI
	// byLabel and known keep thousands of terms from each reading thousands of VMIs.
	byLabel map[[2]string][]*foreign.VMI
	known   map[string]rivalry
}

// rivalry has, for each value of a topology label, a VM that runs there and must be avoided.
type rivalry struct {
	topologyKey string
	rivals      map[string]string
}

func newPeers(c Cluster) *peers {
	p := &peers{nodes: map[string]*corev1.Node{}, byLabel: map[[2]string][]*foreign.VMI{}, known: map[string]rivalry{}}
	for _, node := range c.Nodes {
		p.nodes[node.Name] = node
	}
	for _, vmi := range c.VMIs {
		// One that is shutting down is about to make room.
		if vmi.Finished() || vmi.DeletionTimestamp != nil || p.nodes[vmi.Node()] == nil {
			continue
		}
		p.all = append(p.all, vmi)
		for label, value := range vmi.Labels {
			p.byLabel[[2]string{label, value}] = append(p.byLabel[[2]string{label, value}], vmi)
		}
	}
	return p
}

func antiAffinityTerms(vmi *foreign.VMI) []corev1.PodAffinityTerm {
	if vmi.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return vmi.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func (p *peers) rivalries(vmi *foreign.VMI) ([]rivalry, error) {
	var rivalries []rivalry
	for _, term := range antiAffinityTerms(vmi) {
		if term.LabelSelector == nil {
			continue
		}
		selector, err := podSelector(term, vmi)
		if err != nil {
			return nil, err
		}
		namespaces, everywhere := namespacesOf(term, vmi)
		identity := fmt.Sprint(term.TopologyKey, " ", selector, namespaces, everywhere)
		found, known := p.known[identity]
		if !known {
			found = rivalry{topologyKey: term.TopologyKey, rivals: map[string]string{}}
			for _, peer := range p.candidates(selector) {
				domain, placed := p.nodes[peer.Node()].Labels[term.TopologyKey]
				if placed && (everywhere || slices.Contains(namespaces, peer.Namespace)) && selector.Matches(labels.Set(peer.Labels)) {
					found.rivals[domain] = kube.Key(peer)
				}
			}
			p.known[identity] = found
		}
		rivalries = append(rivalries, found)
	}
	return rivalries, nil
}

func podSelector(term corev1.PodAffinityTerm, vmi *foreign.VMI) (labels.Selector, error) {
	selector := term.LabelSelector.DeepCopy()
	narrow := func(keys []string, operator metav1.LabelSelectorOperator) {
		for _, label := range keys {
			if value, labelled := vmi.Labels[label]; labelled {
				selector.MatchExpressions = append(selector.MatchExpressions,
					metav1.LabelSelectorRequirement{Key: label, Operator: operator, Values: []string{value}})
			}
		}
	}
	narrow(term.MatchLabelKeys, metav1.LabelSelectorOpIn)
	narrow(term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	return metav1.LabelSelectorAsSelector(selector)
}

// namespacesOf leaves out namespaces that are picked by label: missing a peer only holds a node,
// while imagining one could stop a VM.
func namespacesOf(term corev1.PodAffinityTerm, vmi *foreign.VMI) (namespaces []string, everywhere bool) {
	if selector := term.NamespaceSelector; selector != nil {
		return term.Namespaces, len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
	}
	if len(term.Namespaces) == 0 {
		return []string{vmi.Namespace}, false
	}
	return term.Namespaces, false
}

// candidates are a superset of the VMIs that match.
func (p *peers) candidates(selector labels.Selector) []*foreign.VMI {
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if operator := requirement.Operator(); operator == selection.In || operator == selection.Equals {
			var candidates []*foreign.VMI
			for _, value := range requirement.ValuesUnsorted() {
				candidates = append(candidates, p.byLabel[[2]string{requirement.Key(), value}]...)
			}
			return candidates
		}
	}
	return p.all
}

// rivalNear names a VM that keeps others off the node, if there is one.
func rivalNear(node *corev1.Node, rivalries []rivalry) string {
	for _, r := range rivalries {
		if domain, placed := node.Labels[r.topologyKey]; placed && r.rivals[domain] != "" {
			return r.rivals[domain]
		}
	}
	return ""
}
