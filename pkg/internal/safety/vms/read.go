package vms

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	if slices.ContainsFunc(cluster.VMIs, func(vmi *foreign.VMI) bool { return len(antiAffinityTerms(vmi)) > 0 }) {
		if cluster.VMIs, err = list(ctx, client, foreign.VMIs, metav1.ListOptions{}); err != nil {
			return Cluster{}, err
		}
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
	group.Go(func() (err error) {
		// In this order, a VM that lands on the node between the reads shows in one of them.
		c.Pods, err = list(ctx, client, foreign.PodLoads, metav1.ListOptions{LabelSelector: foreign.Launchers, FieldSelector: "spec.nodeName=" + node})
		if err == nil {
			c.Migrations, err = list(ctx, client, foreign.Migrations, metav1.ListOptions{})
		}
		if err == nil {
			c.VMIs, err = list(ctx, client, foreign.VMIs, metav1.ListOptions{LabelSelector: OnNode(node)})
		}
		return err
	})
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

func list[T any](ctx context.Context, client *kube.Client, kind kube.Kind[T], options metav1.ListOptions) ([]*T, error) {
	objects, err := kind.In(client, "").List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", kind.Resource, err)
	}
	return objects, nil
}
