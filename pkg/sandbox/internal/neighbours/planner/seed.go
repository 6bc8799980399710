package planner

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

var roleLabels = map[scenario.Role][]string{
	scenario.Management: {etcdLabel, controlPlaneLabel, workerLabel},
	scenario.Witness:    {etcdLabel},
	scenario.Worker:     {workerLabel},
}

// MachineName returns the name of a node's Machine. The order of these names has nothing to do with that of the nodes.
func MachineName(node string) string {
	return "custom-" + standin.Digest("uuid", node)[:12]
}

// Seed gives every node a running Machine whose plan is applied.
func Seed(ctx context.Context, cluster *standin.Cluster, s *scenario.Scenario) error {
	initNode := s.Nodes[slices.IndexFunc(s.Nodes, func(node scenario.Node) bool { return node.Role == scenario.Management })]
	secrets := standin.Client[corev1.Secret](cluster, standin.Secrets)

	return standin.Each(s.Nodes, func(node scenario.Node) error {
		name, plan := MachineName(node.Name), firstPlan(s, node.Name).encode()
		// The bootstrap Secret carries the Machine's label too, which misleads a search by label alone.
		bootstrap := &corev1.Secret{ObjectMeta: standin.Named(standin.FleetLocal, name+"-machine-bootstrap"), Type: "rke.cattle.io/bootstrap"}
		bootstrap.Labels = map[string]string{clusterNameLabel: standin.LocalCluster, machineNameLabel: name}

		secret := &corev1.Secret{
			ObjectMeta: standin.Named(standin.FleetLocal, name+"-machine-plan"),
			Type:       planSecretType,
			Data:       map[string][]byte{planKey: plan, appliedPlanKey: plan, probesKey: []byte(probesPassing)},
		}
		secret.Annotations = map[string]string{planUpdatedAnnotation: time.Now().UTC().Format(time.RFC3339)}
		secret.Labels = maps.Clone(bootstrap.Labels)
		for _, label := range roleLabels[node.Role] {
			secret.Labels[label] = "true"
		}
		if node.Name == initNode.Name {
			secret.Labels[initNodeLabel] = "true"
		}
		for _, secret := range []*corev1.Secret{bootstrap, secret} {
			if _, err := secrets.Create(ctx, secret); err != nil {
				return err
			}
		}
		return seedMachine(ctx, cluster, node.Name, bootstrap.Name)
	})
}

func seedMachine(ctx context.Context, cluster *standin.Cluster, node, bootstrapSecret string) error {
	machines := standin.Client[machine](cluster, machineKind)
	m := &machine{ObjectMeta: standin.Named(standin.FleetLocal, MachineName(node))}
	m.Labels = map[string]string{"cluster.x-k8s.io/cluster-name": standin.LocalCluster}
	m.Spec.ClusterName = standin.LocalCluster
	m.Spec.Bootstrap.DataSecretName = bootstrapSecret
	m.Spec.InfrastructureRef = reference{APIVersion: "rke.cattle.io/v1", Kind: "CustomMachine", Name: m.Name}
	m, err := machines.Create(ctx, m)
	if err != nil {
		return err
	}
	_, err = machines.UpdateStatus(ctx, m, func(m *machine) {
		m.Status.Phase = "Running"
		m.Status.Conditions.Set(reconciled, true, reconciled, "")
		m.Status.NodeRef = reference{APIVersion: "v1", Kind: "Node", Name: node}
	})
	return err
}
