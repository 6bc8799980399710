// Package e2e upgrades sandboxes from end to end, with the real programs and the real chart.
package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/sandbox"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const (
	// patience bounds each wait. It is far more than any needs, so that load cannot fail a test.
	patience     = 10 * time.Minute
	pollInterval = 200 * time.Millisecond
)

// cluster is a sandbox under test.
type cluster struct {
	// Sandbox is nil when the sandbox is another process.
	*sandbox.Sandbox
	dir      string
	scenario *scenario.Scenario
	client   kubernetes.Interface
	dynamic  dynamic.Interface
	// original holds the temporary fields as they were before any plan.
	original map[string]string
	// provoked lists the violations that the test itself commits as an operator, as "rule N: message".
	provoked []string
}

// start runs a sandbox from the text of a scenario file, in parallel with other tests. When the test
// ends the sandbox is stopped, and any violation of a safety rule fails the test.
func start(t *testing.T, scenarioText string, without ...string) *cluster {
	t.Helper()
	c := prepare(t, scenarioText)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var err error
	c.Sandbox, err = sandbox.Start(ctx, sandbox.Options{Dir: c.dir, BinDir: testenv.Binaries(t), Scenario: c.scenario, Without: without})
	require.NoError(t, err)
	t.Cleanup(func() {
		c.describeIfFailed(t)
		report, err := c.Stop()
		assert.NoError(t, err)
		var violations []string
		for _, violation := range report.Violations {
			violations = append(violations, violation.String())
		}
		assert.Equal(t, c.provoked, violations, "violations of the safety rules")
	})
	c.connect(t, c.Config())
	return c
}

// prepare does what comes before a sandbox of any kind. Its folder is kept if the test fails.
func prepare(t *testing.T, scenarioText string) *cluster {
	t.Helper()
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "helm"} {
		testenv.Program(t, program)
	}
	t.Parallel()
	parsed, err := scenario.Parse([]byte(scenarioText), 0)
	require.NoError(t, err)
	dir, err := os.MkdirTemp("", "upgrade-e2e-")
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the sandbox's files and logs are kept in %s", dir)
			return
		}
		assert.NoError(t, os.RemoveAll(dir))
	})
	return &cluster{dir: dir, scenario: parsed}
}

func (c *cluster) connect(t *testing.T, config *rest.Config) {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	c.client, c.dynamic = kubernetes.NewForConfigOrDie(config), dynamic.NewForConfigOrDie(config)
	c.original = c.temporaryFields(t)
}

// stage runs a subtest that later ones build on, and ends the test if it fails.
func stage(t *testing.T, name string, run func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, run) {
		t.FailNow()
	}
}

// await waits until check returns nil. Its last error tells what was missing.
func (c *cluster) await(t *testing.T, what string, check func() error) {
	t.Helper()
	var broken <-chan struct{}
	if c.Sandbox != nil {
		broken = c.Broken()
	}
	for limit := time.After(patience); ; {
		err := check()
		if err == nil {
			return
		}
		select {
		case <-time.After(pollInterval):
		case <-broken:
			t.Fatalf("the sandbox broke while waiting for %s: %v", what, err)
		case <-limit:
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
}

// awaitSignal waits for a channel to be closed while a plan runs, such as that of a held host command.
func (c *cluster) awaitSignal(t *testing.T, plan, what string, signal <-chan struct{}) {
	t.Helper()
	c.awaitPlan(t, plan, what, func(*upgradePlan) bool { return isClosed(signal) })
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (c *cluster) nodeNames() (names []string) {
	for _, node := range c.scenario.Nodes {
		names = append(names, node.Name)
	}
	return names
}

// hostFile gives the content of a file on a node, and "" if there is none.
func (c *cluster) hostFile(t *testing.T, node, path string) string {
	t.Helper()
	content, err := os.ReadFile(c.hostPath(node, path))
	if !os.IsNotExist(err) {
		require.NoError(t, err)
	}
	return string(content)
}

func (c *cluster) hostPath(node, path string) string {
	return filepath.Join(c.dir, "hosts", node, path)
}

// describeIfFailed logs the status of the latest plans and the end of the latest logs.
func (c *cluster) describeIfFailed(t *testing.T) {
	if !t.Failed() {
		return
	}
	const shownPlans, shownLogs, shownLines = 2, 5, 15
	if c.dynamic != nil {
		// The test's own context has ended by now.
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if all, err := c.resource(plans).List(ctx, everything); err == nil {
			slices.SortFunc(all.Items, func(a, b unstructured.Unstructured) int {
				return b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time)
			})
			for _, plan := range all.Items[:min(shownPlans, len(all.Items))] {
				unstructured.RemoveNestedField(plan.Object, "status", "phaseTransitionTimestamps")
				text, _ := yaml.Marshal(plan.Object["status"])
				t.Logf("status of plan %s:\n%s", plan.GetName(), text)
			}
		}
	}
	logs := c.podLogsNewestFirst()
	manager := slices.IndexFunc(logs, func(log fs.FileInfo) bool { return strings.Contains(log.Name(), "controller-manager") })
	for i, log := range logs {
		if i < shownLogs || i == manager {
			t.Logf("end of %s:\n%s", log.Name(), tail(filepath.Join(c.dir, "logs", "pods", log.Name()), shownLines))
		}
	}
}

func (c *cluster) podLogsNewestFirst() (logs []fs.FileInfo) {
	entries, _ := os.ReadDir(filepath.Join(c.dir, "logs", "pods"))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Size() > 0 {
			logs = append(logs, info)
		}
	}
	slices.SortFunc(logs, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return logs
}

func tail(path string, count int) string {
	content, err := os.ReadFile(path)
	if err != nil {
		return fmt.Sprint(err)
	}
	lines := strings.Split(strings.TrimSpace(string(content)), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
