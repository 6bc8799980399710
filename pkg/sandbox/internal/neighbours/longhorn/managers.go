package longhorn

import (
	"context"
	"crypto/sha512"
	"encoding/hex"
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

func managerName(node, image, dataEngine string) string {
	return "instance-manager-" + standin.Digest(node, image, dataEngine)[:32]
}

func checksum(text string) string {
	sum := sha512.Sum512([]byte(text))
	return hex.EncodeToString(sum[:4])
}

func newManager(node, image, dataEngine string) *instanceManager {
	manager := &instanceManager{ObjectMeta: standin.Named(standin.LonghornSystem, managerName(node, image, dataEngine))}
	manager.Labels = map[string]string{
		"longhorn.io/component":              "instance-manager",
		"longhorn.io/node":                   node,
		"longhorn.io/instance-manager-type":  "aio",
		"longhorn.io/data-engine":            dataEngine,
		"longhorn.io/instance-manager-image": "imi-" + checksum(strings.NewReplacer("/", "-", ":", "-").Replace(image)),
	}
	manager.Spec.NodeID, manager.Spec.Image, manager.Spec.Type, manager.Spec.DataEngine = node, image, "aio", dataEngine
	return manager
}

func (c *controller) managersOn(node string) []*instanceManager {
	return c.managers.Select(func(manager *instanceManager) bool { return manager.Spec.NodeID == node })
}

// managerFor returns the running instance manager that an instance has or would
// get on a node, or "". An instance never moves to a newer one while it runs.
func (c *controller) managerFor(node, dataEngine, current string) string {
	name := current
	if name == "" {
		name = managerName(node, c.setting(ImageSetting), dataEngine)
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
	wanted := manager.Spec.Image == c.setting(ImageSetting) && (node == nil || slices.Contains(c.dataEngines(node), manager.Spec.DataEngine))
	outdated := !wanted && len(manager.Status.InstanceEngines)+len(manager.Status.InstanceReplicas) == 0
	switch {
	case outdated && pod == nil:
		return c.managers.Delete(ctx, manager)
	case outdated:
		return c.pods.Delete(ctx, pod)
	case manager.Status.CurrentState == running || !standin.NodeReady(node) || standin.PodSurvives(pod, node):
		return nil
	case pod != nil:
		return c.pods.Delete(ctx, pod)
	case node.Spec.Unschedulable || c.lacksHugepages(manager):
		return nil
	}
	meta := metav1.ObjectMeta{Namespace: manager.Namespace, Name: manager.Name, Labels: manager.Labels, OwnerReferences: managerKind.Owner(manager)}
	pod = standin.Pod(meta, "instance-manager", manager.Spec.Image)
	standin.Bind(pod, node)
	_, err := c.pods.Create(ctx, pod)
	return err
}

// lacksHugepages reports whether the kubelet would refuse the pod: a host has enough for one of v2.
func (c *controller) lacksHugepages(manager *instanceManager) bool {
	return manager.Spec.DataEngine == "v2" && slices.ContainsFunc(c.managersOn(manager.Spec.NodeID), func(other *instanceManager) bool {
		return other.Spec.DataEngine == "v2" && standin.PodAlive(c.pods.Get(other.Namespace, other.Name))
	})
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

// canSpare reports whether nothing is attached to the node, and each of its replicas that the drain
// policy guards has a protected copy elsewhere.
func (c *controller) canSpare(node *corev1.Node, replicas map[string][]*replica) bool {
	if node == nil {
		return true
	}
	for _, manager := range c.managersOn(node.Name) {
		if len(manager.Status.InstanceEngines) > 0 {
			return false
		}
	}
	policy := c.setting("node-drain-policy")
	guarded := func(r *replica) bool {
		return r.Spec.NodeID == node.Name && policy != "always-allow" && (policy != "allow-if-replica-is-stopped" || r.Status.CurrentState == running)
	}
	protectedCopy := func(r *replica) bool {
		host := c.nodes.Get("", r.Spec.NodeID)
		return host != nil && !host.Spec.Unschedulable && r.healthy() && c.budgets.Get(standin.LonghornSystem, c.managerOf(r)) != nil
	}
	for _, ofVolume := range replicas {
		if slices.ContainsFunc(ofVolume, guarded) && !slices.ContainsFunc(ofVolume, protectedCopy) {
			return false
		}
	}
	return true
}
