package clusterupgrade

import (
	"slices"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// Inspection rehearses Steps, which changes nothing, and reports all that would stop them.
func Inspection(transition profile.Transition, repo Repo) []step.Step {
	steps := step.Rehearsed(Steps(transition, repo)...)
	unforeseen := step.Finding{Remedy: "repair what the message names"}
	// The first step reads the release, without which no other can be tried.
	return slices.Concat(steps[:1], step.Inspection(unforeseen, steps[1:]...))
}
