// Package harvester stands in for those of Harvester's own controllers that an upgrade meets: the
// handling of nodes that are down, backup schedules, and the collection of an upgrade's logs.
package harvester

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const (
	groupVersion = "harvesterhci.io/v1beta1"
	stateLabel   = "harvesterhci.io/upgradeState"

	drained corev1.NodeConditionType = "Drained"
)

var (
	upgradeKind = standin.Kind{APIVersion: groupVersion, Name: "Upgrade"}
	planKind    = standin.Kind{APIVersion: "management.harvesterhci.io/v1beta1", Name: "UpgradePlan"}

	drainTaint        = corev1.Taint{Key: "kubevirt.io/drain", Effect: corev1.TaintEffectNoSchedule}
	outOfServiceTaint = corev1.Taint{Key: corev1.TaintNodeOutOfService, Effect: corev1.TaintEffectNoExecute}

	beforePlansCounted = regexp.MustCompile(`^v?1\.9\.0-rc[123]$`)
)

type upgrade struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		UpgradeLog string             `json:"upgradeLog,omitempty"`
		Conditions standin.Conditions `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type plan struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		CurrentPhase string `json:"currentPhase"`
	} `json:"status"`
}

// resetPolicy is the Setting vm-force-reset-policy. Its times are in seconds.
type resetPolicy struct {
	Enable           bool `json:"enable"`
	Period           int  `json:"period"`
	MigrationTimeout int  `json:"vmMigrationTimeout"`
}

// Register adds the stand-in's loops to the cluster, but for that of RegisterLogs.
func Register(cluster *standin.Cluster, _ *scenario.Scenario) {
	d := &nodeDown{
		upgrades: standin.Client[upgrade](cluster, upgradeKind),
		plans:    standin.Client[plan](cluster, planKind),
	}
	d.loop = cluster.NewLoop("node-down", d.sync)
	d.nodes = standin.Watch[corev1.Node](d.loop, standin.Nodes)
	d.settings = standin.Watch[standin.Setting](d.loop, standin.HarvesterSettings)
	registerEviction(cluster)
	registerSchedules(cluster)
}

// nodeDown taints a node that is down, and takes the same taints off any node that is Ready.
type nodeDown struct {
	loop     *standin.Loop
	nodes    *standin.Store[corev1.Node]
	settings *standin.Store[standin.Setting]
	upgrades *standin.Store[upgrade]
	plans    *standin.Store[plan]

	running string
	// handled is each Node's resourceVersion as last dealt with. Nothing but a change to the Node,
	// or Harvester's restart, brings it back: not even the end of the upgrade that it was skipped for.
	handled map[string]string
}

func (d *nodeDown) sync(ctx context.Context) error {
	version := d.settings.Get("", "server-version")
	if version == nil {
		return nil
	}
	if d.handled == nil || version.Value != d.running {
		d.running, d.handled = version.Value, map[string]string{}
	}
	return standin.Each(d.nodes.List(), func(node *corev1.Node) error {
		if d.handled[node.Name] == node.ResourceVersion {
			return nil
		}
		again, err := d.handle(ctx, node)
		if err == nil && !again {
			d.handled[node.Name] = node.ResourceVersion
		}
		return err
	})
}

func (d *nodeDown) handle(ctx context.Context, node *corev1.Node) (again bool, err error) {
	ready := condition(node, corev1.NodeReady)
	marked := has(node, drainTaint) || has(node, outOfServiceTaint) || condition(node, drained) != nil
	if ready == nil || ready.Status == corev1.ConditionFalse || ready.Status == corev1.ConditionTrue && !marked {
		return false, nil
	}
	if off, err := d.switchedOff(ctx); err != nil || off {
		return false, err
	}
	if ready.Status == corev1.ConditionTrue {
		return false, d.unmark(ctx, node)
	}
	policy, err := d.policy()
	switch draining := condition(node, drained); {
	case err != nil || !policy.Enable:
		return false, err
	case !has(node, drainTaint):
		return d.markAt(ctx, ready.LastTransitionTime.Add(time.Duration(policy.Period)*time.Second), node, drainTaint, corev1.ConditionFalse, "HarvesterNodeIsDraining")
	case draining == nil:
		return false, fmt.Errorf("node %s is down with somebody else's taint %s, on which Harvester panics", node.Name, drainTaint.Key)
	case !has(node, outOfServiceTaint):
		return d.markAt(ctx, draining.LastTransitionTime.Add(time.Duration(policy.MigrationTimeout)*time.Second), node, outOfServiceTaint, corev1.ConditionTrue, "HarvesterNodeIsDrained")
	}
	return false, nil
}

// switchedOff holds for an open Upgrade and, in newer releases, for any plan that has not ended.
func (d *nodeDown) switchedOff(ctx context.Context) (bool, error) {
	open := func(state string) bool { return state != "Succeeded" && state != "Failed" }
	upgrades, err := d.upgrades.FetchAll(ctx, standin.HarvesterSystem)
	if err != nil || slices.ContainsFunc(upgrades, func(u *upgrade) bool { return open(u.Labels[stateLabel]) }) {
		return true, err
	}
	if scenario.ReleaseOf(d.running).Line() < 9 || beforePlansCounted.MatchString(d.running) {
		return false, nil
	}
	plans, err := d.plans.FetchAll(ctx, metav1.NamespaceNone)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return slices.ContainsFunc(plans, func(p *plan) bool { return open(p.Status.CurrentPhase) }), err
}

func (d *nodeDown) policy() (resetPolicy, error) {
	setting := d.settings.Get("", "vm-force-reset-policy")
	if setting == nil || setting.Value == "" {
		return resetPolicy{Enable: true, Period: 15, MigrationTimeout: 180}, nil
	}
	policy := resetPolicy{MigrationTimeout: 180}
	if err := json.Unmarshal([]byte(setting.Value), &policy); err != nil {
		return policy, fmt.Errorf("decode Setting %s: %w", setting.Name, err)
	}
	return policy, nil
}

// markAt writes the condition before the taint, so that a conflict between the two leaves no taint without it.
func (d *nodeDown) markAt(ctx context.Context, moment time.Time, node *corev1.Node, taint corev1.Taint, status corev1.ConditionStatus, reason string) (again bool, err error) {
	if !d.loop.Reached(moment) {
		return true, nil
	}
	node, err = d.nodes.UpdateStatus(ctx, node, func(node *corev1.Node) {
		if known := condition(node, drained); known == nil || known.Status != status {
			dropDrained(node)
			node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
				Type: drained, Status: status, Reason: reason, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
			})
		}
	})
	if err == nil {
		_, err = d.nodes.Update(ctx, node, func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, taint) })
	}
	return false, err
}

func (d *nodeDown) unmark(ctx context.Context, node *corev1.Node) error {
	node, err := d.nodes.Update(ctx, node, func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Key == drainTaint.Key || taint.Key == outOfServiceTaint.Key
		})
	})
	if err == nil {
		_, err = d.nodes.UpdateStatus(ctx, node, dropDrained)
	}
	return err
}

func dropDrained(node *corev1.Node) {
	node.Status.Conditions = slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == drained })
}

func condition(node *corev1.Node, conditionType corev1.NodeConditionType) *corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == conditionType }); i >= 0 {
		return &node.Status.Conditions[i]
	}
	return nil
}

func has(node *corev1.Node, taint corev1.Taint) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(other corev1.Taint) bool { return other.Key == taint.Key })
}

// registerEviction plays what Kubernetes makes of a node that is out of service: each pod that does
// not tolerate that is deleted, without waiting for the kubelet.
func registerEviction(cluster *standin.Cluster) {
	var nodes *standin.Store[corev1.Node]
	var pods *standin.Store[corev1.Pod]
	outOfService := func(node *corev1.Node) bool { return has(node, outOfServiceTaint) }
	loop := cluster.NewLoop("out-of-service", func(ctx context.Context) error {
		return standin.Each(nodes.Select(outOfService), func(node *corev1.Node) error {
			return standin.Each(pods.Select(func(pod *corev1.Pod) bool {
				return pod.Spec.NodeName == node.Name && !scheduling.TolerationsTolerateTaint(pod.Spec.Tolerations, &outOfServiceTaint)
			}), func(pod *corev1.Pod) error { return pods.Delete(ctx, pod) })
		})
	})
	nodes, pods = standin.WatchSome(loop, standin.Nodes, outOfService), standin.Watch[corev1.Pod](loop, standin.Pods)
}
