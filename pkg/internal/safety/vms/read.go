package vms

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// ReadNode takes a view that serves On for one node. It is read again and again during a drain, so
// it leaves out other nodes' VMs unless they matter, and their pods always: the scheduler says when they are full.
func ReadNode(ctx context.Context, client *kube.Client, node string, mediaPins bool) (Cluster, error) {
	cluster, err := read(ctx, client, node)
	if err != nil {
		return Cluster{}, err
	}
	cluster.MediaPins = mediaPins
	if cluster.VMIs, err = withPeers(ctx, client, cluster.VMIs); err != nil {
		return Cluster{}, err
	}
	for _, verdict := range cluster.Placement().On(node) {
		if !verdict.Lasting() && len(verdict.VMI.Spec.NodeSelector) == 0 {
			continue
		}
		vm, err := foreign.VMs.In(client, verdict.VMI.Namespace).Find(ctx, verdict.VMI.Name)
		if err != nil {
			return Cluster{}, fmt.Errorf("read VM %s: %w", verdict.Name(), err)
		}
		if vm != nil {
			cluster.VMs = append(cluster.VMs, vm)
		}
	}
	return cluster, nil
}

// OnNode is the label selector for a node's VMIs.
func OnNode(node string) string { return foreign.VMINodeLabel + "=" + node }

func read(ctx context.Context, client *kube.Client, node string) (Cluster, error) {
	var c Cluster
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { c.Nodes, err = list(ctx, client, kube.Nodes, metav1.ListOptions{}); return })
	group.Go(func() error { return c.readGuests(ctx, client, node) })
	group.Go(func() error {
		kubeVirt, err := foreign.KubeVirts.In(client, contract.HarvesterNamespace).Find(ctx, foreign.KubeVirtName)
		if kubeVirt != nil {
			c.EvictionStrategy, c.Limits = kubeVirt.Spec.Configuration.EvictionStrategy, kubeVirt.Spec.Configuration.Migrations
		}
		return err
	})
	err := group.Wait()
	return c, err
}

// readGuests reads pods, migrations and VMIs in that order, so that a VM that lands on the node meanwhile shows in one of them.
// KubeVirt keeps up to five ended migrations of every VM in the cluster, so they are asked for by name.
func (c *Cluster) readGuests(ctx context.Context, client *kube.Client, node string) (err error) {
	c.Pods, err = list(ctx, client, foreign.PodLoads, metav1.ListOptions{LabelSelector: foreign.Launchers, FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return err
	}
	withPod, without := sets.New[string](), sets.New[string]()
	for _, pod := range c.Pods {
		withPod.Insert(pod.VM)
	}
	if err := c.addMigrations(ctx, client, withPod); err != nil {
		return err
	}
	if c.VMIs, err = list(ctx, client, foreign.VMIs, metav1.ListOptions{LabelSelector: OnNode(node)}); err != nil {
		return err
	}
	for _, vmi := range c.VMIs {
		if !withPod.Has(vmi.Name) {
			without.Insert(vmi.Name)
		}
	}
	return c.addMigrations(ctx, client, without)
}

func (c *Cluster) addMigrations(ctx context.Context, client *kube.Client, vmis sets.Set[string]) error {
	found, err := foreign.Migrations.In(client, "").ListAmong(ctx, foreign.MigrationVMILabel, vmis)
	if err != nil {
		return fmt.Errorf("list %s: %w", foreign.Migrations.Resource, err)
	}
	c.Migrations = append(c.Migrations, found...)
	return nil
}

// withPeers adds the VMIs that the required anti-affinity of these may mean.
func withPeers(ctx context.Context, client *kube.Client, vmis []*foreign.VMI) ([]*foreign.VMI, error) {
	selectors, known := sets.New[string](), sets.New[string]()
	for _, vmi := range vmis {
		known.Insert(kube.Key(vmi))
		for _, term := range antiAffinityTerms(vmi) {
			if term.LabelSelector == nil {
				continue
			}
			// The verdict names a malformed term.
			if selector, err := podSelector(term, vmi); err == nil {
				selectors.Insert(selector.String())
			}
		}
	}
	for selector := range selectors {
		peers, err := list(ctx, client, foreign.VMIs, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return nil, err
		}
		for _, peer := range peers {
			if !known.Has(kube.Key(peer)) {
				known.Insert(kube.Key(peer))
				vmis = append(vmis, peer)
			}
		}
	}
	return vmis, nil
}

func list[T any](ctx context.Context, client *kube.Client, kind kube.Kind[T], options metav1.ListOptions) ([]*T, error) {
	objects, err := kind.In(client, "").List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", kind.Resource, err)
	}
	return objects, nil
}
