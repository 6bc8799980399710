package explain

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/budgets"
)

// drainBlockers says what Rancher waits for between a node's two hooks.
func (e Explainer) drainBlockers(ctx context.Context, n *decide.Node) []v1beta1.Blocker {
	blockers := e.rancherPauses(ctx)
	if n.Evicting() {
		blockers = append(blockers, e.blockedEvictions(ctx, n)...)
	}
	if failing := e.drainError(n); failing != nil {
		return append(blockers, failing...)
	}
	if own := e.machineWaits(ctx, n); len(own) > 0 {
		return append(blockers, own...)
	}
	return append(blockers, e.waitingForRancher(n.Name, cmp.Or(rancher.WaitOf(e.Cluster.ControlPlane()).Message, "draining the node and upgrading RKE2")))
}

// drainError passes on what keeps Rancher from cordoning, draining or uncordoning the node.
func (e Explainer) drainError(n *decide.Node) []v1beta1.Blocker {
	if n.Secret == nil || n.Secret.Annotations[foreign.DrainErrorAnnotation] == "" {
		return nil
	}
	return []v1beta1.Blocker{{
		Reason:  reasons.DrainBlocked,
		Object:  kube.Nodes.Ref("", n.Name),
		Node:    n.Name,
		Message: "Rancher's drain keeps failing: " + e.WithNodeNames(n.Secret.Annotations[foreign.DrainErrorAnnotation]),
		Remedy:  "move or delete the pods that it names; Rancher tries again by itself",
	}}
}

// blockedEvictions names the workloads' budgets that keep pods on a node that Rancher is draining.
func (e Explainer) blockedEvictions(ctx context.Context, n *decide.Node) []v1beta1.Blocker {
	return e.diagnose("the disruption budgets on "+n.Name, func() (blockers []v1beta1.Blocker, _ error) {
		holds, err := budgets.Find(ctx, e.Cluster.Client, n.Name)
		for _, hold := range holds {
			remedy := "get one more of the workload's pods ready on another node; or, if it may go without, pass the budget by: kubectl delete pod -n " + hold.Budget.Namespace
			for _, pod := range hold.Pods {
				remedy += " " + pod.Name
			}
			blockers = append(blockers, v1beta1.Blocker{
				Reason: reasons.DrainBlocked, Object: kube.DisruptionBudgets.Ref(hold.Budget.Namespace, hold.Budget.Name), Node: n.Name,
				Message: hold.String(), Remedy: remedy,
			})
		}
		return blockers, err
	})
}

// Skipped names the nodes that Rancher has finished with, and never asked us for.
func (e Explainer) Skipped(nodes []*decide.Node) (blockers []v1beta1.Blocker) {
	for _, n := range nodes {
		if n.Progress.State == "" {
			blockers = append(blockers, e.skippedHooks(n))
		}
	}
	return blockers
}

// Idle says why Rancher, which has not finished, asks for no node.
func (e Explainer) Idle(ctx context.Context, nodes []*decide.Node) (blockers []v1beta1.Blocker) {
	if blockers = e.machineWaits(ctx, nodes...); len(blockers) == 0 {
		blockers = append(blockers, e.waitingForRancher("", rancher.WaitOf(e.Cluster.ControlPlane()).Message))
	}
	for _, n := range nodes {
		if rancher.Draining(n.Secret) {
			blockers = append(blockers, e.drainError(n)...)
		}
		if !n.Ready {
			blockers = append(blockers, e.nodeDown(n, reasons.NodeNotReady, "the node is not Ready, which can hold Rancher up"))
		}
	}
	return slices.Concat(blockers, e.rancherPauses(ctx), e.unansweredDrains())
}

// machineWaits gives Rancher's wait for each of the nodes that has yet to run its plan. Only its
// Machine tells such a node from one that awaits its turn.
func (e Explainer) machineWaits(ctx context.Context, nodes ...*decide.Node) []v1beta1.Blocker {
	wait := rancher.WaitOf(e.Cluster.ControlPlane())
	if !wait.OnPlans() {
		return nil
	}
	explain := func(waits map[string]string) (blockers []v1beta1.Blocker) {
		for _, n := range nodes {
			switch own := waits[n.Object.Annotations[foreign.MachineAnnotation]]; {
			// Rancher does not keep the Machines of later tiers up to date.
			case own == "" || n.Tier > wait.Tier:
			case rancher.OnOldKubelet(own) && !n.OnTargetKubelet && n.Progress.State == "" && !rancher.Draining(n.Secret):
				// The node's agent is held until its pre-drain Job, so Rancher would wait for ever.
				blockers = append(blockers, e.skippedHooks(n))
			default:
				blockers = append(blockers, e.waitingForRancher(n.Name, "configuring "+n.Name+": "+own))
			}
		}
		return blockers
	}
	if wait.Machine != "" {
		return explain(map[string]string{wait.Machine: wait.Detail})
	}
	key, options := "the Machines", metav1.ListOptions{}
	if len(nodes) == 1 {
		key, options.FieldSelector = "the Machine of "+nodes[0].Name, "metadata.name="+nodes[0].Object.Annotations[foreign.MachineAnnotation]
	}
	return e.diagnose(key, func() ([]v1beta1.Blocker, error) {
		capi, err := foreign.DiscoverCAPI(ctx, e.Cluster.Client)
		if err != nil {
			return nil, err
		}
		machines, err := capi.Machines.In(e.Cluster.Client, contract.FleetNamespace).List(ctx, options)
		waits := map[string]string{}
		for _, machine := range machines {
			waits[machine.Name] = rancher.OwnWait(machine)
		}
		return explain(waits), err
	})
}

// waitingForRancher passes on what Rancher says, of one node or (with "") of all.
func (e Explainer) waitingForRancher(node, said string) v1beta1.Blocker {
	blocker := v1beta1.Blocker{
		Reason:  reasons.WaitingForRancher,
		Object:  foreign.ControlPlanes.Ref(contract.FleetNamespace, foreign.LocalCluster),
		Node:    node,
		Message: "Rancher has not asked for the next node, nor finished",
		Remedy:  rancher.Remedy(said),
	}
	if plane := e.Cluster.ControlPlane(); said != "" && (!rancher.PausedByUpgrade(plane) || !rancher.WaitOf(plane).Paused()) {
		blocker.Message = "Rancher says: " + e.WithNodeNames(said)
	}
	return blocker
}

func (e Explainer) skippedHooks(n *decide.Node) v1beta1.Blocker {
	generation := *e.Record.Generation
	if plane := e.Cluster.ControlPlane(); plane != nil {
		generation = max(generation, plane.Spec.ProvisionGeneration)
	}
	return v1beta1.Blocker{
		Reason: reasons.NodeUpgradedWithoutHooks,
		Object: kube.Nodes.Ref("", n.Name),
		Node:   n.Name,
		Message: fmt.Sprintf("Rancher has given the node its new plan without calling the drain hooks; it runs %s with kubelet %s",
			n.Object.Status.NodeInfo.OSImage, n.Object.Status.NodeInfo.KubeletVersion),
		Remedy: fmt.Sprintf(`kubectl patch clusters.provisioning.cattle.io -n %s %s --type merge -p '{"spec":{"rkeConfig":{"provisionGeneration":%d}}}'; `+
			"Rancher then drains every node again, and only the missed ones are rebooted", contract.FleetNamespace, foreign.LocalCluster, generation+1),
	}
}

// PauseCost says what waits while the upgrade has Rancher paused.
const PauseCost = "Rancher is paused, so that it cordons no further node; registry changes and Harvester's automatic certificate rotation wait"

// MixedServers says what a hold between two management nodes risks.
const MixedServers = "the management nodes differ in version, on which RKE2's chart Jobs can keep failing"

// rancherPauses names the pause that Rancher has stopped for, unless it is the upgrade's.
func (e Explainer) rancherPauses(ctx context.Context) []v1beta1.Blocker {
	if !rancher.WaitOf(e.Cluster.ControlPlane()).Paused() {
		return nil
	}
	return e.diagnose("Rancher's pause", func() ([]v1beta1.Blocker, error) {
		cluster, err := e.Cluster.CAPICluster(ctx)
		if err != nil {
			return nil, err
		}
		plane := e.Cluster.ControlPlane()
		if rancher.PausedByUpgrade(plane) {
			plane = nil
		}
		return rancher.Pauses(cluster, plane), nil
	})
}

// unansweredDrains names the drains of nodes that the upgrade does not know, which never end by themselves.
func (e Explainer) unansweredDrains() (blockers []v1beta1.Blocker) {
	for _, secret := range e.Cluster.MachinePlans.List() {
		blocker := v1beta1.Blocker{Reason: reasons.DrainAbandoned, Object: kube.Secrets.Ref(secret.Namespace, secret.Name)}
		machine := secret.Labels[foreign.MachineNameLabel]
		switch node := e.Cluster.NodeOfMachine(machine); {
		case !rancher.Draining(secret), node != nil && foreign.IsManaged(node):
			continue
		case node == nil:
			blocker.Message = fmt.Sprintf("Rancher's drain of Machine %s is still open, and its node is gone", machine)
			blocker.Remedy = fmt.Sprintf("kubectl delete machines.cluster.x-k8s.io -n %s %s --ignore-not-found", secret.Namespace, machine)
		default:
			blocker.Node = node.Name
			blocker.Message = fmt.Sprintf("Rancher has asked for the node, which is not upgraded without the label %s=true", foreign.ManagedLabel)
			blocker.Remedy = fmt.Sprintf("if it is a Harvester node: kubectl label node %s --overwrite %s=true; or else remove it from the cluster", node.Name, foreign.ManagedLabel)
		}
		blockers = append(blockers, blocker)
	}
	return blockers
}

var machineName = regexp.MustCompile(`[a-z0-9]+(-[a-z0-9]+)+`)

// WithNodeNames replaces the names of Machines, which operators never see, with their Nodes'.
func (e Explainer) WithNodeNames(message string) string {
	return machineName.ReplaceAllStringFunc(message, func(word string) string {
		if node := e.Cluster.NodeOfMachine(word); node != nil {
			return node.Name
		}
		return word
	})
}
