// Package longhorn stands in for Longhorn. A volume is attached where its pod is.
// Replicas run in a node's instance manager, fail when its pod goes, and rebuild
// when the pod is back, which is not before the node is Ready and uncordoned.
package longhorn

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// ImageSetting names the image of new instance managers. Deploying Harvester's chart sets it.
const ImageSetting = "default-instance-manager-image"

type controller struct {
	loop      *standin.Loop
	behaviour scenario.Longhorn
	v2Enabled bool
	// seenUp has the nodes whose longhorn-manager has been ready in this run.
	seenUp map[string]bool
	// placements has the nodes that the scenario wants a new volume's replicas on, by volume.
	placements map[string][]string

	nodes        *standin.Store[corev1.Node]
	pods         *standin.Store[corev1.Pod]
	claims       *standin.Store[corev1.PersistentVolumeClaim]
	budgets      *standin.Store[policyv1.PodDisruptionBudget]
	settings     *standin.Store[standin.Setting]
	storageNodes *standin.Store[storageNode]
	managers     *standin.Store[instanceManager]
	images       *standin.Store[engineImage]
	volumes      *standin.Store[volume]
	engines      *standin.Store[engine]
	replicas     *standin.Store[replica]
}

// Register adds the stand-in's loop to the cluster.
func Register(cluster *standin.Cluster, s *scenario.Scenario) {
	c := &controller{behaviour: s.Longhorn, seenUp: map[string]bool{}, placements: map[string][]string{}}
	for _, vm := range s.VMs {
		c.placements[vm.Volume()] = vm.ReplicaNodes
	}
	for _, volume := range s.Volumes {
		c.placements[volume.Name] = volume.ReplicaNodes
	}
	c.v2Enabled = s.Settings["longhorn-v2-data-engine-enabled"] == "true"
	c.loop = cluster.NewLoop("Longhorn", c.sync)
	c.nodes = standin.Watch[corev1.Node](c.loop, standin.Nodes)
	c.pods = standin.WatchSome(c.loop, standin.Pods, func(pod *corev1.Pod) bool {
		return pod.Namespace == standin.LonghornSystem || len(claimsOf(pod)) > 0
	})
	c.claims = standin.Watch[corev1.PersistentVolumeClaim](c.loop, standin.Claims)
	c.budgets = standin.Watch[policyv1.PodDisruptionBudget](c.loop, budgetKind)
	c.settings = standin.Watch[standin.Setting](c.loop, standin.LonghornSettings)
	c.storageNodes = standin.Watch[storageNode](c.loop, nodeKind)
	c.managers = standin.Watch[instanceManager](c.loop, managerKind)
	c.images = standin.Watch[engineImage](c.loop, imageKind)
	c.volumes = standin.Watch[volume](c.loop, volumeKind)
	c.engines = standin.Watch[engine](c.loop, engineKind)
	c.replicas = standin.Watch[replica](c.loop, replicaKind)
}

func (c *controller) sync(ctx context.Context) error {
	daemons := c.daemons()
	// Volumes must not act on an instance manager whose failure is not on record yet.
	if err := standin.Each(c.storageNodes.List(), func(node *storageNode) error { return c.syncNode(ctx, node, daemons) }); err != nil {
		return err
	}
	if err := c.syncEngineImage(ctx); err != nil {
		return err
	}
	users, replicas := c.usersByVolume(), c.replicasByVolume()
	if err := standin.Each(c.volumes.List(), func(v *volume) error { return c.syncVolume(ctx, v, users[v.Name], replicas[v.Name]) }); err != nil {
		return err
	}
	replicas = c.replicasByVolume()
	return standin.Each(c.managers.List(), func(manager *instanceManager) error {
		manager, err := c.listInstances(ctx, manager)
		if err != nil {
			return err
		}
		return errors.Join(c.syncBudget(ctx, manager, replicas), c.syncManagerPod(ctx, manager))
	})
}

func (c *controller) setting(name string) string {
	if setting := c.settings.Get(standin.LonghornSystem, name); setting != nil {
		return setting.Value
	}
	return ""
}

// users are a volume's claim and the pods that are placed with it.
type users struct {
	claim *corev1.PersistentVolumeClaim
	pods  []*corev1.Pod
}

func (c *controller) usersByVolume() map[string]users {
	byVolume := map[string]users{}
	for _, claim := range c.claims.List() {
		byVolume[claim.Spec.VolumeName] = users{claim: claim}
	}
	for _, pod := range c.pods.Select(standin.PodAlive) {
		for _, name := range claimsOf(pod) {
			if claim := c.claims.Get(pod.Namespace, name); claim != nil && pod.Spec.NodeName != "" {
				byVolume[claim.Spec.VolumeName] = users{claim, append(byVolume[claim.Spec.VolumeName].pods, pod)}
			}
		}
	}
	return byVolume
}

// node returns where the volume is wanted. In a migration that is the source, for as long as its pod lives.
func (u users) node(current string) string {
	switch {
	case len(u.pods) == 0:
		return ""
	case slices.ContainsFunc(u.pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == current }):
		return current
	}
	return u.pods[0].Spec.NodeName
}

func (c *controller) replicasByVolume() map[string][]*replica {
	byVolume := map[string][]*replica{}
	for _, r := range c.replicas.List() {
		byVolume[r.Spec.VolumeName] = append(byVolume[r.Spec.VolumeName], r)
	}
	return byVolume
}

func claimsOf(pod *corev1.Pod) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}
