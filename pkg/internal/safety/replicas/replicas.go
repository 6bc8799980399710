// Package replicas decides whether the cluster's volumes can spare a node (safety rule 4).
package replicas

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// Storage is a view of the nodes and of Longhorn.
type Storage struct {
	Nodes    []*corev1.Node
	Volumes  []*foreign.Volume
	Engines  []*foreign.Engine
	Replicas []*foreign.Replica
}

// Read takes a view straight from the API server.
func Read(ctx context.Context, client *kube.Client) (Storage, error) {
	var s Storage
	all := metav1.ListOptions{}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { s.Nodes, err = kube.Nodes.In(client, "").List(ctx, all); return })
	group.Go(func() (err error) {
		s.Volumes, err = foreign.Volumes.In(client, contract.LonghornNamespace).List(ctx, all)
		return
	})
	group.Go(func() (err error) {
		s.Engines, err = foreign.Engines.In(client, contract.LonghornNamespace).List(ctx, all)
		return
	})
	group.Go(func() (err error) {
		s.Replicas, err = foreign.Replicas.In(client, contract.LonghornNamespace).List(ctx, all)
		return
	})
	err := group.Wait()
	return s, err
}

// OnNode is the label selector for a node's replicas.
func OnNode(node string) string { return foreign.ReplicaNodeLabel + "=" + node }

// ReadNode takes a view that serves Blockers for one node: it has only the volumes with a replica there.
// It is as fresh as Read's, because no list names a resourceVersion.
func ReadNode(ctx context.Context, client *kube.Client, node string) (Storage, error) {
	const label = foreign.EngineVolumeLabel
	replicas := foreign.Replicas.In(client, contract.LonghornNamespace)
	here, err := replicas.List(ctx, metav1.ListOptions{LabelSelector: OnNode(node)})
	if err != nil || len(here) == 0 {
		return Storage{}, err
	}
	names := sets.New[string]()
	for _, replica := range here {
		names.Insert(replica.Spec.VolumeName)
	}
	var s Storage
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { s.Nodes, err = kube.Nodes.In(client, "").List(ctx, metav1.ListOptions{}); return })
	group.Go(func() (err error) { s.Volumes, err = readVolumes(ctx, client, names); return })
	group.Go(func() (err error) {
		s.Engines, err = foreign.Engines.In(client, contract.LonghornNamespace).ListAmong(ctx, label, names)
		return
	})
	group.Go(func() (err error) { s.Replicas, err = replicas.ListAmong(ctx, label, names); return })
	err = group.Wait()
	return s, err
}

// readVolumes asks by name for any that the label does not find, because a volume that is missed would hold no node.
func readVolumes(ctx context.Context, client *kube.Client, names sets.Set[string]) ([]*foreign.Volume, error) {
	all := foreign.Volumes.In(client, contract.LonghornNamespace)
	volumes, err := all.ListAmong(ctx, foreign.EngineVolumeLabel, names)
	if err != nil {
		return nil, err
	}
	missed := names.Clone()
	for _, volume := range volumes {
		missed.Delete(volume.Name)
	}
	for name := range missed {
		found, err := all.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
		if err != nil {
			return nil, err
		}
		volumes = append(volumes, found...)
	}
	return volumes, nil
}

// ByVolume returns the replicas of each volume.
func (s Storage) ByVolume() map[string][]*foreign.Replica {
	replicas := map[string][]*foreign.Replica{}
	for _, replica := range s.Replicas {
		replicas[replica.Spec.VolumeName] = append(replicas[replica.Spec.VolumeName], replica)
	}
	return replicas
}

// Blockers lists the volumes that cannot spare the node while the busy nodes are away too.
// A volume in use that has a working replica on the node must keep, on the other Ready nodes,
// one replica fewer than it can have, and at least one.
func (s Storage) Blockers(node string, busy, waived sets.Set[string]) []v1beta1.Blocker {
	storageNodes, remaining := 0, sets.New[string]()
	for _, n := range s.Nodes {
		if !foreign.HostsVMs(n) {
			continue
		}
		storageNodes++
		if foreign.IsReady(n) && n.Name != node && !busy.Has(n.Name) {
			remaining.Insert(n.Name)
		}
	}
	engines := map[string][]*foreign.Engine{}
	for _, engine := range s.Engines {
		if engine.Status.CurrentState == "running" {
			engines[engine.VolumeName()] = append(engines[engine.VolumeName()], engine)
		}
	}
	replicas := s.ByVolume()

	var blockers []v1beta1.Blocker
	for _, volume := range s.Volumes {
		inUse := volume.Status.State == "attached" || len(engines[volume.Name]) > 0
		if !inUse || waived.Has(volume.Name) {
			continue
		}
		working, inSync := placement(replicas[volume.Name], engines[volume.Name])
		need := max(1, min(volume.Spec.NumberOfReplicas, storageNodes)-1)
		if have := inSync.Intersection(remaining).Len(); working.Has(node) && have < need {
			outlook := OutlookOf(volume, replicas[volume.Name], s.Nodes, node)
			blockers = append(blockers, shortfall(volume, node, have, need, outlook))
		}
	}
	slices.SortFunc(blockers, func(a, b v1beta1.Blocker) int { return cmp.Compare(a.Object.Name, b.Object.Name) })
	return blockers
}

// placement returns the nodes with a replica that has not failed, and those with one that holds all
// the data. It counts nodes, because a migrating volume has two replicas over the same data.
func placement(replicas []*foreign.Replica, engines []*foreign.Engine) (working, inSync sets.Set[string]) {
	working, inSync = sets.New[string](), sets.New[string]()
	for _, replica := range replicas {
		modes := sets.New[string]()
		for _, engine := range engines {
			modes.Insert(engine.Status.ReplicaModeMap[replica.Name])
		}
		failed := replica.Spec.FailedAt != "" || modes.Has("ERR")
		// A replica that no engine has reported on yet may be the only good one.
		if modes.Has("RW") || !failed {
			working.Insert(replica.Spec.NodeID)
		}
		if modes.Has("RW") && !failed {
			inSync.Insert(replica.Spec.NodeID)
		}
	}
	return working, inSync
}

func shortfall(volume *foreign.Volume, node string, have, need int, outlook Outlook) v1beta1.Blocker {
	otherwise := "or accept the risk: kubectl upgradeplan set --waive-volumes " + volume.Name
	if have == 0 {
		otherwise = fmt.Sprintf("or %s until %s is back, since Longhorn holds the drain for the last running replica, waived or not", StopUsers(volume), node)
	}
	return v1beta1.Blocker{
		Reason: reasons.VolumeReplicasShort,
		Object: foreign.Volumes.Ref(volume.Namespace, volume.Name),
		Node:   node,
		Message: fmt.Sprintf("without %s, %s would keep %d of its %d replicas in sync, and it needs %d%s",
			node, subject(volume), have, volume.Spec.NumberOfReplicas, need, outlook.Detail()),
		Remedy: outlook.Remedy + "; " + otherwise,
	}
}

// LastCopies lists the volumes that have all their data on the node, and on no node that is in
// service. Longhorn keeps the node's instance manager from being evicted for them.
func (s Storage) LastCopies(node string) []*foreign.Volume {
	inService := sets.New[string]()
	for _, n := range s.Nodes {
		if n.Name != node && foreign.IsReady(n) && !n.Spec.Unschedulable {
			inService.Insert(n.Name)
		}
	}
	here, elsewhere := sets.New[string](), sets.New[string]()
	for _, replica := range s.Replicas {
		switch {
		case !whole(replica):
		case replica.Spec.NodeID == node:
			here.Insert(replica.Spec.VolumeName)
		case inService.Has(replica.Spec.NodeID):
			elsewhere.Insert(replica.Spec.VolumeName)
		}
	}
	return slices.DeleteFunc(slices.Clone(s.Volumes), func(v *foreign.Volume) bool { return !here.Has(v.Name) || elsewhere.Has(v.Name) })
}

func whole(replica *foreign.Replica) bool {
	return replica.Spec.HealthyAt != "" && replica.Spec.FailedAt == ""
}
