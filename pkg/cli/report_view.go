package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/record/history"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
	"github.com/harvester/upgrade-manager/pkg/internal/util/textutil"
)

// account lays a report out. The migrations, which may be thousands, come last.
func account(d *document, r history.Report) string {
	d.title(fmt.Sprintf("Upgrade%s to %s: %s", prefixed(" from ", r.Before.Harvester), r.After.Harvester, r.State))
	accountSummary(d, r)
	if len(r.Gaps) > 0 {
		d.heading("Not known")
		for _, gap := range r.Gaps {
			d.paragraph(gap)
		}
	}
	accountVersions(d, r)
	for _, plan := range r.Plans {
		accountPlan(d, plan)
	}
	accountNodes(d, r.Nodes)
	accountOutages(d, r.VMs)
	accountEvents(d, "Pauses, approvals and overrides", r.Decisions)
	var waits [][]string
	for _, wait := range r.Waits {
		waits = append(waits, []string{wait.Reason, cmp.Or(wait.Node, "-"), dated(wait.Started), lasted(wait.Span)})
	}
	accountTable(d, "Waits", []string{"Reason", "Node", "Started", "Time"}, waits)
	accountEvents(d, "Nodes that left or joined", r.Membership)
	accountEvents(d, "Healed", r.Healed)
	accountEvents(d, "Warnings", r.Warnings)
	accountEvents(d, "Notes", r.Notes)
	accountHealth(d, r)
	accountMigrations(d, r.VMs)
	return d.String()
}

func dated(at time.Time) string {
	if at.IsZero() {
		return "-"
	}
	return at.UTC().Format("Jan 02 15:04:05")
}

func lasted(span history.Span) string {
	if span.Started.IsZero() || span.Ended.IsZero() {
		return "-"
	}
	return brief(int64(span.Took().Seconds()))
}

func accountTable(d *document, heading string, header []string, rows [][]string) {
	if len(rows) > 0 {
		d.heading(heading)
		d.table(append([][]string{header}, rows...))
	}
}

func accountSummary(d *document, r history.Report) {
	const whole = "2006-01-02 15:04:05 UTC"
	ended := ""
	if !r.Ended.IsZero() {
		ended = r.Ended.Format(whole) + ", after " + brief(r.Seconds)
	}
	var upgraded, left int
	for _, node := range r.Nodes {
		if node.Left {
			left++
		} else if turnOf(node).Upgraded() {
			upgraded++
		}
	}
	nodes := ""
	if len(r.Nodes) > 0 {
		nodes = fmt.Sprintf("%d of %d upgraded", upgraded, len(r.Nodes)-left)
	}
	if left > 0 {
		nodes += fmt.Sprintf("; %d left the cluster", left)
	}
	var migrated, stopped int
	var longest int64
	var off, givenUp []string
	for _, vm := range r.VMs {
		if slices.ContainsFunc(vm.Migrations, func(m history.Migration) bool { return !m.Failed }) {
			migrated++
		}
		if len(vm.Outages) > 0 {
			stopped, longest = stopped+1, max(longest, vm.SecondsOff)
		}
		if slices.ContainsFunc(vm.Outages, func(o history.Outage) bool { return o.Outcome == "" }) {
			off = append(off, vm.Name)
		} else if len(vm.Outages) > 0 && !slices.Contains([]history.Outcome{history.Restarted, history.Deleted}, vm.Outages[len(vm.Outages)-1].Outcome) {
			givenUp = append(givenUp, vm.Name)
		}
	}
	vms := fmt.Sprintf("%d migrated, %d stopped", migrated, stopped)
	if longest > 0 && givenUp != nil {
		vms += "; the longest was off for at least " + brief(longest)
	} else if longest > 0 {
		vms += "; the longest was off for " + brief(longest)
	}
	offLabel := "Off now"
	if r.State == progress.Succeeded || r.State == progress.Failed {
		offLabel = "Left off"
	}
	var plans []string
	for _, plan := range r.Plans {
		plans = append(plans, plan.Name)
	}
	d.entries([2]string{offLabel, textutil.List(off, 10)}, [2]string{"Not seen to start", textutil.List(givenUp, 10)},
		[2]string{"Plans", strings.Join(plans, ", ")},
		[2]string{"Started", r.Started.Format(whole)}, [2]string{"Ended", ended}, [2]string{"Nodes", nodes}, [2]string{"VMs", vms},
		[2]string{"Events", count(len(r.Warnings), "warning") + ", " + count(len(r.Healed), "repair")}, [2]string{"Health", healthVerdict(r)})
}

func accountVersions(d *document, r history.Report) {
	var rows [][]string
	for _, row := range [][]string{
		{"Harvester", r.Before.Harvester, r.After.Harvester}, {"OS", r.Before.OS, r.After.OS},
		{"Kubernetes", r.Before.Kubernetes, r.After.Kubernetes}, {"Rancher", r.Before.Rancher, r.After.Rancher},
	} {
		if row[1] != "" || row[2] != "" {
			rows = append(rows, []string{row[0], cmp.Or(row[1], "unknown"), cmp.Or(row[2], "unknown")})
		}
	}
	after := "Target"
	if r.State == progress.Succeeded {
		after = "After"
	}
	accountTable(d, "Versions", []string{"Component", "Before", after}, rows)
}

func accountPlan(d *document, plan history.Attempt) {
	d.heading("Plan " + plan.Name)
	state := string(plan.State)
	if !plan.Ended.IsZero() {
		state += " after " + brief(plan.Seconds)
	}
	var options []string
	for _, option := range slices.Sorted(maps.Keys(plan.Options)) {
		options = append(options, option+"="+textutil.Truncate(plan.Options[option], 60))
	}
	d.entries([2]string{"State", state}, [2]string{"Cause", plan.Message}, [2]string{"Options", strings.Join(options, "; ")})
	rows := [][]string{{"Phase", "Started", "Time"}}
	for _, phase := range plan.Phases {
		rows = append(rows, []string{phase.Name, dated(phase.Started), lasted(phase.Span)})
	}
	if len(rows) > 1 {
		d.table(rows)
	}
}

func turnOf(node history.Node) progress.Node {
	return progress.Node{NodeUpgradeStatus: v1beta1.NodeUpgradeStatus{State: node.State}}
}

func accountNodes(d *document, nodes []history.Node) {
	var rows [][]string
	for _, node := range nodes {
		state := "not begun"
		switch turn := turnOf(node); {
		case node.Left:
			state = "left"
		case turn.Upgraded():
			state = "done"
		case turn.Failed():
			state = "failed"
		case turn.UnderWay():
			state = "begun"
		}
		rows = append(rows, []string{node.Name, state, dated(node.Started), lasted(node.Span), strconv.Itoa(node.Migrated), strconv.Itoa(node.Stopped)})
	}
	accountTable(d, "Nodes", []string{"Node", "State", "Started", "Time", "Migrated", "Stopped"}, rows)
}

var outcomeWords = map[history.Outcome]string{
	"": "still off", history.Restarted: "restarted", history.LeftToOwner: "left to its owner", history.Deleted: "deleted",
	history.Released: "released", history.Unseen: "unknown",
}

func accountOutages(d *document, vms []history.VM) {
	var rows [][]string
	for _, vm := range vms {
		for _, outage := range vm.Outages {
			rows = append(rows, []string{vm.Name, outage.Node, dated(outage.Started), lasted(outage.Span), cmp.Or(outcomeWords[outage.Outcome], string(outage.Outcome))})
		}
	}
	accountTable(d, "Stopped VMs", []string{"VM", "Node", "Stopped", "Off for", "Then"}, rows)
}

func accountMigrations(d *document, vms []history.VM) {
	var rows [][]string
	for _, vm := range vms {
		for _, m := range vm.Migrations {
			to := cmp.Or(m.To, "-")
			if m.Failed {
				to = "(failed)"
			}
			rows = append(rows, []string{vm.Name, m.From, to, dated(m.Started), lasted(m.Span)})
		}
	}
	accountTable(d, "Migrations", []string{"VM", "From", "To", "Started", "Time"}, rows)
}

func accountEvents(d *document, heading string, events []history.Event) {
	if len(events) == 0 {
		return
	}
	var entries [][2]string
	for _, event := range events {
		entries = append(entries, [2]string{dated(event.At), event.Message})
	}
	d.heading(heading)
	d.entries(entries...)
}

func healthVerdict(r history.Report) string {
	switch {
	case len(r.Health.Unhealthy) > 0:
		return count(len(r.Health.Unhealthy), "component") + " left unhealthy"
	case r.Health.Checked:
		return "passed: all that was healthy before is healthy again"
	case r.State == progress.Succeeded:
		return "not checked by the manager that ran the plan"
	}
	return "not checked, as the upgrade has not succeeded"
}

func accountHealth(d *document, r history.Report) {
	if len(r.Health.Unhealthy) == 0 && (!r.Health.Checked || len(r.Health.Exempt) == 0) {
		return
	}
	d.heading("Closing health check")
	var entries [][2]string
	for _, component := range r.Health.Unhealthy {
		entries = append(entries, [2]string{"Unhealthy", strings.TrimPrefix(component.Object.String()+": "+component.Message, ": ")})
	}
	for _, component := range r.Health.Exempt {
		entries = append(entries, [2]string{"Exempt", component + ", which was unhealthy before"})
	}
	d.entries(entries...)
}
