package e2e

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// succeed runs the plugin, and gives what it printed.
func (c *cluster) succeed(t *testing.T, args ...string) string {
	t.Helper()
	output, code := c.plugin(t, args...)
	require.Zero(t, code, output)
	return output
}

// background is a run of the plugin beside the test.
type background struct {
	command    *exec.Cmd
	outputPath string
}

func (c *cluster) inBackground(t *testing.T, args ...string) background {
	command := exec.CommandContext(t.Context(), filepath.Join(testenv.Binaries(t), "kubectl-upgradeplan"), append(args, "--kubeconfig", c.Kubeconfig())...)
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	defer output.Close()
	command.Stdout, command.Stderr = output, output
	require.NoError(t, command.Start())
	return background{command, output.Name()}
}

// printed gives the output so far.
func (b background) printed(t *testing.T) string {
	output, err := os.ReadFile(b.outputPath)
	require.NoError(t, err)
	return string(output)
}

// result waits for the whole output and the exit code.
func (b background) result(t *testing.T) (string, int) {
	_ = b.command.Wait() // The exit code tells.
	return b.printed(t), b.command.ProcessState.ExitCode()
}

func (c *cluster) awaitPrinted(t *testing.T, b background, text string) {
	t.Helper()
	c.await(t, "the plugin to print "+text, func() error {
		if output := b.printed(t); !strings.Contains(output, text) {
			return fmt.Errorf("it has printed:\n%s", output)
		}
		return nil
	})
}

func (c *cluster) scrapeManager(t *testing.T) (metrics string) {
	c.await(t, "the manager's metrics", func() error {
		pods, err := c.client.CoreV1().Pods(harvesterSystem).List(t.Context(), metav1.ListOptions{
			LabelSelector: "app.kubernetes.io/name=harvester-upgrade-manager", FieldSelector: "status.phase=Running",
		})
		if err != nil || len(pods.Items) == 0 {
			return fmt.Errorf("no manager runs: %w", err)
		}
		port := c.field(t, services, "harvester-upgrade-manager-metrics", "spec.ports")
		require.Contains(t, port, `"targetPort":8080`)
		response, err := http.Get("http://" + net.JoinHostPort(pods.Items[0].Status.PodIP, "8080") + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if metrics = string(body); !strings.Contains(metrics, "harvester_upgrade_plans_readable 1") {
			return fmt.Errorf("it could not read the plans: %w", err)
		}
		return err
	})
	return metrics
}

func unpack(t *testing.T, path string) map[string]string {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	files := map[string]string{}
	for entries := tar.NewReader(unzipped); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(t, err)
		content, err := io.ReadAll(entries)
		require.NoError(t, err)
		files[header.Name] = string(content)
	}
}

// TestPluginDrivesAnUpgrade writes to the cluster with nothing but the plugin.
func TestPluginDrivesAnUpgrade(t *testing.T) {
	c := start(t, `{nodes: [{name: node-1, role: management}, {name: node-2, role: worker}]}`)
	const password = "opensesame"
	checksum := c.Version().Object["spec"].(map[string]any)["isoChecksum"].(string)
	release := []string{"--iso-url", strings.Replace(c.ISOURL(), "://", "://mirror:"+password+"@", 1), "--checksum", strings.ToUpper(checksum)}

	stage(t, "abort before the cluster is touched deletes the plan and undoes it", func(t *testing.T) {
		hold := c.Host("node-2").Hold("ctr import")
		defer hold.Release()
		c.succeed(t, append([]string{"start", "--name", "early"}, release...)...)
		c.awaitSignal(t, "early", "an import", hold.Reached())
		assert.Contains(t, c.succeed(t, "abort"), "Plan early is gone.")
		assert.Nil(t, c.find(t, plans, "early"))
		c.assertNothingLeft(t)
		c.assertOnRelease(t, c.scenario.Source())
	})

	firstNode := c.HoldPods("node-1", "pre-drain", "", "")
	defer firstNode.Release()
	assert.Contains(t, c.succeed(t, append([]string{"start", "--name", "main"}, release...)...), "Created plan main.")
	c.succeed(t, "pause", "node-2")
	watched, followed := c.inBackground(t, "status", "--watch"), c.inBackground(t, "logs", "--follow", "--node", "node-2")
	c.awaitSignal(t, "main", "the first node", firstNode.Reached())
	// The order of the logs and the estimate go by timestamps, which cannot tell apart the Jobs of one second.
	held := time.Now().Unix()
	c.await(t, "the next second", func() error {
		if time.Now().Unix() == held {
			return errors.New("the clock stands still")
		}
		return nil
	})
	firstNode.Release()

	stage(t, "a paused node holds the upgrade", func(t *testing.T) {
		c.awaitPlan(t, "main", "the pause", func(p *upgradePlan) bool {
			return len(p.Status.Blockers) == 1 && p.Status.Blockers[0].Reason == "NodePaused"
		})
		status := c.succeed(t, "status")
		assert.Regexp(t, `main: v1\.7\.1 to v1\.8\.0 +Paused`, status)
		assert.Regexp(t, `about \w+ left once it goes on`, status)
		assert.Regexp(t, `node-1 +done +\d\w+\n`, status)

		metrics := c.scrapeManager(t)
		assert.Contains(t, metrics, `harvester_upgrade_plan_phase{phase="NodeUpgrading",plan="main"} 1`)
		assert.Contains(t, metrics, `harvester_upgrade_node_state{node="node-2",plan="main",state="UpgradePaused"} 1`)
		assert.Regexp(t, `harvester_upgrade_blocker_age_seconds{node="node-2",plan="main",reason="NodePaused"} [1-9]`, metrics)

		assert.Contains(t, c.succeed(t, "status", "-o", "yaml"), "manager:\n  state: Running\n")
		assert.Contains(t, c.succeed(t, "pause", "node-1"), "pauses node-1, node-2", "a finished node is held if Rancher asks for it again")
		assert.Zero(t, c.Host("node-2").ElementalRuns())
	})
	stage(t, "resume lets it finish", func(t *testing.T) {
		// Both poll, and would miss what the resumption takes away.
		c.awaitPrinted(t, watched, "blocker NodePaused on node-2")
		c.awaitPrinted(t, followed, "[image-preload node-2] ")
		c.succeed(t, "resume", "node-2")
		c.assertCleanEnd(t, "main")
		output, code := watched.result(t)
		assert.Zero(t, code, output)
		assert.Regexp(t, `(?s)phase ClusterUpgrade done.*blocker NodePaused on node-2.*plan main Succeeded`, output)
		assert.NotContains(t, output, "\x1b")
	})
	t.Run("logs", func(t *testing.T) {
		output, code := followed.result(t)
		assert.Zero(t, code, output)
		assert.Regexp(t, `(?s)\[image-preload node-2\] .*\[post-drain node-2\] `, output)
		assert.NotContains(t, output, "node-1] ")
		assert.Regexp(t, `(?s)\[image-preload node-1\] .*\[cluster-upgrade\] .*\[pre-drain node-1\] .*\[post-drain node-1\] .*\[post-drain node-2\] `,
			c.succeed(t, "logs"), "also the logs of pods that a drain has removed")
	})
	t.Run("archive", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "logs.tar.gz")
		c.succeed(t, "logs", "--archive", path)
		files := unpack(t, path)
		assert.Contains(t, files["main/plan.yaml"], "isoURL: "+c.ISOURL())
		assert.Contains(t, files["main/events.yaml"], "UpgradeSucceeded")
		assert.Regexp(t, `(?s)Succeeded.*Paused: node-.*Resumed: node-`, files["main/report.txt"])
		assert.Contains(t, files["main/report.yaml"], "reason: NodePaused")
		logs := 0
		for name, content := range files {
			assert.NotContains(t, content, password, name)
			if strings.HasPrefix(name, "main/jobs/main-node-upgrade-post-drain-") && strings.HasSuffix(name, ".log") && content != "" {
				logs++
			}
		}
		assert.Equal(t, 2, logs, "logs of post-drain")
	})
	t.Run("history", func(t *testing.T) {
		assert.Regexp(t, `(?m)^main +v1\.7\.1 +v1\.8\.0 +Succeeded `, c.succeed(t, "history"))
	})
}

// TestPluginRetriesFiveNodes fails the third node's post-drain, and takes the upgrade up in every way.
func TestPluginRetriesFiveNodes(t *testing.T) {
	c := start(t, `{nodes: [{}, {}, {}, {}, {}]}`)
	source := c.scenario.Source()
	manifest, err := json.Marshal(c.Version())
	require.NoError(t, err)
	c.kubectl(t, string(manifest), "apply", "-f", "-")

	// Rancher takes the three management nodes first, in an order of its own, and asks for the workers only then.
	const third = "node-2"
	assertHeldAt := func(t *testing.T, name string) {
		output, code := c.plugin(t, "status", "--watch")
		require.Equal(t, 1, code, output)
		assert.Contains(t, output, "kubectl upgradeplan retry")
		plan := c.awaitFailure(t, name, "node "+third+" upgrade failed")
		assert.Equal(t, []string{third}, plan.nodesIn("PostDrainFailed"))
		require.Len(t, plan.nodesIn("PostDrained"), 2, "the nodes that went before")
		c.assertNodePhaseChanges(t)
		for _, node := range []string{"node-4", "node-5"} {
			assert.Equal(t, source.OS, c.Host(node).OS())
			assert.Equal(t, source.KubeletVersion(), c.field(t, nodes, node, "status.nodeInfo.kubeletVersion"))
			assert.Empty(t, c.field(t, nodes, node, "spec.unschedulable"))
			assert.Zero(t, c.preDrains(node))
		}
	}

	repair := c.FailPods(third, "post-drain", permanentFailure)
	stage(t, "the plan fails with the hooks in place and the last two nodes untouched", func(t *testing.T) {
		c.succeed(t, "start", "--version", "1.8.0", "--name", "first", "--patience", "3h", "--pause", "node-5")
		assertHeldAt(t, "first")
	})
	stage(t, "with that plan deleted, retry goes back to the same node from the record alone", func(t *testing.T) {
		c.remove(t, plans, "first")
		c.remove(t, versions, "v1.8.0")
		assert.Contains(t, c.succeed(t, "retry", "--name", "second", "--pause", "node-5"), "was deleted")
		assertHeldAt(t, "second")
	})
	stage(t, "retry gets past the node, with the failed plan's options", func(t *testing.T) {
		repair()
		printed := c.succeed(t, "retry", "--name", "third", "--waive-volumes", "misspelt")
		assert.Contains(t, printed, "[waived-volumes", "the webhook's warnings")
		for _, check := range []string{"nodes:", "cluster-ready:", "[nodes", "[cluster-ready"} {
			assert.NotContains(t, printed, check, "the node in mid-upgrade is rightly cordoned, and Rancher rightly waits for it")
		}
		c.awaitPlan(t, "third", "the repaired node", func(p *upgradePlan) bool { return p.state(third) == "PostDrained" })
		c.awaitPlan(t, "third", "the pause", func(p *upgradePlan) bool { return strings.Contains(fmt.Sprint(p.Status.Blockers), "NodePaused") })
	})
	stage(t, "abort in mid-upgrade ends the plan and holds everything", func(t *testing.T) {
		assert.Contains(t, c.succeed(t, "abort"), "has ended as Failed")
		c.awaitFailure(t, "third", "the plan was aborted")
		c.assertNodePhaseChanges(t)
		assert.Zero(t, c.preDrains("node-5"))
	})
	stage(t, "retry finishes, and no node was drained twice", func(t *testing.T) {
		c.succeed(t, "retry", "--name", "fourth", "--pause", "", "--watch")
		c.assertCleanEnd(t, "fourth")
		c.assertHostsUpgradedOnce(t)
		for _, node := range c.nodeNames() {
			assert.Equal(t, 1, c.preDrains(node), "evacuations of %s", node)
		}
		report := c.report(t)
		assert.Equal(t, []string{"first Failed", "second Failed", "third Failed", "fourth Succeeded"}, report.plans())
		assert.ElementsMatch(t, c.nodeNames(), report.timedNodes())
		assert.Subset(t, reasonsOf(report.Decisions), []string{"NodesPaused", "AbortRequested"})
	})
}

func (c *cluster) preDrains(node string) (count int) {
	for _, run := range c.PodRuns() {
		if run.Node == node && strings.Contains(strings.Join(run.Command, " "), "pre-drain") {
			count++
		}
	}
	return count
}
