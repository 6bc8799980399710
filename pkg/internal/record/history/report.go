package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

// Report is the account of one upgrade, through all its plans. Its JSON is what the plugin prints.
type Report struct {
	// Plan and State are the last plan's.
	Plan  string         `json:"plan"`
	State progress.State `json:"state"`
	Timed
	Before v1beta1.ReleaseMetadata `json:"before"`
	After  v1beta1.ReleaseMetadata `json:"after"`
	Plans  []Attempt               `json:"plans"`
	// Nodes come in the order of their turns, and then those that have had none.
	Nodes []Node `json:"nodes,omitempty"`
	// VMs are those that were moved or stopped, by name.
	VMs   []VM   `json:"vms,omitempty"`
	Waits []Wait `json:"waits,omitempty"`

	// Each event is in one of these lists.
	Decisions  []Event `json:"decisions,omitempty"`
	Membership []Event `json:"membership,omitempty"`
	Healed     []Event `json:"healed,omitempty"`
	Warnings   []Event `json:"warnings,omitempty"`
	Notes      []Event `json:"notes,omitempty"`

	Health Health   `json:"health"`
	Gaps   []string `json:"gaps,omitempty"`
}

// Timed is a span with its length, which is zero unless both ends are known.
type Timed struct {
	Span
	Seconds int64 `json:"seconds"`
}

func timed(span Span) Timed { return Timed{span, int64(span.Took().Seconds())} }

// Attempt is one plan of the upgrade.
type Attempt struct {
	Name    string         `json:"name"`
	State   progress.State `json:"state"`
	Message string         `json:"message,omitempty"`
	Timed
	// Options are those that it ended with.
	Options map[string]string `json:"options,omitempty"`
	Phases  []TimedPhase      `json:"phases,omitempty"`
}

// TimedPhase is a phase of one plan.
type TimedPhase struct {
	Name string `json:"name"`
	Timed
}

// Node is a node's turn, which may have taken several plans.
type Node struct {
	Name  string            `json:"name"`
	State v1beta1.NodeState `json:"state,omitempty"`
	Left  bool              `json:"left,omitempty"`
	Timed
	// Migrated and Stopped count its VMs.
	Migrated int `json:"migrated"`
	Stopped  int `json:"stopped"`
}

// VM is what the upgrade did to one VM.
type VM struct {
	// Name is namespace/name.
	Name       string      `json:"name"`
	Migrations []Migration `json:"migrations,omitempty"`
	Outages    []Outage    `json:"outages,omitempty"`
	// SecondsOff adds up the outages that have ended.
	SecondsOff int64 `json:"secondsOff"`
}

var (
	membership = sets.New("NodeRemoved", "NodeJoined")
	healings   = sets.New("DisruptionBudgetDeleted", "HelmReleaseRolledBack", "HostJobRetriggered", "DrainHooksRestored", "NodeBackInService")
)

// join takes the plans of one upgrade, oldest first.
func join(plans []*Plan) Report {
	first, last := plans[0], plans[len(plans)-1]
	r := Report{Plan: last.Name, State: last.State, Timed: timed(Span{first.Started, last.Ended}), Before: first.Before, Health: last.Health}
	if first.upgradeID() != string(first.UID) {
		r.Gaps = append(r.Gaps, fmt.Sprintf("Plan %s resumed an earlier plan, of which nothing is known.", first.Name))
	}
	var migrations []Migration
	var outages []Outage
	for _, plan := range plans {
		attempt := Attempt{Name: plan.Name, State: plan.State, Message: plan.Message, Timed: timed(plan.Span), Options: plan.Options}
		for _, phase := range plan.Phases {
			attempt.Phases = append(attempt.Phases, TimedPhase{phase.Name, timed(phase.Span)})
		}
		// Only a plan that has read the ISO knows more than a name.
		if r.After.OS == "" {
			r.After = plan.After
		}
		r.Plans, r.Waits, r.Gaps = append(r.Plans, attempt), append(r.Waits, plan.Waits...), append(r.Gaps, plan.Gaps...)
		migrations, outages = append(migrations, plan.Migrations...), append(outages, plan.Outages...)
		for _, event := range plan.Events {
			event.ID = ""
			list := r.listFor(event)
			*list = append(*list, event)
		}
	}
	r.addVMs(distinctMigrations(migrations), distinctOutages(outages))
	r.addNodes(plans)
	return r
}

func (r *Report) listFor(event Event) *[]Event {
	switch {
	case decisions.Has(event.Reason):
		return &r.Decisions
	case membership.Has(event.Reason):
		return &r.Membership
	case healings.Has(event.Reason):
		return &r.Healed
	case event.Warning:
		return &r.Warnings
	}
	return &r.Notes
}

// distinctOutages lets a later plan say how an outage ended that an earlier one left open.
func distinctOutages(outages []Outage) (distinct []Outage) {
	slices.SortStableFunc(outages, byVM)
	for _, outage := range outages {
		if last := len(distinct) - 1; last < 0 || !distinct[last].sameStop(outage) {
			distinct = append(distinct, outage)
		} else if distinct[last].Outcome == "" {
			distinct[last].Ended, distinct[last].Outcome = outage.Ended, outage.Outcome
		}
	}
	return distinct
}

func (r *Report) addVMs(migrations []Migration, outages []Outage) {
	byName := map[string]*VM{}
	vm := func(name string) *VM {
		if byName[name] == nil {
			byName[name] = &VM{Name: name}
		}
		return byName[name]
	}
	for _, migration := range migrations {
		vm := vm(migration.VM)
		vm.Migrations = append(vm.Migrations, migration)
	}
	for _, outage := range outages {
		vm := vm(outage.VM)
		vm.Outages, vm.SecondsOff = append(vm.Outages, outage), vm.SecondsOff+timed(outage.Span).Seconds
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		r.VMs = append(r.VMs, *byName[name])
	}
}

func (r *Report) addNodes(plans []*Plan) {
	turns, unknown := map[string]Turn{}, sets.New[string]()
	for _, plan := range plans {
		for name, next := range plan.Nodes {
			turn := turns[name]
			// A plan that resumes starts each node's state afresh.
			if progress.Begun(next.State) || !progress.Begun(turn.State) {
				turn.State = cmp.Or(next.State, turn.State)
			}
			turn.Span, turn.Left = Span{earliest(turn.Started, next.Started), cmp.Or(turn.Ended, next.Ended)}, next.Left
			if turns[name] = turn; next.MigrationsUnknown {
				unknown.Insert(name)
			}
		}
		// A node that was deleted between two plans is not in the second.
		for name, turn := range turns {
			if _, listed := plan.Nodes[name]; !listed && plan.State == progress.Succeeded && len(plan.Nodes) > 0 {
				turn.Left = true
				turns[name] = turn
			}
		}
	}
	if unknown.Len() > 0 {
		r.Gaps = append(r.Gaps, "The pre-drain Jobs did not list all migrations off "+textutil.List(sets.List(unknown), 10)+".")
	}

	migrated, stopped := map[string]int{}, map[string]int{}
	for _, vm := range r.VMs {
		for _, migration := range vm.Migrations {
			if !migration.Failed {
				migrated[migration.From]++
			}
		}
		for _, outage := range vm.Outages {
			stopped[outage.Node]++
		}
	}
	var rest []Node
	for _, name := range slices.Sorted(maps.Keys(turns)) {
		turn := turns[name]
		node := Node{Name: name, State: turn.State, Left: turn.Left, Timed: timed(turn.Span), Migrated: migrated[name], Stopped: stopped[name]}
		if turn.Started.IsZero() {
			rest = append(rest, node)
		} else {
			r.Nodes = append(r.Nodes, node)
		}
	}
	slices.SortStableFunc(r.Nodes, func(a, b Node) int { return cmp.Or(a.Started.Compare(b.Started), a.Ended.Compare(b.Ended)) })
	r.Nodes = append(r.Nodes, rest...)
}
