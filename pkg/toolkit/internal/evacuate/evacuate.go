// Package evacuate empties a node of its VMs without putting a volume at risk (safety rule 4) or
// stopping a VM that its owner expects to keep running (safety rule 5).
package evacuate

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// Steps empty a node of a cluster with several. End the subcommand with LastCheck.
// The steps given run while the VMs migrate.
func Steps(transition profile.Transition, meanwhile ...step.Step) []step.Step {
	e := newEvacuation(transition.Runs(profile.MediaPinsVMs), true)
	migrate := step.Step{Name: "migrate-vms", Run: func(ctx context.Context, job *step.Job) error {
		if err := markDraining(ctx, job, true); err != nil {
			return err
		}
		return e.waitUntilEmpty(ctx, job)
	}}
	return []step.Step{
		{Name: "wait-for-replicas", Run: waitForReplicas},
		{Name: "stop-vms", Run: e.stopPinned},
		step.Together(migrate.Name, append([]step.Step{migrate}, meanwhile...)...),
	}
}

// LastCheck makes sure, just before Rancher gets the node, that the volumes can still spare it and
// that it is still empty. Only the cordon keeps VMs away, and the drain would kill one that cannot migrate.
func LastCheck(transition profile.Transition) step.Step {
	e := newEvacuation(transition.Runs(profile.MediaPinsVMs), true)
	e.begun = true
	return step.Step{Name: "check-replicas-again", Run: func(ctx context.Context, job *step.Job) error {
		for {
			if err := waitForReplicas(ctx, job); err != nil {
				return err
			}
			e.waited = false
			if err := e.waitUntilEmpty(ctx, job); err != nil || !e.waited {
				return err
			}
		}
	}}
}

// SingleNodeSteps stop every VM of a cluster with one node.
func SingleNodeSteps(transition profile.Transition) []step.Step {
	e := newEvacuation(transition.Runs(profile.MediaPinsVMs), false)
	return []step.Step{
		{Name: "stop-vms", Run: e.stopPinned},
		{Name: "wait-for-vms-to-stop", Run: e.waitUntilEmpty},
	}
}

// StopLateVMs stops the VMs that have been started on a cluster's only node since SingleNodeSteps.
// No cordon keeps them away: it would keep the cluster's own pods from coming back after the reboot.
func StopLateVMs(transition profile.Transition) step.Step {
	e := newEvacuation(transition.Runs(profile.MediaPinsVMs), false)
	e.begun, e.awaitsPods = true, true
	return step.Step{Name: "stop-late-vms", Run: e.waitUntilEmpty}
}

// Untaint takes an earlier release's drain taint off the node. The cordon still keeps VMs away.
func Untaint() step.Step {
	return step.Step{Name: "remove-drain-taint", Run: func(ctx context.Context, job *step.Job) error {
		return markDraining(ctx, job, false)
	}}
}

// markDraining removes the drain taint, by which earlier releases evacuated. If draining, it sets the label
// that steers an evicted manager to another node; a witness needs none.
func markDraining(ctx context.Context, job *step.Job, draining bool) error {
	_, err := kube.Nodes.In(job.Client, "").Edit(ctx, job.NodeName, func(node *corev1.Node) error {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == foreign.DrainTaint })
		if draining && !foreign.IsWitness(node) {
			metav1.SetMetaDataLabel(&node.ObjectMeta, contract.DrainingLabel, "true")
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("change the label or the taints of Node %s: %w", job.NodeName, err)
	}
	return nil
}
