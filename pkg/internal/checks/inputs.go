package checks

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// The inputs that are one list or one object. The others stand beside their checks.
var (
	plans           = optionalListOf(kube.UpgradePlans, "", func(s *snapshot) *[]*v1beta1.UpgradePlan { return &s.plans })
	builtInUpgrades = listOf(foreign.Upgrades, contract.HarvesterNamespace, func(s *snapshot) *[]*foreign.Upgrade { return &s.builtInUpgrades })
	settings        = listOf(foreign.Settings, "", func(s *snapshot) *[]*foreign.Setting { return &s.settings })
	nodes           = listOf(kube.Nodes, "", func(s *snapshot) *[]*corev1.Node { return &s.nodes })
	managedCharts   = listOf(foreign.ManagedCharts, contract.FleetNamespace, func(s *snapshot) *[]*foreign.ManagedChart { return &s.managedCharts })
	bundles         = listOf(foreign.Bundles, contract.FleetNamespace, func(s *snapshot) *[]*foreign.Bundle { return &s.bundles })
	addons          = listOf(foreign.Addons, "", func(s *snapshot) *[]*foreign.Addon { return &s.addons })
	volumes         = largeListOf(foreign.Volumes, contract.LonghornNamespace,
		func(s *snapshot) *[]*foreign.Volume { return &s.volumes },
		func(c Caches) *kube.ListCache[foreign.Volume] { return c.volumes })
	backingImages   = optionalListOf(foreign.BackingImages, contract.LonghornNamespace, func(s *snapshot) *[]*foreign.BackingImage { return &s.backingImages })
	longhornNodes   = listOf(foreign.LonghornNodes, contract.LonghornNamespace, func(s *snapshot) *[]*foreign.LonghornNode { return &s.longhornNodes })
	backups         = listOf(foreign.Backups, "", func(s *snapshot) *[]*foreign.Backup { return &s.backups })
	schedules       = listOf(foreign.BackupSchedules, "", func(s *snapshot) *[]*foreign.BackupSchedule { return &s.schedules })
	virtualMachines = largeListOf(foreign.VMs, "",
		func(s *snapshot) *[]*foreign.VM { return &s.vms },
		func(c Caches) *kube.ListCache[foreign.VM] { return c.vms })
	instances = largeListOf(foreign.VMIs, "",
		func(s *snapshot) *[]*foreign.VMI { return &s.instances },
		func(c Caches) *kube.ListCache[foreign.VMI] { return c.instances })
	podLoads = largeListOf(foreign.PodLoads, "",
		func(s *snapshot) *[]*foreign.PodLoad { return &s.loads },
		func(c Caches) *kube.ListCache[foreign.PodLoad] { return c.loads })
	quotas = listOf(kube.Quotas, "", func(s *snapshot) *[]*corev1.ResourceQuota { return &s.quotas })

	kubeVirt = oneOf(foreign.KubeVirts, contract.HarvesterNamespace, foreign.KubeVirtName,
		func(s *snapshot) **foreign.KubeVirt { return &s.kubeVirt })
	provisioningCluster = oneOf(foreign.ProvisioningClusters, contract.FleetNamespace, foreign.LocalCluster,
		func(s *snapshot) **foreign.ProvisioningCluster { return &s.provisioningCluster })
	kubeconfigSecret = oneOf(kube.Kind[kube.Metadata](kube.Secrets), contract.FleetNamespace, kubeconfigSecretName,
		func(s *snapshot) **kube.Metadata { return &s.kubeconfigSecret })

	upgradeRecord = &input{what: "the upgrade record", read: func(ctx context.Context, client *kube.Client, s *snapshot) (err error) {
		if s.Stage != Initialize {
			s.Record, err = record.NewStore(client).Load(ctx)
		}
		return err
	}}
	machines = &input{what: "Cluster API's Machines", read: func(ctx context.Context, client *kube.Client, s *snapshot) error {
		capi, err := foreign.DiscoverCAPI(ctx, client)
		if err == nil {
			s.machines, err = capi.Machines.In(client, contract.FleetNamespace).List(ctx, metav1.ListOptions{})
		}
		return err
	}}
	capiCluster = &input{what: "Cluster API's Cluster", read: func(ctx context.Context, client *kube.Client, s *snapshot) error {
		capi, err := foreign.DiscoverCAPI(ctx, client)
		if err == nil {
			s.capiCluster, err = capi.Clusters.In(client, contract.FleetNamespace).Find(ctx, foreign.LocalCluster)
		}
		return err
	}}
)

func listOf[T any](kind kube.Kind[T], namespace string, field func(*snapshot) *[]*T) *input {
	return &input{what: kind.GVR().GroupResource().String(), read: func(ctx context.Context, client *kube.Client, s *snapshot) (err error) {
		*field(s), err = kind.In(client, namespace).List(ctx, metav1.ListOptions{})
		return err
	}}
}

// many is the number of objects from which a list is worth taking from a cache.
const many = 100

// largeListOf is for a kind that a cluster may have thousands of. If it has many, admission takes them
// from Caches, or else from the API server's cache, which costs half of what etcd does. Either may
// be a moment behind, which is safe because Initialize reads everything again, up to date.
func largeListOf[T any](kind kube.Kind[T], namespace string, fieldOf func(*snapshot) *[]*T, cacheOf func(Caches) *kube.ListCache[T]) *input {
	return &input{what: kind.GVR().GroupResource().String(), read: func(ctx context.Context, client *kube.Client, s *snapshot) (err error) {
		field, cache := fieldOf(s), cacheOf(s.Caches)
		objects := kind.In(client, namespace)
		// The API server's cache sends no pages, and its one reply would be the manager's peak of memory.
		if s.Stage != Admission {
			*field, err = objects.List(ctx, metav1.ListOptions{})
			return err
		}
		// With no selector, a page that is not full is the last.
		if *field, err = objects.List(ctx, metav1.ListOptions{Limit: many}); err != nil || len(*field) < many {
			return err
		}
		var filled bool
		if *field, filled = cache.List(); !filled {
			*field, err = objects.List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		}
		return err
	}}
}

// replicasVersion has admission on a large cluster read replicas from the API server's cache, as largeListOf does.
func (s *snapshot) replicasVersion() string {
	if s.Stage == Admission && len(s.volumes) >= many {
		return "0"
	}
	return ""
}

// oneOf leaves the field nil if there is no such object.
func oneOf[T any](kind kube.Kind[T], namespace, name string, field func(*snapshot) **T) *input {
	return &input{what: kind.Ref(namespace, name).String(), read: func(ctx context.Context, client *kube.Client, s *snapshot) (err error) {
		*field(s), err = kind.In(client, namespace).Find(ctx, name)
		return err
	}}
}

// optionalListOf is for a kind that a healthy cluster may lack.
func optionalListOf[T any](kind kube.Kind[T], namespace string, field func(*snapshot) *[]*T) *input {
	in := listOf(kind, namespace, field)
	return &input{what: in.what, read: func(ctx context.Context, client *kube.Client, s *snapshot) error {
		return kind.IgnoreNotInstalled(ctx, client, in.read(ctx, client, s))
	}}
}
