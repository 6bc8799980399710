package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const reconciled = "Reconciled"

// standing is what one pass of the planner finds of a member.
type standing struct {
	member
	// outOfSync is set also for a member that only awaits its turn, and has no message.
	outOfSync, draining, uncordoning bool
	// failing and nonReady come from the Machine's other conditions.
	failing, nonReady bool
	messages          []string
}

func standingOf(m member) standing {
	s := standing{member: m}
	for _, condition := range m.object.Status.Conditions {
		if condition.Type != reconciled && condition.Status != metav1.ConditionTrue {
			s.failing, s.nonReady = s.failing || condition.Reason == "Error", true
			s.say(condition.Message)
		}
	}
	s.say(m.planStatus())
	return s
}

func (s *standing) say(message string) {
	if message != "" {
		s.messages = append(s.messages, message)
	}
}

func waitingFor(conditionType, message string) standin.Condition {
	return standin.Condition{Type: conditionType, Status: metav1.ConditionUnknown, Reason: "Waiting", Message: message}
}

// report writes each Machine's own wait to its condition, and gives the tier's.
func (p *planner) report(ctx context.Context, tier string, standings []standing) (string, error) {
	// A Machine whose condition has just turned true costs the planner one more pass.
	unsettled := map[string]bool{}
	for i := range standings {
		s := &standings[i]
		if !s.outOfSync && !s.uncordoning {
			s = &standing{member: s.member}
		}
		was := s.object.Status.Conditions.IsTrue(reconciled)
		if unsettled[s.machine] = s.messages != nil || !was; !unsettled[s.machine] {
			continue
		}
		_, err := p.machines.UpdateStatus(ctx, s.object, func(m *machine) {
			if s.messages == nil {
				m.Status.Conditions.Set(reconciled, true, reconciled, "")
			} else {
				m.Status.Conditions.Put(waitingFor(reconciled, strings.Join(s.messages, ", ")))
			}
		})
		if err != nil {
			return "", err
		}
	}
	waitOf := func(prefix string, member func(standing) bool) string {
		group := those(standings, member)
		if !slices.ContainsFunc(group, func(s standing) bool { return unsettled[s.machine] }) {
			return ""
		}
		if prefix == "" {
			return names(group)
		}
		return fmt.Sprintf("%s %s node(s) %s%s", prefix, tier, names(group), detail(group))
	}
	return cmp.Or(
		waitOf("uncordoning", func(s standing) bool { return s.uncordoning }),
		waitOf("draining", func(s standing) bool { return s.draining }),
		waitOf("configuring", func(s standing) bool { return s.outOfSync }),
		waitOf("", func(s standing) bool { return !s.outOfSync && !s.uncordoning }),
	), nil
}

func complain(tier string, standings []standing) string {
	adjective, group := "failing", those(standings, func(s standing) bool { return s.failing })
	if len(group) == 0 {
		adjective, group = "non-ready", those(standings, func(s standing) bool { return s.nonReady })
	}
	if len(group) == 0 {
		return ""
	}
	return fmt.Sprintf("%s %s machine(s) %s%s", adjective, tier, names(group), detail(group))
}

func those(standings []standing, wanted func(standing) bool) []standing {
	return slices.DeleteFunc(slices.Clone(standings), func(s standing) bool { return !wanted(s) })
}

func names(group []standing) string {
	const most = 3
	var first []string
	for _, s := range group[:min(most, len(group))] {
		first = append(first, s.machine)
	}
	if len(group) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(first, ","), len(group)-most)
	}
	return strings.Join(first, ",")
}

// detail is given only of a group of one.
func detail(group []standing) string {
	if len(group) != 1 || group[0].messages == nil {
		return ""
	}
	return ": " + strings.Join(group[0].messages, ", ")
}
