package decide

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/nodestate"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/vms"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// HealthGate stands between the nodes that have finished and the next one. It opens when their VMs
// run, nothing that was healthy at the start is broken, and the plan's soak has passed since.
type HealthGate struct {
	plan *v1beta1.UpgradePlan
	// finished are the nodes that it has not passed yet.
	finished []*Node
}

// NewHealthGate returns the gate for one pass.
func NewHealthGate(plan *v1beta1.UpgradePlan, nodes []*Node) *HealthGate {
	gate := &HealthGate{plan: plan}
	for _, n := range nodes {
		if nodestate.Done(n.Progress) && !n.Progress.Vetted {
			gate.finished = append(gate.finished, n)
		}
	}
	return gate
}

// After names the nodes whose effect the gate is waiting to see. It is empty when the gate is open.
func (g *HealthGate) After() string {
	var names []string
	for _, n := range g.finished {
		names = append(names, n.Name)
	}
	return strings.Join(names, ", ")
}

func (g *HealthGate) soak() time.Duration {
	if option := g.plan.Spec.NodeUpgradeOption; option != nil && option.Soak != nil {
		return option.Soak.Duration
	}
	return 0
}

// SoakNotBegun reports whether the cluster's health is worth a look while the next node is held anyway.
func (g *HealthGate) SoakNotBegun() bool {
	return g.soak() > 0 && slices.ContainsFunc(g.finished, func(n *Node) bool { return n.Progress.HealthySince == 0 })
}

// Blockers returns what keeps the next node from starting, and notes on the finished nodes since when
// the cluster has been healthy. broken is asked for the unhealthy components only if they matter.
func (g *HealthGate) Blockers(next *Node, rec *record.Record, t *timers.Timers, broken func() []v1beta1.Blocker) []v1beta1.Blocker {
	// A node that Rancher asks for again is cordoned, so its own VMs could never start.
	if g.finished == nil || slices.Contains(g.finished, next) {
		return nil
	}
	var trouble []v1beta1.Blocker
	if !options.SkipHealthGate.On(g.plan) {
		if trouble = g.stoppedVMs(rec); trouble == nil {
			trouble = slices.Clone(broken())
		}
	}
	for i := range trouble {
		trouble[i].Reason, trouble[i].Node = reasons.HealthGate, next.Name
		trouble[i].Message = fmt.Sprintf("the node is next, but after %s: %s", g.After(), trouble[i].Message)
		trouble[i].Remedy += "; or go on regardless: kubectl upgradeplan set --skip-health-gate"
	}

	var latest int64
	for _, n := range g.finished {
		if trouble != nil || g.soak() == 0 {
			n.Progress.HealthySince = 0
		} else if n.Progress.HealthySince == 0 {
			n.Progress.HealthySince = t.Now().Unix()
		}
		latest = max(latest, n.Progress.HealthySince)
	}
	ends := time.Unix(latest, 0).Add(g.soak())
	if trouble != nil || !ends.After(t.Now()) {
		return trouble
	}
	t.RecheckIn(ends.Sub(t.Now()))
	return []v1beta1.Blocker{{
		Reason: reasons.Soaking, Object: kube.Nodes.Ref("", next.Name), Node: next.Name,
		Message: fmt.Sprintf("the node is next, and starts at %s if the cluster stays healthy", ends.UTC().Format(time.RFC3339)),
		Remedy:  "to go on sooner: kubectl upgradeplan set --soak 0",
	}}
}

// stoppedVMs names the first VM of each finished node that has yet to run again.
func (g *HealthGate) stoppedVMs(rec *record.Record) (blockers []v1beta1.Blocker) {
	for _, n := range g.finished {
		if off := rec.StoppedVMs[n.Name]; len(off) > 0 && OwesVMs(g.plan, rec) {
			blockers = append(blockers, v1beta1.Blocker{
				Object:  vms.Stopped{ID: off[0]}.Ref(),
				Message: "the VM that was stopped does not run yet",
				Remedy:  "see the plan's blockers about that VM",
			})
		}
	}
	return blockers
}

// Open lets the next nodes start until another has finished.
func (g *HealthGate) Open() {
	for _, n := range g.finished {
		n.Progress.Vetted = true
	}
	g.finished = nil
}
