package vms

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// Labels that KubeVirt keeps on Nodes.
const (
	schedulableLabel  = "kubevirt.io/schedulable"
	hostModelPrefix   = "host-model-cpu.node.kubevirt.io/"
	hostFeaturePrefix = "host-model-required-features.node.kubevirt.io/"
	modelPrefix       = "cpu-model-migration.node.kubevirt.io/"
	featurePrefix     = "cpu-feature.node.kubevirt.io/"
)

// origin is all that the rules of a VM's next pod follow from. Most VMs share theirs with many.
type origin struct {
	pod, vmi foreign.SharedRules
	// migrated is set if the pod was a migration's target.
	migrated bool
	// hostModel is the node whose CPU the guest has copied, if it has.
	hostModel *host
}

// reach is where the VMs of one origin may run, whatever state the nodes are in.
type reach struct {
	selector labels.Set
	// bars has an entry for each host, and admitted counts those that are empty.
	bars     []bar
	admitted int
	err      error
}

// bar is what keeps a VM off a node. All but a taint lie in the VM itself.
type bar struct{ reason, detail string }

const tainted = "tainted"

// nextRules returns the rules of the pod that a migration would make, and apart from them the node
// labels that KubeVirt adds. KubeVirt renders that pod from the VMI. So the present pod alone shows
// what KubeVirt adds, but it also keeps what the owner has since changed, and the node selector that
// steered one migration.
func (o origin) nextRules() (rules foreign.NodeRules, added labels.Set) {
	rules, added = o.pod.Get(), labels.Set{}
	for label, value := range rules.Selector {
		if addedByKubeVirt(label) {
			added[label] = value
			delete(rules.Selector, label)
		}
	}
	// This one says that virt-handler is up, which is a state of the node.
	delete(added, schedulableLabel)
	if o.vmi != (foreign.SharedRules{}) {
		rules = o.vmi.Get()
	} else if o.migrated {
		rules.Selector = nil
	}
	// After its first migration a pod carries the CPU that the guest began on.
	carried := slices.ContainsFunc(slices.Collect(maps.Keys(added)), func(label string) bool {
		return strings.HasPrefix(label, modelPrefix) || strings.HasPrefix(label, featurePrefix)
	})
	if o.hostModel != nil && !carried {
		for label, value := range o.hostModel.Labels {
			if model, found := strings.CutPrefix(label, hostModelPrefix); found {
				added[modelPrefix+model] = value
			} else if feature, found := strings.CutPrefix(label, hostFeaturePrefix); found {
				added[featurePrefix+feature] = value
			}
		}
	}
	return rules, added
}

func addedByKubeVirt(label string) bool {
	return strings.Contains(label, "kubevirt.io/") || label == "cpumanager" || label == corev1.LabelArchStable
}

func (o origin) reach(hosts []*host) *reach {
	rules, added := o.nextRules()
	r := &reach{selector: rules.Selector, bars: make([]bar, len(hosts))}
	var affinity *nodeaffinity.NodeSelector
	if rules.Affinity != nil && len(rules.Affinity.NodeSelectorTerms) > 0 {
		affinity, r.err = nodeaffinity.NewNodeSelector(rules.Affinity)
	}
	selected, needed := slices.Sorted(maps.Keys(r.selector)), slices.Sorted(maps.Keys(added))
	for i, h := range hosts {
		taint, repelled := corehelpers.FindMatchingUntoleratedTaint(h.Spec.Taints, rules.Tolerations, func(taint *corev1.Taint) bool {
			return taint.Effect != corev1.TaintEffectPreferNoSchedule && !isState(*taint)
		})
		switch missing := firstMissing(h.Node, needed, added); {
		case firstMissing(h.Node, selected, r.selector) != "":
			r.bars[i] = bar{reason: NodeSelector}
		case affinity != nil && !affinity.Match(h.Node):
			r.bars[i] = bar{reason: NodeAffinity}
		case missing != "":
			r.bars[i] = bar{NodeFeature, missing}
		case repelled:
			r.bars[i] = bar{tainted, taint.Key}
		default:
			r.admitted++
		}
	}
	return r
}

func (r *reach) admits(h *host) bool { return r.bars[h.index].reason == "" }

func firstMissing(node *corev1.Node, order []string, wanted labels.Set) string {
	for _, label := range order {
		if value, labelled := node.Labels[label]; !labelled || value != wanted[label] {
			return label
		}
	}
	return ""
}

// isState reports a taint that Kubernetes keeps for as long as a node is in some condition.
func isState(taint corev1.Taint) bool { return strings.HasPrefix(taint.Key, "node.kubernetes.io/") }
