package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/faults"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/sandbox"
)

// faultScenario has a VM that migrates if it can, and one that is stopped and started again.
const faultScenario = `
vms: [{name: free}, {name: pinned, node: node-1, pinned: true}]
plan: {restoreVM: true}`

// steeredScenario has three workers, of which two can go together. The listed one shares a volume with a third.
const steeredScenario = `
nodes: [{role: management}, {role: management}, {role: management}, {role: worker}, {role: worker}, {role: worker}]
vms:
- {name: free, node: node-6, replicaNodes: [node-1, node-5, node-6]}
- {name: pinned, node: node-1, pinned: true, replicaNodes: [node-1, node-2, node-4]}
plan: {restoreVM: true, nodeUpgradeOption: {order: [node-6], maxUnavailable: 2}}`

// unsteeredScenario is the same with a Rancher that ignores the pause, and takes more nodes than it was given.
const unsteeredScenario = steeredScenario + `
rancher: {ignoresPause: true, extraDrains: 1}`

// cleanRun is the run of a scenario without faults, made when it is first needed.
type cleanRun struct {
	name, scenario string
	nodes          int
	once           sync.Once
	report         sandbox.Report
	err            error
}

func TestAllFaultsTogetherChangeNothing(t *testing.T) {
	clean := &cleanRun{scenario: faultScenario, nodes: 1}
	// This seed kills few pods, each of which costs the Job controller's 10 s.
	report := clean.assertMatchedUnder(t, "all", 43)

	assert.Len(t, report.Strikes, len(faults.All()))
	assert.Equal(t, map[string]int{"default/free": 1, "default/pinned": 1}, report.Counts.Stopped)
	assert.Equal(t, map[string]int{"node-1": 1}, report.Counts.Rebooted)
	assert.Equal(t, 1, report.Counts.Created["plans cattle-system/hvst-upgrade-image-preload"])
	assert.Equal(t, `"Running"`, report.EndState["virtualmachineinstances.kubevirt.io default/pinned status.phase"])
}

func TestEachFaultChangesNothing(t *testing.T) {
	testenv.SoakOnly(t)
	t.Parallel()
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("SOAK_SEEDS"), "1"))
	require.NoError(t, err, "SOAK_SEEDS")
	first, err := strconv.Atoi(cmp.Or(os.Getenv("SOAK_FIRST_SEED"), "1"))
	require.NoError(t, err, "SOAK_FIRST_SEED")
	run := func(clean *cleanRun, fault string) {
		for seed := first; seed < first+seeds; seed++ {
			t.Run(fmt.Sprintf("%s,%s,seed=%d", fault, clean.name, seed), func(t *testing.T) { clean.assertMatchedUnder(t, fault, seed) })
		}
	}
	steered, single := &cleanRun{name: "steered", scenario: steeredScenario, nodes: 6}, &cleanRun{name: "single", scenario: faultScenario, nodes: 1}
	// The longest runs start first.
	run(&cleanRun{name: "unsteered", scenario: unsteeredScenario, nodes: 6}, "all")
	for _, fault := range slices.Backward(append(faults.All(), "all")) {
		run(steered, string(fault))
		run(single, string(fault))
	}
}

// assertMatchedUnder checks that a run under faults passes, and ends as the clean one did.
func (clean *cleanRun) assertMatchedUnder(t *testing.T, names string, seed int) sandbox.Report {
	c, program := prepare(t, clean.scenario), filepath.Join(testenv.Binaries(t), "upgrade-sandbox")
	t.Cleanup(func() { c.describeIfFailed(t) })
	clean.once.Do(func() {
		clean.report, clean.err = rehearse(t.Context(), program, filepath.Join(c.dir, "clean"), clean.scenario, clean.nodes)
	})
	require.NoError(t, clean.err, "the run without faults")

	report, err := rehearse(t.Context(), program, c.dir, clean.scenario, clean.nodes, "--faults", names, "--seed", strconv.Itoa(seed))
	require.NoError(t, err)
	t.Logf("%.0f s, strikes: %v", report.Seconds, report.Strikes)
	assert.Equal(t, clean.report.Counts, report.Counts)
	assert.Empty(t, differences(clean.report.EndState, report.EndState), "the end state")
	return report
}

// rehearse runs the command, which fails unless the plan succeeds, no rule is broken and every fault strikes.
func rehearse(ctx context.Context, program, dir, scenarioText string, nodes int, flags ...string) (report sandbox.Report, err error) {
	scenario := filepath.Join(dir, "scenario.yaml")
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(scenario, []byte(scenarioText), 0o600)); err != nil {
		return report, err
	}
	args := append([]string{"run", "--dir", dir, "--scenario", scenario, "--nodes", strconv.Itoa(nodes), "--timeout", (3 * patience).String()}, flags...)
	output, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		return report, fmt.Errorf("upgrade-sandbox %v: %w\n%s", args, err, output)
	}
	content, err := os.ReadFile(filepath.Join(dir, "report.json"))
	if err == nil {
		err = json.Unmarshal(content, &report)
	}
	if err == nil && len(report.EndState) == 0 {
		err = fmt.Errorf("the cluster did not settle:\n%s", output)
	}
	return report, err
}

func differences(want, got map[string]string) map[string]string {
	found := map[string]string{}
	for key, value := range want {
		if other, present := got[key]; !present {
			found[key] = "is missing"
		} else if other != value {
			found[key] = fmt.Sprintf("is %s, not %s", other, value)
		}
	}
	for key := range got {
		if _, wanted := want[key]; !wanted {
			found[key] = "is extra"
		}
	}
	return found
}
