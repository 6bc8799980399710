package e2e

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// upgradeReport is the output of `report -o json`.
type upgradeReport struct {
	Before map[string]string
	Plans  []struct{ Name, State string }
	Nodes  []struct {
		Name           string
		Started, Ended time.Time
	}
	VMs []struct {
		Name       string
		Migrations []struct {
			From, To string
			Failed   bool
		}
		Outages []struct{ Node, Outcome string }
	}
	Waits                                   []struct{ Reason, Node string }
	Decisions, Membership, Healed, Warnings []reportedEvent
	Health                                  struct{ Checked bool }
	Gaps                                    []string
}

type reportedEvent struct{ Reason, Message string }

func (c *cluster) report(t *testing.T, plan ...string) (report upgradeReport) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(c.succeed(t, append([]string{"report", "-o", "json"}, plan...)...)), &report))
	return report
}

// plans returns "name state" for each.
func (r upgradeReport) plans() (lines []string) {
	for _, plan := range r.Plans {
		lines = append(lines, plan.Name+" "+plan.State)
	}
	return lines
}

// timedNodes lists, in order, the nodes whose turn has a start and an end.
func (r upgradeReport) timedNodes() (names []string) {
	for _, node := range r.Nodes {
		if !node.Started.IsZero() && !node.Ended.Before(node.Started) {
			names = append(names, node.Name)
		}
	}
	return names
}

// vms returns "VM node to node" for each migration, and "VM node outcome" for each outage.
func (r upgradeReport) vms() (lines []string) {
	for _, vm := range r.VMs {
		for _, m := range vm.Migrations {
			lines = append(lines, vm.Name+" "+m.From+" to "+m.To+map[bool]string{true: " failed"}[m.Failed])
		}
		for _, outage := range vm.Outages {
			lines = append(lines, vm.Name+" "+outage.Node+" "+outage.Outcome)
		}
	}
	return lines
}

func reasonsOf(events []reportedEvent) (reasons []string) {
	for _, event := range events {
		reasons = append(reasons, event.Reason)
	}
	return reasons
}
