package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

// upgradePlan is a plan as it was read.
type upgradePlan struct{ v1beta1.UpgradePlan }

// allPhases is what a plan that succeeds goes through.
var allPhases = []string{
	"Initializing", "Initialized", "ISODownloading", "ISODownloaded", "RepoCreating", "RepoCreated",
	"MetadataPopulating", "MetadataPopulated", "ImagePreloading", "ImagePreloaded", "ClusterUpgrading", "ClusterUpgraded",
	"NodeUpgrading", "NodeUpgraded", "CleaningUp", "CleanedUp", "Succeeded",
}

func (p *upgradePlan) phases() (phases []string) {
	for _, transition := range p.Status.PhaseTransitionTimestamps {
		phases = append(phases, string(transition.Phase))
	}
	return phases
}

func (p *upgradePlan) reached(phase string) bool { return slices.Contains(p.phases(), phase) }

func (p *upgradePlan) state(node string) string {
	return string(p.Status.NodeUpgradeStatuses[node].State)
}

// nodesIn lists the nodes that are in a state, sorted.
func (p *upgradePlan) nodesIn(state string) (names []string) {
	for name := range p.Status.NodeUpgradeStatuses {
		if p.state(name) == state {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// condition gives a condition, which is empty if the plan lacks it.
func (p *upgradePlan) condition(conditionType string) metav1.Condition {
	if found := meta.FindStatusCondition(p.Status.Conditions, conditionType); found != nil {
		return *found
	}
	return metav1.Condition{}
}

// conditions gives each condition as "Type=Status Reason: message".
func (p *upgradePlan) conditions() (lines []string) {
	for _, c := range p.Status.Conditions {
		lines = append(lines, fmt.Sprintf("%s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message))
	}
	return lines
}

// finished reports whether the plan has ended and cleaned up.
func (p *upgradePlan) finished() bool {
	return p.Status.CurrentPhase.Terminal() && p.condition("Available").Status == metav1.ConditionFalse
}

// createPlan creates the sandbox's Version, unless it exists, and a plan for it with the scenario's spec.
func (c *cluster) createPlan(t *testing.T, name string) {
	t.Helper()
	require.NoError(t, c.CreatePlan(t.Context(), name))
}

func (c *cluster) readPlan(t *testing.T, name string) (*upgradePlan, error) {
	object, err := c.resource(plans).Get(t.Context(), name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	plan := &upgradePlan{}
	return plan, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &plan.UpgradePlan)
}

func (c *cluster) plan(t *testing.T, name string) *upgradePlan {
	t.Helper()
	plan, err := c.readPlan(t, name)
	require.NoError(t, err)
	return plan
}

// awaitPlan waits until a plan meets a condition, and fails at once if the plan finishes without.
func (c *cluster) awaitPlan(t *testing.T, name, what string, met func(*upgradePlan) bool) (plan *upgradePlan) {
	t.Helper()
	c.await(t, what, func() (err error) {
		if plan, err = c.readPlan(t, name); err != nil || met(plan) {
			return err
		}
		require.False(t, plan.finished(), "plan %s finished while waiting for %s: %q", name, what, plan.conditions())
		return fmt.Errorf("plan %s is in phase %q", name, plan.Status.CurrentPhase)
	})
	return plan
}

func (c *cluster) awaitPhase(t *testing.T, name, phase string) *upgradePlan {
	t.Helper()
	return c.awaitPlan(t, name, "phase "+phase, func(p *upgradePlan) bool { return p.reached(phase) })
}

// awaitSuccess waits until a plan has succeeded.
func (c *cluster) awaitSuccess(t *testing.T, name string) *upgradePlan {
	t.Helper()
	plan := c.awaitPlan(t, name, "success", func(p *upgradePlan) bool { return p.finished() && p.reached("Succeeded") })
	assert.Equal(t, allPhases, plan.phases())
	return plan
}

// awaitFailure waits until a plan has failed and cleaned up, and checks that it says why.
func (c *cluster) awaitFailure(t *testing.T, name, cause string) *upgradePlan {
	t.Helper()
	plan := c.awaitPlan(t, name, "failure", func(p *upgradePlan) bool { return p.finished() && p.reached("Failed") })
	progressing, degraded := plan.condition("Progressing"), plan.condition("Degraded")
	assert.Equal(t, "False Failed", string(progressing.Status)+" "+progressing.Reason)
	assert.Equal(t, metav1.ConditionTrue, degraded.Status)
	assert.Contains(t, degraded.Message, cause)
	assert.Equal(t, "Ready=False Stalled=True", fmt.Sprintf("Ready=%s Stalled=%s", plan.condition("Ready").Status, plan.condition("Stalled").Status))
	assert.Contains(t, c.events(t, name), "Warning UpgradeFailed upgradeplan-controller: Upgrade failed: "+progressing.Message)
	return plan
}

// events gives a plan's events as "Type Reason source: message", oldest first. A repeat is listed again.
func (c *cluster) events(t *testing.T, plan string) (lines []string) {
	t.Helper()
	list, err := c.client.CoreV1().Events("").List(t.Context(),
		metav1.ListOptions{FieldSelector: "involvedObject.kind=UpgradePlan,involvedObject.name=" + plan})
	require.NoError(t, err)
	slices.SortFunc(list.Items, func(a, b corev1.Event) int {
		// Timestamps count only seconds. A resourceVersion is a number with no leading zero.
		return cmp.Or(cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
	})
	for _, e := range list.Items {
		for range max(1, e.Count) {
			lines = append(lines, fmt.Sprintf("%s %s %s: %s", e.Type, e.Reason, e.Source.Component, e.Message))
		}
	}
	return lines
}

// imagesRun gives the images that each subcommand of the toolkit has run from.
func (c *cluster) imagesRun() map[string][]string {
	bySubcommand := map[string][]string{}
	for _, run := range c.PodRuns() {
		if run.Command[0] == "upgrade-toolkit" && !slices.Contains(bySubcommand[run.Command[1]], run.Image) {
			bySubcommand[run.Command[1]] = append(bySubcommand[run.Command[1]], run.Image)
		}
	}
	return bySubcommand
}
