package vms

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// Migrate asks KubeVirt to move a VMI, unless it has left its node or ended since it was read.
// The migration has no owner, because deleting one aborts it.
func Migrate(ctx context.Context, client *kube.Client, vmi *foreign.VMI, upgradeID string) error {
	live, err := foreign.VMIs.In(client, vmi.Namespace).Find(ctx, vmi.Name)
	if live == nil || live.UID != vmi.UID || live.Node() != vmi.Node() || live.Finished() || live.DeletionTimestamp != nil {
		return err
	}
	migration := &foreign.Migration{TypeMeta: foreign.Migrations.TypeMeta(), ObjectMeta: metav1.ObjectMeta{
		GenerateName: "upgrade-evacuation-",
		Labels:       map[string]string{contract.ComponentLabel: contract.ComponentNodeUpgrade},
		Annotations: map[string]string{
			// By default a target pod that fits nowhere holds one of the few places for five minutes.
			"kubevirt.io/migrationUnschedulablePodTimeoutSeconds": "60",
			// KubeVirt names the source only of a migration that got as far as running.
			contract.NodeAnnotation: vmi.Node(), contract.UpgradeIDAnnotation: upgradeID,
		},
	}}
	migration.Spec.VMIName = vmi.Name
	_, err = foreign.Migrations.In(client, vmi.Namespace).Create(ctx, migration)
	return err
}

func isOurs(migration *foreign.Migration) bool {
	return migration.Labels[contract.ComponentLabel] == contract.ComponentNodeUpgrade
}

// Evacuates reports whether an upgrade made the migration to empty a node.
func Evacuates(migration *foreign.Migration, upgradeID, node string) bool {
	return isOurs(migration) && migration.Annotations[contract.UpgradeIDAnnotation] == upgradeID && migration.Annotations[contract.NodeAnnotation] == node
}

// Places returns how many more migrations may leave the node that has these VMs. Harvester raises a
// quota for each one that waits, so they are no more than KubeVirt can run. But a node may always
// queue one, or others' migrations could keep it waiting for ever.
func (c Cluster) Places(here []Verdict) int {
	const defaultPerCluster, defaultPerNode = 5, 2
	inCluster, fromNode := 0, 0
	for _, migration := range c.Migrations {
		if !migration.Finished() && !migration.Waiting() {
			inCluster++
		}
	}
	for _, vm := range here {
		if vm.Migrating() && !vm.Migration.OverQuota() {
			fromNode++
			if vm.Migration.Waiting() {
				inCluster++
			}
		}
	}
	places := min(cmp.Or(c.Limits.PerCluster, defaultPerCluster)-inCluster, cmp.Or(c.Limits.PerNode, defaultPerNode)-fromNode)
	return max(places, 1-fromNode, 0)
}
