package planner

import (
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
)

type tier struct {
	name        string
	members     []member
	concurrency string
	options     drainOptions
}

// tiers sorts the members into the groups that Rancher upgrades strictly one after another.
func tiers(members []member, strategy upgradeStrategy, bootstrapAlone bool) []tier {
	members = slices.Clone(members)
	take := func(wanted func(member) bool) []member {
		taken := slices.DeleteFunc(slices.Clone(members), func(m member) bool { return !wanted(m) })
		members = slices.DeleteFunc(members, wanted)
		return taken
	}
	withRole := func(label string) func(member) bool {
		return func(m member) bool { return m.hasRole(label) }
	}
	return []tier{
		{"bootstrap", take(func(m member) bool { return bootstrapAlone && m.hasRole(initNodeLabel) }), "1", strategy.ControlPlaneDrainOptions},
		{"etcd", take(withRole(etcdLabel)), "1", strategy.ControlPlaneDrainOptions},
		{"control plane", take(withRole(controlPlaneLabel)), strategy.ControlPlaneConcurrency, strategy.ControlPlaneDrainOptions},
		{"worker", take(withRole(workerLabel)), strategy.WorkerConcurrency, strategy.WorkerDrainOptions},
	}
}

// slots returns how many members may be unavailable at once.
func (t tier) slots() (int, error) {
	switch t.concurrency {
	case "":
		return 1, nil
	case "0":
		return math.MaxInt32, nil
	}
	concurrency := intstr.Parse(t.concurrency)
	slots, err := intstr.GetScaledValueFromIntOrPercent(&concurrency, len(t.members), true)
	if err != nil {
		return 0, fmt.Errorf("concurrency of the %s tier: %w", t.name, err)
	}
	return slots, nil
}
