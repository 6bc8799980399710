package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// TestKubectlUpgradesThreeNodes is what a newcomer does: `upgrade-sandbox up`, then plain kubectl.
func TestKubectlUpgradesThreeNodes(t *testing.T) {
	testenv.Program(t, "kubectl")
	c := prepare(t, `{from: v1.7.1, release: {harvester: v1.8.0}}`)
	up := c.startProcess(t, "up", "--dir", c.dir, "--nodes", "3")
	c.inviteMigrations(t)
	vms := c.awaitVMs(t, "vm-1", "vm-2", "vm-3")
	generation, _ := strconv.Atoi(c.field(t, clusters, "local", "spec.rkeConfig.provisionGeneration"))

	c.kubectl(t, "", "apply", "-f", filepath.Join(c.dir, "version.yaml"))
	name := c.kubectl(t, planManifest(`{version: v1.8.0}`), "create", "-f", "-", "-o", "jsonpath={.metadata.name}")

	stage(t, "the cluster ends on the new release with nothing left", func(t *testing.T) {
		c.assertCleanEnd(t, name)
		assert.Equal(t, vms, c.vmIDs(t), "every VM ran throughout")
	})
	t.Run("status tells the whole story", func(t *testing.T) {
		status, release := c.plan(t, name).Status, c.scenario.Release
		assert.Equal(t, strings.Join(allPhases, " "), c.kubectl(t, "", "get", "ups", name, "-o", "jsonpath={.status.phaseTransitionTimestamps[*].phase}"))
		assert.True(t, slices.IsSortedFunc(status.PhaseTransitionTimestamps, func(a, b v1beta1.PhaseTransitionTimestamp) int {
			return a.PhaseTransitionTimestamp.Compare(b.PhaseTransitionTimestamp.Time)
		}))
		assert.Equal(t, name+"-iso", status.ISOImageID)
		assert.Empty(t, status.SingleNode)
		assert.Equal(t, &v1beta1.VersionSnapshot{
			ISOURL: c.field(t, versions, "v1.8.0", "spec.isoURL"), ISOChecksum: c.field(t, versions, "v1.8.0", "spec.isoChecksum"),
		}, status.Version)
		assert.Equal(t, &v1beta1.ReleaseMetadata{
			Harvester: "v1.8.0", HarvesterChart: release.HarvesterChart, OS: "Harvester v1.8.0", Kubernetes: release.Kubernetes,
			Rancher: release.Rancher, MonitoringChart: release.MonitoringChart, MinUpgradableVersion: "v1.7.0",
		}, status.ReleaseMetadata)
		raised := strconv.Itoa(generation + 1)
		assert.Equal(t, raised, c.field(t, plans, name, "status.provisionGeneration"))
		assert.Equal(t, raised, c.field(t, clusters, "local", "spec.rkeConfig.provisionGeneration"))
		assert.Equal(t, "600", c.plan(t, name).Annotations[ours+"replica-replenishment-wait-interval"])
		for _, condition := range status.Conditions {
			assert.Equal(t, condition.Type != "Ready", condition.ObservedGeneration > 0, condition.Type)
		}
	})
	t.Run("printer columns", func(t *testing.T) {
		header, row, _ := strings.Cut(c.kubectl(t, "", "get", "up"), "\n")
		assert.Equal(t, []string{"NAME", "VERSION", "CURRENTPHASE", "AVAILABLE", "PROGRESSING", "DEGRADED", "AGE", "TARGET", "STATE", "NODES", "WAITING"}, strings.Fields(header))
		assert.Regexp(t, `^`+name+` +v1\.8\.0 +Succeeded +False +False +False +\d\w+ +v1\.8\.0 +Succeeded +3/3 *\n$`, row)
	})
	t.Run("events", func(t *testing.T) { c.assertEventsOfHealthyRun(t, name) })
	t.Run("kubectl explain", func(t *testing.T) {
		explained := c.kubectl(t, "", "explain", "upgradeplan.spec")
		for _, field := range []string{"version", "image", "upgrade", "force", "imagePreloadOption", "nodeUpgradeOption", "restoreVM"} {
			assert.Regexp(t, `(?m)^  `+field+`\s+<\w+>\n    `+field+` \w+`, explained)
		}
		assert.NotContains(t, explained+c.kubectl(t, "", "explain", "upgradeplan.status"), "<no description>")
	})
	t.Run("the schema's rules", func(t *testing.T) { c.assertSchemaRules(t, name) })
	t.Run("migrations from v1.7.1 to v1.8.0", func(t *testing.T) { c.assertMigrations(t, tracesFromV17ToV18...) })

	stage(t, "an interrupt leaves a report and no process", func(t *testing.T) {
		started := descendants(t, up.Process.Pid)
		require.GreaterOrEqual(t, len(started), 4, "the control plane and the manager run")
		require.NoError(t, up.interrupt())
		for _, p := range liveProcesses(t) {
			assert.False(t, slices.ContainsFunc(started, p.is), "process %d (%s) is left", p.id, p.name)
		}
		content, err := os.ReadFile(filepath.Join(c.dir, "report.json"))
		require.NoError(t, err)
		var report map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(content, &report))
		assert.JSONEq(t, `"Succeeded"`, string(report["phase"]))
		assert.JSONEq(t, `[]`, string(report["violations"]))
		for _, key := range []string{"seconds", "managerWrites", "managerPeakRSSMiB", "handoffP99Ms", "roundTripP99Ms"} {
			figure, err := strconv.ParseFloat(string(report[key]), 64)
			assert.NoError(t, err, key)
			assert.Positive(t, figure, key)
		}
	})
}

func planManifest(spec string) string {
	return "apiVersion: management.harvesterhci.io/v1beta1\nkind: UpgradePlan\nmetadata: {generateName: hvst-upgrade-}\nspec: " + spec
}

func (c *cluster) assertEventsOfHealthyRun(t *testing.T, plan string) {
	var want []string
	for _, phase := range []string{"ISODownload", "RepoCreate", "MetadataPopulate", "ImagePreload", "ClusterUpgrade", "NodeUpgrade", "ImageCleanup"} {
		want = append(want,
			"Normal PhaseTransition upgradeplan-controller: Entering phase "+phase,
			"Normal PhaseCompleted upgradeplan-controller: Completed phase "+phase)
	}
	want = append(want, "Normal UpgradeSucceeded upgradeplan-controller: Upgrade completed successfully")

	var ofManager, ofJobs []string
	for _, event := range c.events(t, plan) {
		if strings.Contains(event, " upgradeplan-controller: ") {
			ofManager = append(ofManager, event)
		} else {
			ofJobs = append(ofJobs, event)
		}
	}
	assert.Equal(t, want, ofManager)
	const detector = " vm-live-migrate-detector: "
	wantOfJobs := []string{"Normal RestoreVMConfigMapCreated" + detector + "ConfigMap harvester-system/" + plan + "-restore-vm created"}
	for _, node := range c.nodeNames() {
		wantOfJobs = append(wantOfJobs, "Normal VMShutdownCompleted"+detector+"Shutdown completed for 0 VM(s) on node "+node+", success: 0, failed: 0")
	}
	assert.ElementsMatch(t, wantOfJobs, ofJobs)

	described := c.kubectl(t, "", "describe", "upgradeplans", plan)
	for _, event := range want {
		_, message, _ := strings.Cut(event, ": ")
		assert.Contains(t, described, message)
	}
}

func (c *cluster) assertSchemaRules(t *testing.T, plan string) {
	for spec, refusal := range map[string]string{
		`{force: true}`: "at least one of spec.version or spec.image must be set",
		`{version: ""}`: "should be at least 1 chars long",
		`{version: v1.8.0, nodeUpgradeOption: {pauseNodes: [node-1, node-1]}}`: "Duplicate value",
	} {
		output, err := c.tryKubectl(t, planManifest(spec), "create", "--dry-run=server", "-f", "-")
		assert.Error(t, err, spec)
		assert.Contains(t, output, refusal)
	}
	for _, field := range []string{"version", "image", "upgrade"} {
		output, err := c.tryKubectl(t, "", "patch", "up", plan, "--type=merge", "-p", fmt.Sprintf(`{"spec": {%q: "other"}}`, field))
		assert.Error(t, err, field)
		assert.Contains(t, output, "spec."+field+" is immutable after creation")
	}
	c.kubectl(t, "", "patch", "up", plan, "--dry-run=server", "--type=merge", "-p", `{"spec": {"force": true, "restoreVM": true}}`)
}

// tryKubectl runs kubectl as the administrator, and gives what it printed.
func (c *cluster) tryKubectl(t *testing.T, input string, args ...string) (string, error) {
	t.Helper()
	own := []string{"--kubeconfig", filepath.Join(c.dir, "kubeconfig"), "--cache-dir", filepath.Join(c.dir, "kubectl-cache")}
	command := exec.CommandContext(t.Context(), testenv.Program(t, "kubectl"), append(own, args...)...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	return string(output), err
}

func (c *cluster) kubectl(t *testing.T, input string, args ...string) string {
	t.Helper()
	output, err := c.tryKubectl(t, input, args...)
	require.NoError(t, err, output)
	return output
}

// sandboxProcess is upgrade-sandbox as a user runs it.
type sandboxProcess struct {
	*exec.Cmd
	ended chan struct{}
	err   error
}

func (p *sandboxProcess) interrupt() error {
	_ = p.Process.Signal(os.Interrupt) // It may have ended already.
	<-p.ended
	return p.err
}

// startProcess runs upgrade-sandbox and connects to its cluster.
func (c *cluster) startProcess(t *testing.T, args ...string) *sandboxProcess {
	outputPath := filepath.Join(c.dir, "output.log")
	output, err := os.Create(outputPath)
	require.NoError(t, err)
	defer output.Close()
	p := &sandboxProcess{Cmd: exec.Command(filepath.Join(testenv.Binaries(t), "upgrade-sandbox"), args...), ended: make(chan struct{})}
	p.Stdout, p.Stderr = output, output
	p.Env = append(os.Environ(), "UPGRADE_TOOLS_DIR="+filepath.Dir(testenv.Program(t, "etcd")))
	require.NoError(t, p.Start())
	go func() { p.err = p.Wait(); close(p.ended) }()
	t.Cleanup(func() {
		c.describeIfFailed(t)
		if err := p.interrupt(); t.Failed() {
			t.Logf("upgrade-sandbox ended with %v:\n%s", err, tail(outputPath, 30))
		}
	})

	c.await(t, "the sandbox", func() error {
		require.False(t, isClosed(p.ended), "upgrade-sandbox ended before it was ready")
		_, err := os.Stat(filepath.Join(c.dir, "ready"))
		return err
	})
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(c.dir, "kubeconfig"))
	require.NoError(t, err)
	c.connect(t, config)
	return p
}

// process is a line of the machine's process table.
type process struct {
	id, parent    int
	name, started string
}

func (p process) is(other process) bool { return p.id == other.id && p.started == other.started }

func liveProcesses(t *testing.T) (all []process) {
	paths, err := filepath.Glob("/proc/[0-9]*/stat")
	require.NoError(t, err)
	for _, path := range paths {
		content, _ := os.ReadFile(path) // It may have ended since.
		line := string(content)
		open, closed := strings.IndexByte(line, '('), strings.LastIndexByte(line, ')')
		if open < 0 {
			continue
		}
		const state, parent, startTime = 0, 1, 19
		if fields := strings.Fields(line[closed+1:]); fields[state] != "Z" {
			p := process{name: line[open+1 : closed], started: fields[startTime]}
			p.id, _ = strconv.Atoi(strings.TrimSpace(line[:open]))
			p.parent, _ = strconv.Atoi(fields[parent])
			all = append(all, p)
		}
	}
	return all
}

func descendants(t *testing.T, id int) (found []process) {
	for _, p := range liveProcesses(t) {
		if p.parent == id {
			found = append(append(found, p), descendants(t, p.id)...)
		}
	}
	return found
}
