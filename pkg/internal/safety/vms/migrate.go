package vms

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// Migrate asks KubeVirt to move a VMI, unless it has left its node or ended since it was read.
// Aim is the target's hostname label, or empty for any. The migration has no owner, because deleting one aborts it.
func Migrate(ctx context.Context, client *kube.Client, vmi *foreign.VMI, upgradeID, aim string) error {
	live, err := foreign.VMIs.In(client, vmi.Namespace).Find(ctx, vmi.Name)
	if live == nil || live.UID != vmi.UID || live.Node() != vmi.Node() || live.Finished() || live.DeletionTimestamp != nil {
		return err
	}
	migration := &foreign.Migration{TypeMeta: foreign.Migrations.TypeMeta(), ObjectMeta: metav1.ObjectMeta{
		GenerateName: "upgrade-evacuation-",
		Labels: map[string]string{
			contract.ComponentLabel: contract.ComponentNodeUpgrade, contract.NodeLabel: contract.LabelValue(vmi.Node()), foreign.MigrationVMILabel: vmi.Name,
		},
		Annotations: map[string]string{
			// By default a target pod that fits nowhere holds one of the few places for five minutes.
			"kubevirt.io/migrationUnschedulablePodTimeoutSeconds": "60",
			// KubeVirt names the source only of a migration that got as far as running.
			contract.NodeAnnotation: vmi.Node(), contract.UpgradeIDAnnotation: upgradeID,
		},
	}}
	migration.Spec.VMIName = vmi.Name
	if aim != "" {
		migration.Spec.AddedNodeSelector = map[string]string{corev1.LabelHostname: aim}
	}
	_, err = foreign.Migrations.In(client, vmi.Namespace).Create(ctx, migration)
	return err
}

func isOurs(migration *foreign.Migration) bool {
	return migration.Labels[contract.ComponentLabel] == contract.ComponentNodeUpgrade
}

// Aimed reports whether the VM has a migration of ours to a chosen node, which may still be withdrawn at no cost.
func (v Verdict) Aimed() bool {
	return v.Migrating() && isOurs(v.Migration) && v.Migration.Aim() != "" && v.Migration.Placing() && v.Migration.DeletionTimestamp == nil
}

// Evacuating is the label selector for the migrations that any upgrade has made to empty a node.
func Evacuating(node string) string {
	return contract.ComponentLabel + "=" + contract.ComponentNodeUpgrade + "," + contract.NodeLabel + "=" + contract.LabelValue(node)
}

// Evacuations lists the migrations that one upgrade has made to empty a node.
func Evacuations(ctx context.Context, client *kube.Client, upgradeID, node string) ([]*foreign.Migration, error) {
	all, err := list(ctx, client, foreign.Migrations, metav1.ListOptions{LabelSelector: Evacuating(node)})
	return slices.DeleteFunc(all, func(m *foreign.Migration) bool {
		return m.Annotations[contract.UpgradeIDAnnotation] != upgradeID || m.Annotations[contract.NodeAnnotation] != node
	}), err
}

// Places returns how many more migrations may leave the node that has these VMs. Harvester raises a quota for each
// one that waits, so they are no more than KubeVirt can run from one node. Among nodes, KubeVirt does the queueing.
func (c Cluster) Places(here []Verdict) int {
	const defaultPerCluster, defaultPerNode = 5, 2
	places := min(cmp.Or(c.Limits.PerCluster, defaultPerCluster), cmp.Or(c.Limits.PerNode, defaultPerNode))
	for _, vm := range here {
		if vm.Migrating() && !vm.Migration.OverQuota() {
			places--
		}
	}
	return max(places, 0)
}
