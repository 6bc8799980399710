package longhorn

import (
	"context"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

// staleEngine is listed by an instance manager although no such Engine exists.
const staleEngine = "pvc-deleted-e-0"

// syncNode reports the node's state, and that of its instance managers.
func (c *controller) syncNode(ctx context.Context, storage *storageNode) error {
	node := c.nodes.Get("", storage.Name)
	_, err := c.storageNodes.UpdateStatus(ctx, storage, func(storage *storageNode) {
		storage.Status.Conditions.Set("Ready", standin.NodeReady(node), "", "")
		storage.Status.Conditions.Set("Schedulable", node != nil && !node.Spec.Unschedulable, "", "")
	})
	if image := c.setting(ImageSetting); image != "" {
		err = errors.Join(err, standin.Each(c.dataEngines, func(dataEngine string) error {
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

func managerName(node, image, dataEngine string) string {
	return "instance-manager-" + standin.Digest(node, image, dataEngine)[:32]
}

func newManager(node, image, dataEngine string) *instanceManager {
	sum := sha512.Sum512([]byte(strings.Replace(strings.ReplaceAll(image, "/", "-"), ":", "-", 1)))
	manager := &instanceManager{ObjectMeta: standin.Named(standin.LonghornSystem, managerName(node, image, dataEngine))}
	manager.Labels = map[string]string{
		"longhorn.io/component":              "instance-manager",
		"longhorn.io/node":                   node,
		"longhorn.io/instance-manager-type":  "aio",
		"longhorn.io/data-engine":            dataEngine,
		"longhorn.io/instance-manager-image": "imi-" + hex.EncodeToString(sum[:4]),
	}
	manager.Spec.NodeID, manager.Spec.Image, manager.Spec.Type, manager.Spec.DataEngine = node, image, "aio", dataEngine
	return manager
}

func (c *controller) managersOn(node string) []*instanceManager {
	return c.managers.Select(func(manager *instanceManager) bool { return manager.Spec.NodeID == node })
}

// managerFor returns the running instance manager that an instance has or would
// get on a node, or "". An instance never moves to a newer one while it runs.
func (c *controller) managerFor(node, current string) string {
	name := current
	if name == "" {
		name = managerName(node, c.setting(ImageSetting), c.dataEngines[0])
	}
	if manager := c.managers.Get(standin.LonghornSystem, name); manager == nil || manager.Status.CurrentState != running {
		return ""
	}
	return name
}

func (c *controller) listInstances(ctx context.Context, manager *instanceManager) (*instanceManager, error) {
	engines, replicas := map[string]instance{}, map[string]instance{}
	for _, e := range c.engines.Select(func(e *engine) bool { return e.Status.InstanceManagerName == manager.Name }) {
		engines[e.Name] = runningInstance(e.Name)
	}
	for _, r := range c.replicas.Select(func(r *replica) bool { return r.Status.InstanceManagerName == manager.Name }) {
		replicas[r.Name] = runningInstance(r.Name)
	}
	// The stale entry lives in the pod that the cluster began with, and goes with it.
	if _, stale := manager.Status.InstanceEngines[staleEngine]; stale && manager.Status.CurrentState == running {
		engines[staleEngine] = runningInstance(staleEngine)
	}
	return c.managers.UpdateStatus(ctx, manager, func(manager *instanceManager) {
		manager.Status.InstanceEngines, manager.Status.InstanceReplicas = engines, replicas
	})
}

// syncManagerPod runs after the volumes have seen the instance manager's state,
// so that a new pod cannot hide the loss of the old one.
func (c *controller) syncManagerPod(ctx context.Context, manager *instanceManager) error {
	node, pod := c.nodes.Get("", manager.Spec.NodeID), c.pods.Get(manager.Namespace, manager.Name)
	outdated := manager.Spec.Image != c.setting(ImageSetting) && len(manager.Status.InstanceEngines)+len(manager.Status.InstanceReplicas) == 0
	switch {
	case outdated && pod == nil:
		return c.managers.Delete(ctx, manager)
	case outdated:
		return c.pods.Delete(ctx, pod)
	case manager.Status.CurrentState == running || !standin.NodeReady(node) || standin.PodSurvives(pod, node):
		return nil
	case pod != nil:
		return c.pods.Delete(ctx, pod)
	case node.Spec.Unschedulable:
		return nil
	}
	meta := metav1.ObjectMeta{Namespace: manager.Namespace, Name: manager.Name, Labels: manager.Labels, OwnerReferences: managerKind.Owner(manager)}
	_, err := c.pods.Create(ctx, standin.BoundPod(meta, node, "instance-manager", manager.Spec.Image))
	return err
}

// syncBudget keeps an instance manager from being evicted until its cordoned node can be spared.
func (c *controller) syncBudget(ctx context.Context, manager *instanceManager, replicas map[string][]*replica) error {
	node, budget := c.nodes.Get("", manager.Spec.NodeID), c.budgets.Get(manager.Namespace, manager.Name)
	if node != nil && !node.Spec.Unschedulable && manager.Status.CurrentState == running {
		_, err := c.budgets.Ensure(ctx, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: manager.Namespace, Name: manager.Name, OwnerReferences: managerKind.Owner(manager)},
			Spec: policyv1.PodDisruptionBudgetSpec{
				MinAvailable: ptr.To(intstr.FromInt32(1)),
				Selector:     &metav1.LabelSelector{MatchLabels: manager.Labels},
			},
		})
		return err
	}
	if budget != nil && (manager.Status.CurrentState != running || c.canSpare(node, replicas)) {
		return c.budgets.Delete(ctx, budget)
	}
	return nil
}

// canSpare reports whether nothing is attached to the node and each of its running replicas has a protected copy elsewhere.
func (c *controller) canSpare(node *corev1.Node, replicas map[string][]*replica) bool {
	if node == nil {
		return true
	}
	protectedCopy := func(r *replica) bool {
		return r.Spec.NodeID != node.Name && r.healthy() && c.budgets.Get(standin.LonghornSystem, r.Status.InstanceManagerName) != nil
	}
	for _, manager := range c.managersOn(node.Name) {
		if len(manager.Status.InstanceEngines) > 0 {
			return false
		}
	}
	for _, ofVolume := range replicas {
		runsHere := slices.ContainsFunc(ofVolume, func(r *replica) bool { return r.Spec.NodeID == node.Name && r.Status.CurrentState == running })
		if runsHere && !slices.ContainsFunc(ofVolume, protectedCopy) {
			return false
		}
	}
	return true
}
