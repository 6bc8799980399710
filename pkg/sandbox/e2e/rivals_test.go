package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	builtIns   = kind{"harvesterhci.io/v1beta1", "Upgrade", harvesterSystem}
	admissions = kind{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", ""}
)

// createAtOnce creates ten plans together, and gives the names of those that were admitted.
func (c *cluster) createAtOnce(t *testing.T, prefix string) (admitted []string) {
	refusals := make([]error, 10)
	var creators sync.WaitGroup
	for i := range refusals {
		creators.Add(1)
		go func() {
			defer creators.Done()
			refusals[i] = c.tryCreate(t, plans, fmt.Sprint(prefix, i),
				`metadata: {annotations: {%sallow-deletion: "true"}}, spec: {version: %s}`, ours, c.Version().GetName())
		}()
	}
	creators.Wait()
	for i, refusal := range refusals {
		if refusal == nil {
			admitted = append(admitted, fmt.Sprint(prefix, i))
		} else {
			assert.ErrorContains(t, refusal, "is in progress")
		}
	}
	return admitted
}

// awaitWinner waits until one of the plans runs and every other has been turned away.
func (c *cluster) awaitWinner(t *testing.T, names []string) (winner string) {
	c.await(t, "one plan to win", func() error {
		open := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return c.plan(t, name).finished() })
		require.NotEmpty(t, open, "every plan has ended")
		if len(open) > 1 || !c.plan(t, open[0]).reached("ISODownloading") {
			return fmt.Errorf("these have not ended: %v", open)
		}
		winner = open[0]
		return nil
	})
	for _, name := range names {
		if name == winner {
			continue
		}
		plan := c.plan(t, name)
		assert.EqualValues(t, "Failed", plan.Status.CurrentPhase)
		assert.False(t, plan.reached("ISODownloading"))
		assert.Contains(t, plan.conditions(), fmt.Sprintf("Available=False ConcurrentUpgradeBlocked: another upgrade %q is in progress", winner))
		assert.Equal(t, []string{fmt.Sprintf("Warning ConcurrentUpgradeBlocked upgradeplan-controller: Blocked by in-progress upgrade %q", winner)}, c.events(t, name))
	}
	return winner
}

// awaitBlocker waits until a plan shows a blocker of a reason, and gives it as "node object: message".
func (c *cluster) awaitBlocker(t *testing.T, plan, reason string) (shown string) {
	t.Helper()
	c.awaitPlan(t, plan, "blocker "+reason, func(p *upgradePlan) bool {
		for _, blocker := range p.Status.Blockers {
			if blocker.Reason == reason {
				shown = fmt.Sprintf("%s %s: %s", blocker.Node, blocker.Object, blocker.Message)
			}
		}
		return shown != ""
	})
	return shown
}

func TestOnlyOneUpgradeActs(t *testing.T) {
	c := start(t, `nodes: [{}]`)
	finishImport := c.HoldImport()
	defer finishImport()
	_, err := c.resource(versions).Create(t.Context(), c.Version(), metav1.CreateOptions{})
	require.NoError(t, err)

	stage(t, "of ten plans at once, one runs", func(t *testing.T) {
		c.remove(t, plans, c.awaitWinner(t, c.createAtOnce(t, "guarded-")))
		c.assertNothingLeft(t)
	})
	c.remove(t, admissions, "harvester-upgrade-manager")
	c.await(t, "the webhook to be forgotten", func() error {
		return c.tryCreate(t, plans, "doomed", `spec: {version: no-such-version}`)
	})
	stage(t, "without the webhook, Initialize refuses what admission would have", func(t *testing.T) {
		plan := c.awaitFailure(t, "doomed", "no-such-version")
		assert.Equal(t, []string{"Initializing", "Initialized", "Failed"}, plan.phases())
	})
	var winner string
	stage(t, "without the webhook too, one of ten runs", func(t *testing.T) {
		admitted := c.createAtOnce(t, "unguarded-")
		require.Len(t, admitted, 10)
		winner = c.awaitWinner(t, admitted)
	})
	stage(t, "a plan stands still beside a built-in upgrade", func(t *testing.T) {
		c.awaitBlocker(t, winner, "ISOImporting")
		c.create(t, builtIns, "built-in", `spec: {version: %s}`, c.Version().GetName())
		assert.Contains(t, c.awaitBlocker(t, winner, "BuiltInUpgradeActive"), "Upgrade harvester-system/built-in")
		finishImport()
		c.patch(t, plans, winner, `metadata: {annotations: {%spatience: 1s}}`, ours)
		plan := c.awaitPlan(t, winner, "a stall", func(p *upgradePlan) bool { return p.condition("Stalled").Status == "True" })
		assert.Equal(t, "BuiltInUpgradeActive", plan.condition("Stalled").Reason)
		assert.EqualValues(t, "ISODownloading", plan.Status.CurrentPhase)
	})
	stage(t, "and goes on when that has ended, having warned once", func(t *testing.T) {
		c.patch(t, plans, winner, `metadata: {annotations: {%spatience: null}}`, ours)
		c.patch(t, builtIns, "built-in", `metadata: {labels: {harvesterhci.io/upgradeState: Failed}}`)
		plan := c.awaitPhase(t, winner, "RepoCreating")
		assert.EqualValues(t, "False", plan.condition("Stalled").Status)
		warnings := slices.DeleteFunc(c.events(t, winner), func(event string) bool { return strings.HasPrefix(event, "Normal ") })
		require.Len(t, warnings, 1)
		assert.Contains(t, warnings[0], "Warning UpgradeStalled")
	})
}
