package vms

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

// Read takes a view of every VM straight from the API server.
func Read(ctx context.Context, client *kube.Client) (Cluster, error) {
	cluster, err := read(ctx, client, "")
	if err == nil {
		cluster.VMs, err = list(ctx, client, foreign.VMs, "")
	}
	return cluster, err
}

// ReadNode takes a view that serves On for one node. It is read again and again during a drain,
// so it leaves out other nodes' VMs unless they matter.
func ReadNode(ctx context.Context, client *kube.Client, node string, mediaPins bool) (Cluster, error) {
	cluster, err := read(ctx, client, OnNode(node))
	if err != nil {
		return Cluster{}, err
	}
	cluster.MediaPins = mediaPins
	if slices.ContainsFunc(cluster.VMIs, func(vmi *foreign.VMI) bool { return len(antiAffinityTerms(vmi)) > 0 }) {
		if cluster.VMIs, err = list(ctx, client, foreign.VMIs, ""); err != nil {
			return Cluster{}, err
		}
	}
	for _, verdict := range cluster.On(node) {
		if !verdict.Lasting() {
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

func read(ctx context.Context, client *kube.Client, vmiSelector string) (Cluster, error) {
	var c Cluster
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { c.Nodes, err = list(ctx, client, kube.Nodes, ""); return })
	group.Go(func() (err error) {
		// In this order, a VM that lands on a node between the two reads shows in one of them.
		if c.Migrations, err = list(ctx, client, foreign.Migrations, ""); err == nil {
			c.VMIs, err = list(ctx, client, foreign.VMIs, vmiSelector)
		}
		return err
	})
	group.Go(func() error {
		kubeVirt, err := foreign.KubeVirts.In(client, contract.HarvesterNamespace).Find(ctx, foreign.KubeVirtName)
		if kubeVirt != nil {
			c.EvictionStrategy = kubeVirt.Spec.Configuration.EvictionStrategy
		}
		return err
	})
	err := group.Wait()
	return c, err
}

func list[T any](ctx context.Context, client *kube.Client, kind kube.Kind[T], selector string) ([]*T, error) {
	objects, err := kind.In(client, "").List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", kind.Resource, err)
	}
	return objects, nil
}
