package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

var rancherChecks = []check{
	{name: "cluster-ready", traits: lenient, needs: needs(provisioningCluster, machines), run: checkClusterReady},
	{name: "cluster-api", traits: lenient, needs: needs(capiCluster, kubeconfigSecret), run: checkClusterAPI},
}

type rancherParts struct {
	provisioningCluster *foreign.ProvisioningCluster
	capiCluster         *foreign.CAPICluster
	kubeconfigSecret    *named
}

const (
	kubeconfigSecretName = "local-kubeconfig"
	clusterNameLabel     = "cluster.x-k8s.io/cluster-name"
)

var localCluster = foreign.ProvisioningClusters.Ref(contract.FleetNamespace, foreign.LocalCluster)

func checkClusterReady(s *snapshot) Findings {
	cluster := s.provisioningCluster
	if cluster == nil {
		return Findings{blocker(localCluster, "see whether Rancher runs, and whether this is a Harvester cluster", "cluster not found")}
	}
	var reports []string
	for _, condition := range cluster.Status.Conditions {
		if condition.Message != "" && (condition.Reason == "Waiting" || condition.Reason == "Error") && !slices.Contains(reports, condition.Message) {
			reports = append(reports, condition.Message)
		}
	}
	said := s.withNodeNames(strings.Join(reports, "; "))
	const seeRancher = "wait for Rancher, or see kubectl describe clusters.provisioning.cattle.io -n fleet-local local"
	switch {
	// These two serve on their node's loopback, so Rancher's probes are the only sign of their expiry.
	case strings.Contains(said, "probe") && (strings.Contains(said, "controller-manager") || strings.Contains(said, "scheduler")):
		return Findings{blocker(localCluster, "the serving certificates of kube-controller-manager and kube-scheduler have probably expired: "+rotateCertificates,
			"cluster is not ready: %s", said)}
	case !cluster.Status.Ready:
		return Findings{blocker(localCluster, seeRancher, "%s", strings.TrimSuffix("cluster is not ready: "+said, ": "))}
	case said != "":
		return Findings{warning(localCluster, seeRancher, "Rancher is still at work on the cluster: %s", said)}
	}
	return nil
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
	switch {
	case s.capiCluster == nil:
		found = append(found, blocker(localCluster, "see whether Rancher runs, and whether this is a Harvester cluster", "Cluster API's cluster not found"))
	case s.capiCluster.Spec.Paused:
		found = append(found, blocker(localCluster,
			`kubectl patch clusters.cluster.x-k8s.io -n fleet-local local --type merge -p '{"spec":{"paused":false}}'`,
			"Cluster API's cluster has spec.paused, so Rancher would upgrade no node"))
	}
	secret := kube.Secrets.Ref(contract.FleetNamespace, kubeconfigSecretName)
	switch {
	case s.kubeconfigSecret == nil:
		found = append(found, warning(secret, "see why Rancher has not made it", "the Secret through which Cluster API reaches the cluster is missing"))
	case s.kubeconfigSecret.Labels[clusterNameLabel] != foreign.LocalCluster:
		label := clusterNameLabel + "=" + foreign.LocalCluster
		found = append(found, blocker(secret, "kubectl label secret -n fleet-local "+kubeconfigSecretName+" --overwrite "+label,
			"the Secret lacks the label %s, without which Cluster API does not see it", label))
	}
	return found
}
