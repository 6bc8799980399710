package phases

import "github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"

// Stage describes a phase to those who only show a plan's progress.
type Stage struct {
	Name   string
	Active v1beta1.Phase
}

// Stages lists the phases in order. Each lasts until the next one becomes active.
func Stages() []Stage {
	stages := make([]Stage, len(pipeline))
	for i, ph := range pipeline {
		stages[i] = Stage{Name: ph.name, Active: ph.active}
	}
	return stages
}
