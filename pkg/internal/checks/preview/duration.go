package preview

import (
	"fmt"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/record/history"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

// Range is a span of seconds.
type Range struct {
	Least int64 `json:"leastSeconds"`
	Most  int64 `json:"mostSeconds"`
}

func (r Range) plus(other Range) Range { return Range{r.Least + other.Least, r.Most + other.Most} }

// Duration is how long the work takes, without the waits for the operator or the window.
type Duration struct {
	// Prepare ends at the point of no return, and Disrupt begins there.
	Prepare Range `json:"prepare"`
	Disrupt Range `json:"disrupt"`
	Total   Range `json:"total"`
	// Basis says where the figures come from. Plan names the last upgrade, if they come from that.
	Basis string `json:"basis"`
	Plan  string `json:"plan,omitempty"`
}

// pace has the time of the preparation, of one node, and of all else.
type pace struct{ prepare, node, rest Range }

const minute = 60

// published spans the runs that docs/plugin.md cites, in whole minutes.
var published = pace{prepare: Range{12 * minute, 32 * minute}, node: Range{13 * minute, 22 * minute}, rest: Range{14 * minute, 18 * minute}}

const publishedBasis = "three published runs on one and three nodes"

// paceOf widens one run's times, because no two releases take the same.
func paceOf(last *history.Times) pace {
	widen := func(least, most time.Duration) Range {
		return Range{int64(least.Seconds() * 0.75), int64(most.Seconds()*1.5) + 1}
	}
	var prepare, rest, turns time.Duration
	part := &prepare
	for _, phase := range upgradeplan.Phases {
		if phase.Active == v1beta1.PhaseClusterUpgrading {
			part = &rest
		}
		if phase.Active != v1beta1.PhaseNodeUpgrading {
			*part += last.Phases[phase.Name]
		}
	}
	for _, turn := range last.Nodes {
		turns += turn
	}
	// The phase also has the time between two turns. With workers side by side it is less than their sum.
	count := time.Duration(len(last.Nodes))
	return pace{prepare: widen(prepare, prepare), rest: widen(rest, rest), node: widen(turns/count, max(turns, last.Phases["NodeUpgrade"])/count)}
}

func (f facts) duration(p *Preview) Duration {
	speed, d := published, Duration{Basis: publishedBasis + "; this cluster has no earlier upgrade on record"}
	switch {
	case f.lastErr != nil:
		d.Basis = fmt.Sprintf("%s; this cluster's history cannot be read: %v", publishedBasis, f.lastErr)
	case f.last != nil && len(f.last.Nodes) > 0:
		speed, d.Plan = paceOf(f.last), f.last.Plan
		d.Basis = fmt.Sprintf("this cluster's last upgrade (%s to %s, on %s), from a quarter less to a half more",
			f.last.From, f.last.To, f.last.Ended.UTC().Format(time.DateOnly))
	}
	// At worst Rancher ignores the choice of workers, and they go one at a time.
	var rounds Range
	for i, node := range p.Nodes {
		if node.Done {
			continue
		}
		if rounds.Most++; i == 0 || node.Turn != p.Nodes[i-1].Turn {
			rounds.Least++
		}
	}
	var soak int64
	if option := p.Spec.NodeUpgradeOption; option != nil && option.Soak != nil {
		soak = int64(option.Soak.Seconds())
	}
	d.Prepare, d.Disrupt = speed.prepare, speed.rest
	if f.Resumes != nil {
		// Any part of these may be done already.
		d.Prepare.Least, d.Disrupt.Least = 0, 0
	}
	d.Disrupt = d.Disrupt.plus(Range{
		rounds.Least*speed.node.Least + max(0, rounds.Least-1)*soak,
		rounds.Most*speed.node.Most + max(0, rounds.Most-1)*soak,
	})
	d.Total = d.Prepare.plus(d.Disrupt)
	return d
}
