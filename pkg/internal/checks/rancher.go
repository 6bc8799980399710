package checks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/budgets"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

var rancherChecks = []check{
	{name: "cluster-ready", traits: lenient, needs: needs(provisioningCluster, controlPlane, machines, machinePlans, upgradeRecord, builtInUpgrades), run: checkClusterReady},
	{name: "cluster-api", traits: lenient, needs: needs(capiCluster, controlPlane, kubeconfigSecret), run: checkClusterAPI},
	{name: "disruption-budgets", traits: advisory, needs: needs(nodes, budgetHolds), run: checkDisruptionBudgets},
}

type rancherParts struct {
	provisioningCluster *foreign.ProvisioningCluster
	controlPlane        *foreign.ControlPlane
	capiCluster         *foreign.CAPICluster
	kubeconfigSecret    *kube.Metadata
	machinePlans        []*metav1.PartialObjectMetadata
	budgetHolds         []budgets.Hold
}

var (
	controlPlane = oneOf(foreign.ControlPlanes, contract.FleetNamespace, foreign.LocalCluster,
		func(s *snapshot) **foreign.ControlPlane { return &s.controlPlane })

	// machinePlans leaves out the Secrets' data, which is large and holds the cluster's join token.
	machinePlans = &input{what: "the machine-plan Secrets", read: func(ctx context.Context, client *kube.Client, s *snapshot) (err error) {
		ofType := metav1.ListOptions{FieldSelector: "type=" + foreign.MachinePlanSecretType}
		s.machinePlans, err = kube.Secrets.In(client, contract.FleetNamespace).ListMetadata(ctx, ofType)
		return err
	}}
	budgetHolds = &input{what: "the disruption budgets", read: func(ctx context.Context, client *kube.Client, s *snapshot) (err error) {
		s.budgetHolds, err = budgets.Find(ctx, client, "")
		return err
	}}
)

const (
	kubeconfigSecretName = "local-kubeconfig"
	clusterNameLabel     = "cluster.x-k8s.io/cluster-name"
	isRancherThere       = "see whether Rancher runs, and whether this is a Harvester cluster"
)

var (
	localCluster = foreign.ProvisioningClusters.Ref(contract.FleetNamespace, foreign.LocalCluster)
	localPlane   = foreign.ControlPlanes.Ref(contract.FleetNamespace, foreign.LocalCluster)
)

// checkClusterReady wants a planner with nothing to do: one that is stuck now would never take up the rollout.
func checkClusterReady(s *snapshot) Findings {
	plane := s.controlPlane
	switch {
	case s.provisioningCluster == nil:
		return Findings{blocker(localCluster, isRancherThere, "cluster not found")}
	case !s.provisioningCluster.Status.Ready:
		return Findings{blocker(localCluster, rancher.Remedy(""), "cluster is not ready")}
	case plane == nil:
		return Findings{blocker(localPlane, isRancherThere, "the RKEControlPlane is missing")}
	}
	// The drains of an upgrade that is under way, or that a plan will resume, are as they should be.
	awaited := s.Record.HalfUpgraded() && s.Record.Generation != nil ||
		slices.ContainsFunc(s.builtInUpgrades, func(u *foreign.Upgrade) bool { return u.RunByHarvester(true) })
	if left := s.leftDrains(); left != nil && !awaited {
		return left
	}
	switch wait := rancher.WaitOf(plane); {
	case plane.Status.ObservedGeneration != plane.Generation:
		return Findings{blocker(localPlane, rancher.Remedy(""), "cluster is not ready: Rancher has not taken up the last change to it")}
	// A pause is for checkClusterAPI to name.
	case plane.Status.Conditions.Get("Ready").True(), wait.Paused(), wait.OnDrain() && awaited:
		return nil
	default:
		said := cmp.Or(wait.Message, "Rancher gives no reason")
		for _, machine := range s.machines {
			if own := rancher.OwnWait(machine); own != "" && wait.OnPlans() && wait.Machine == "" {
				said += fmt.Sprintf("; %s: %s", machine.Name, own)
			}
		}
		finding := blocker(localPlane, rancher.Remedy(said), "cluster is not ready: %s", excerpt(s.withNodeNames(said)))
		// So an abandoned upgrade leaves it, and only another rollout gets it further.
		if rancher.OnOldKubelet(said) {
			finding.Severity, finding.Remedy = Warning, "none if an upgrade was abandoned, as this one replaces the kubelet; otherwise, "+finding.Remedy
		}
		return Findings{finding}
	}
}

// leftDrains finds the drains that wait for hooks, for when nobody is there to answer them.
func (s *snapshot) leftDrains() (found Findings) {
	for _, secret := range s.machinePlans {
		if len(rancher.HooksOf(secret)) == 0 {
			continue
		}
		machine, node := secret.Labels[foreign.MachineNameLabel], ""
		if i := slices.IndexFunc(s.machines, func(m *foreign.Machine) bool { return m.Name == machine }); i >= 0 {
			node = s.machines[i].Status.NodeRef.Name
		}
		remedy := rancher.Withdraw(secret, node)
		if s.provisioningCluster.Spec.RKEConfig.HasHooks() {
			// Withdrawn, it would be made again. Without hooks, Rancher would take nodes that no volume can spare.
			remedy = "its rollout is still asked for, so let a plan answer the request: " + annotate(options.SkipWebhook.Key, "true")
		}
		found = append(found, blocker(kube.Secrets.Ref(secret.Namespace, secret.Name), remedy,
			"an earlier upgrade left Rancher's request to drain node %q, and nobody answers its hooks", cmp.Or(node, machine)))
	}
	return found
}

// inRanchersDrain reports whether it is Rancher that keeps the node cordoned.
func (s *snapshot) inRanchersDrain(node *corev1.Node) bool {
	return slices.ContainsFunc(s.machinePlans, func(secret *metav1.PartialObjectMetadata) bool {
		return secret.Labels[foreign.MachineNameLabel] == node.Annotations[foreign.MachineAnnotation] && rancher.Draining(secret)
	})
}

// withNodeNames says which node each Machine in Rancher's message is.
func (s *snapshot) withNodeNames(message string) string {
	words := strings.FieldsFunc(message, func(r rune) bool { return strings.ContainsRune(" ,:;/[]()", r) })
	for _, machine := range s.machines {
		if node := machine.Status.NodeRef.Name; node != "" && slices.Contains(words, machine.Name) {
			message += fmt.Sprintf(" (%s is node %s)", machine.Name, node)
		}
	}
	return message
}

func checkClusterAPI(s *snapshot) (found Findings) {
	if s.capiCluster == nil {
		found = append(found, blocker(localCluster, isRancherThere, "Cluster API's cluster not found"))
	} else {
		plane := s.controlPlane
		if s.Record.HalfUpgraded() && rancher.PausedByUpgrade(plane) {
			// The plan that resumes lifts it.
			plane = nil
		}
		for _, pause := range rancher.Pauses(s.capiCluster, plane) {
			found = append(found, blocker(pause.Object, pause.Remedy, "%s", pause.Message))
		}
		if phase := s.capiCluster.Status.Phase; phase != "Provisioned" {
			found = append(found, blocker(localCluster, "if it lasts, repair what its conditions name: kubectl describe clusters.cluster.x-k8s.io -n fleet-local local",
				"Cluster API's cluster is not Provisioned (phase %s)", cmp.Or(phase, "none")))
		}
	}
	secret := kube.Secrets.Ref(contract.FleetNamespace, kubeconfigSecretName)
	switch {
	case s.kubeconfigSecret == nil:
		// Rancher drains through it too.
		found = append(found, blocker(secret, "Rancher makes it again; "+rancher.Remedy(""), "the Secret through which Rancher and Cluster API reach the nodes is missing"))
	case s.kubeconfigSecret.Labels[clusterNameLabel] != foreign.LocalCluster:
		label := clusterNameLabel + "=" + foreign.LocalCluster
		found = append(found, blocker(secret, "kubectl label secret -n fleet-local "+kubeconfigSecretName+" --overwrite "+label,
			"the Secret lacks the label %s, without which Cluster API does not see it", label))
	}
	return found
}

// checkDisruptionBudgets only warns: a budget is its owner's choice, and may open before the node's turn.
func checkDisruptionBudgets(s *snapshot) (found Findings) {
	// A single node is not drained.
	if len(s.nodes) == 1 {
		return nil
	}
	for _, hold := range s.budgetHolds {
		found = append(found, warning(kube.DisruptionBudgets.Ref(hold.Budget.Namespace, hold.Budget.Name),
			"get one more of the workload's pods ready on another node, or relax the budget; otherwise the plan waits at that node until you delete the pod",
			"%s, which would hold up the drain", hold))
	}
	return found
}
