package longhorn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const diskSize = 1 << 40

func newStorageNode(name string) *storageNode {
	node := &storageNode{ObjectMeta: standin.Named(standin.LonghornSystem, name)}
	node.Spec.Name, node.Spec.AllowScheduling = name, true
	node.Spec.Disks = map[string]disk{"default-disk": {Path: "/var/lib/harvester/defaultdisk", AllowScheduling: true}}
	return node
}

// daemons gives the pods of longhorn-manager, by node.
func (c *controller) daemons() map[string]*corev1.Pod {
	byNode := map[string]*corev1.Pod{}
	for _, pod := range c.pods.Select(func(pod *corev1.Pod) bool { return pod.Labels["app"] == "longhorn-manager" && standin.PodAlive(pod) }) {
		byNode[pod.Spec.NodeName] = pod
	}
	return byNode
}

func podReady(pod *corev1.Pod) bool {
	return pod != nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// complaint gives the reason and the message for a node that is not ready.
func (c *controller) complaint(name string, node *corev1.Node, daemon *corev1.Pod) (reason, message string) {
	switch {
	case node == nil:
		return "KubernetesNodeGone", fmt.Sprintf("Kubernetes node missing: node %s has been removed from the cluster", name)
	case !standin.NodeReady(node):
		return "KubernetesNodeNotReady", fmt.Sprintf("Kubernetes node %s not ready", name)
	case podReady(daemon):
		c.seenUp[name] = true
	case !c.seenUp[name]:
		// The cluster has run for a while, but the sandbox starts its pods after its objects.
	case daemon == nil:
		return "ManagerPodMissing", fmt.Sprintf("Manager pod is missing: node %s has no manager pod running on it", name)
	default:
		return "ManagerPodDown", fmt.Sprintf("Node %s is down: manager pod %s is not running", name, daemon.Name)
	}
	return "", ""
}

// syncNode reports the state of the node, its disks and its instance managers. The Node of a host
// that has gone stays, because Longhorn's own webhook refuses to delete one that allows scheduling.
func (c *controller) syncNode(ctx context.Context, storage *storageNode, daemons map[string]*corev1.Pod) error {
	node := c.nodes.Get("", storage.Name)
	reason, message := c.complaint(storage.Name, node, daemons[storage.Name])
	_, err := c.storageNodes.UpdateStatus(ctx, storage, func(storage *storageNode) {
		storage.Status.Conditions.Set("Ready", reason == "", reason, message)
		storage.Status.Conditions.Set("Schedulable", node != nil && !node.Spec.Unschedulable, "", "")
		reportDisks(storage, reason == "")
	})
	// Only a node's own longhorn-manager makes its instance managers.
	if image := c.setting(ImageSetting); image != "" && reason == "" {
		err = errors.Join(err, standin.Each(c.dataEngines(node), func(dataEngine string) error {
			_, err := c.managers.Ensure(ctx, newManager(storage.Name, image, dataEngine))
			return err
		}))
	}
	return errors.Join(err, standin.Each(c.managersOn(storage.Name), func(manager *instanceManager) error {
		state := "error"
		if !standin.NodeReady(node) {
			state = "unknown"
		} else if standin.PodSurvives(c.pods.Get(manager.Namespace, manager.Name), node) {
			state = running
		}
		_, err := c.managers.UpdateStatus(ctx, manager, func(manager *instanceManager) { manager.Status.CurrentState = state })
		return err
	}))
}

func reportDisks(storage *storageNode, nodeReady bool) {
	disks := map[string]diskStatus{}
	for name, spec := range storage.Spec.Disks {
		status := diskStatus{Conditions: storage.Status.Disks[name].Conditions, StorageMaximum: diskSize}
		var notReady, unschedulable string
		if !nodeReady {
			notReady, unschedulable = "NodeNotReady", "NodeNotReady"
		} else if spec.StorageReserved >= diskSize {
			unschedulable = "DiskPressure"
		}
		status.Conditions.Set("Ready", notReady == "", notReady, "")
		status.Conditions.Set("Schedulable", unschedulable == "", unschedulable, "")
		disks[name] = status
	}
	storage.Status.Disks = disks
}

// dataEngines each get an instance manager on the node.
func (c *controller) dataEngines(node *corev1.Node) []string {
	if c.v2Enabled && node != nil && node.Labels["node.longhorn.io/disable-v2-data-engine"] != "true" {
		return []string{"v1", "v2"}
	}
	return []string{"v1"}
}

// takesReplicas reports whether a replica can be placed on the node, or a failed one be used again there.
func (c *controller) takesReplicas(name, dataEngine string) bool {
	node := c.storageNodes.Get(standin.LonghornSystem, name)
	if node == nil || !node.Spec.AllowScheduling || !node.Status.Conditions.IsTrue("Ready") || !node.Status.Conditions.IsTrue("Schedulable") ||
		!slices.Contains(c.dataEngines(c.nodes.Get("", name)), dataEngine) {
		return false
	}
	for name, spec := range node.Spec.Disks {
		if spec.AllowScheduling && node.Status.Disks[name].Conditions.IsTrue("Schedulable") {
			return true
		}
	}
	return false
}

// syncEngineImage deploys the engine of the present release, and makes it the default.
func (c *controller) syncEngineImage(ctx context.Context) error {
	reference := strings.Replace(c.setting(ImageSetting), "longhorn-instance-manager", "longhorn-engine", 1)
	if reference == "" {
		return nil
	}
	if err := standin.SetSetting(ctx, c.settings, standin.LonghornSystem, "default-engine-image", reference); err != nil {
		return err
	}
	image := &engineImage{ObjectMeta: standin.Named(standin.LonghornSystem, "ei-"+checksum(reference))}
	image.Spec.Image = reference
	image, err := c.images.Ensure(ctx, image)
	if err != nil {
		return err
	}
	_, err = c.images.UpdateStatus(ctx, image, func(image *engineImage) {
		image.Status.State = "deployed"
		image.Status.Conditions.Set("ready", true, "", "")
	})
	return err
}
