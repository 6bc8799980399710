// Package evacuate empties a node of its VMs without putting a volume at risk (safety rule 4) or
// stopping a VM that its owner expects to keep running (safety rule 5).
package evacuate

import (
	"context"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// Steps empty a node of a cluster with several. End the subcommand with LastCheck.
// The steps given run while the VMs migrate.
func Steps(upgrade profile.Upgrade, meanwhile ...step.Step) []step.Step {
	e := newEvacuation(upgrade.Runs(profile.MediaPinsVMs), true)
	migrate := step.Step{Name: "migrate-vms", Run: e.waitUntilEmpty}
	return []step.Step{
		{Name: "wait-for-replicas", Run: waitForReplicas},
		{Name: "stop-vms", Run: e.stopPinned},
		step.Together(migrate.Name, append([]step.Step{migrate}, meanwhile...)...),
		{Name: "wait-for-migration-budgets", Run: waitForBudgets},
	}
}

// LastCheck makes sure, just before Rancher gets the node, that the volumes can still spare it.
func LastCheck() step.Step {
	return step.Step{Name: "check-replicas-again", Run: waitForReplicas}
}

// SingleNodeSteps stop every VM of a cluster with one node.
func SingleNodeSteps(upgrade profile.Upgrade) []step.Step {
	e := newEvacuation(upgrade.Runs(profile.MediaPinsVMs), false)
	return []step.Step{
		{Name: "stop-vms", Run: e.stopPinned},
		{Name: "wait-for-vms-to-stop", Run: e.waitUntilEmpty},
	}
}

// Untaint takes back the request to evacuate. The cordon still keeps VMs away.
func Untaint() step.Step {
	return step.Step{Name: "remove-drain-taint", Run: func(ctx context.Context, job *step.Job) error {
		_, err := setTaint(ctx, job, false)
		return err
	}}
}
