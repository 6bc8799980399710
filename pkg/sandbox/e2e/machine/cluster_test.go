// Package machine upgrades a virtual machine with the image that scripts/package built. scripts/test-machine runs it.
package machine

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/machine"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/sandbox"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const (
	// patience bounds the time for which a plan may not change. A busy machine needs far less.
	patience = 10 * time.Minute

	// The guest's disks are built with these OSs, and its kubelet can claim no other Kubernetes.
	sourceOS, targetOS = "Harvester v1.7.1", "Harvester v1.8.0"
	targetKubernetes   = "v1.34.3+rke2r2"
	common             = "release: {kubernetes: " + targetKubernetes + "}\n"
)

// Either would leave the plan waiting for as long as a slow server may take to boot.
var noReboot = []string{"upgrade-reboot.service: Scheduled restart", "Not rebooting"}

// cluster is a sandbox of which one node is the guest.
type cluster struct {
	*sandbox.Sandbox
	guest  *machine.Machine
	node   string
	image  string
	client kubernetes.Interface
	// pods has each state of each of the guest's pods.
	pods chan *corev1.Pod
	// ran has the manager and the subcommands that have been ready, or have succeeded, in the guest.
	ran []string
}

func start(t *testing.T, node, scenarioText string) *cluster {
	parts, dist := os.Getenv("MACHINE_DIR"), os.Getenv("DIST_DIR")
	if parts == "" {
		t.Skip("scripts/test-machine runs this after scripts/package")
	}
	parsed, err := scenario.Parse([]byte(common+scenarioText), 0)
	require.NoError(t, err)
	dir, err := os.MkdirTemp("", "upgrade-machine-")
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			describe(t, dir, node)
		} else {
			assert.NoError(t, os.RemoveAll(dir))
		}
	})
	// The other nodes run the release's programs too.
	output(t, "tar", "--extract", "--directory", dir, "--file", only(t, dist, "upgrade-sandbox-*-amd64.tar.gz"), "bin")
	archive := only(t, dist, "harvester-upgrade-toolkit-*-amd64.tar.gz")
	var manifest []struct{ RepoTags []string }
	require.NoError(t, json.Unmarshal(output(t, "tar", "--extract", "--to-stdout", "--file", archive, "manifest.json"), &manifest))

	c := &cluster{node: node, image: manifest[0].RepoTags[0], pods: make(chan *corev1.Pod)}
	c.Sandbox, err = sandbox.Start(t.Context(), sandbox.Options{
		Dir: dir, BinDir: filepath.Join(dir, "bin"), Scenario: parsed,
		Guest: &machine.Guest{Node: node, Parts: parts, Image: c.image, ImageArchive: output(t, "zcat", archive)},
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		report, err := c.Stop()
		assert.NoError(t, err)
		assert.Empty(t, report.Violations)
	})
	c.guest, c.client = c.Machine(), kubernetes.NewForConfigOrDie(c.Config())
	c.watchPods(t)
	return c
}

func only(t *testing.T, dir, pattern string) string {
	found, _ := filepath.Glob(filepath.Join(dir, pattern))
	require.Len(t, found, 1, "%s in %s", pattern, dir)
	return found[0]
}

func output(t *testing.T, program string, args ...string) []byte {
	printed, err := exec.CommandContext(t.Context(), program, args...).Output()
	require.NoError(t, err, "%s %q", program, args)
	return printed
}

func describe(t *testing.T, dir, node string) {
	const shown = 12000
	for _, name := range []string{node + ".log", node + "-pods.log"} {
		content, _ := os.ReadFile(filepath.Join(dir, "logs", "hosts", name))
		t.Logf("end of %s:\n%s", name, content[max(0, len(content)-shown):])
	}
	t.Logf("the sandbox's files and logs are kept in %s", dir)
}

func (c *cluster) watchPods(t *testing.T) {
	deliver := func(object any) {
		if pod := object.(*corev1.Pod); pod.Spec.NodeName == c.node {
			select {
			case c.pods <- pod:
			case <-t.Context().Done():
			}
		}
	}
	informer := informers.NewSharedInformerFactory(c.client, 0).Core().V1().Pods().Informer()
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: deliver, UpdateFunc: func(_, object any) { deliver(object) }})
	require.NoError(t, err)
	go informer.Run(t.Context().Done())
}

// notePod fails the test for any container of the toolkit that fails by itself, as a retry would hide that.
func (c *cluster) notePod(t *testing.T, pod *corev1.Pod) {
	container := pod.Spec.Containers[0]
	if container.Image != c.image || len(pod.Status.ContainerStatuses) == 0 {
		return
	}
	name, status := container.Command[0], pod.Status.ContainerStatuses[0]
	if name == "upgrade-toolkit" {
		name = container.Args[0]
	}
	isJob := pod.Spec.RestartPolicy == corev1.RestartPolicyNever
	if (pod.Status.Phase == corev1.PodSucceeded || !isJob && status.Ready) && !slices.Contains(c.ran, name) {
		c.ran = append(c.ran, name)
	}
	// A container that its host went down under ends for reason Unknown.
	for _, end := range []*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
		if end != nil && (end.Reason == "StartError" || end.Reason == "Error") && pod.DeletionTimestamp == nil {
			log, _ := c.client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(t.Context())
			t.Fatalf("%s in pod %s exited with %d: %s\n%s", name, pod.Name, end.ExitCode, end.Message, log)
		}
	}
}

// upgrade creates a plan and follows it to its success.
func (c *cluster) upgrade(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	changes, err := c.WatchPlans(ctx)
	require.NoError(t, err)
	require.NoError(t, c.CreatePlan(ctx, "hvst-upgrade"))

	var plan v1beta1.UpgradePlan
	status := func() []byte {
		text, _ := yaml.Marshal(plan.Status)
		return text
	}
	began, stuck, journal, shown := time.Now(), time.NewTimer(patience), time.Tick(time.Second), ""
	for !plan.Status.CurrentPhase.Terminal() || !meta.IsStatusConditionFalse(plan.Status.Conditions, "Available") {
		select {
		case object := <-changes:
			plan = v1beta1.UpgradePlan{}
			require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &plan))
			progress := string(plan.Status.CurrentPhase)
			for _, node := range slices.Sorted(maps.Keys(plan.Status.NodeUpgradeStatuses)) {
				progress += " " + string(plan.Status.NodeUpgradeStatuses[node].State)
			}
			if progress != shown {
				t.Log(time.Since(began).Round(time.Second), progress)
				shown = progress
			}
			stuck.Reset(patience)
		case pod := <-c.pods:
			c.notePod(t, pod)
		case <-journal:
			log := c.guest.Log()
			for _, sign := range noReboot {
				if strings.Contains(log, sign) {
					t.Fatalf("the guest will not reboot: its journal says %q", sign)
				}
			}
		case <-stuck.C:
			t.Fatalf("the plan has not changed for %s:\n%s", patience, status())
		case <-c.Broken():
			t.Fatal("the sandbox has broken")
		}
	}
	require.EqualValues(t, "Succeeded", plan.Status.CurrentPhase, "%s", status())
}

// awaitRuns waits until all of those have run in the guest. A Job's pod may end after its plan.
func (c *cluster) awaitRuns(t *testing.T, names ...string) {
	limit := time.After(time.Minute)
	for slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(c.ran, name) }) {
		select {
		case pod := <-c.pods:
			c.notePod(t, pod)
		case <-limit:
			t.Fatalf("of %q, only these have run in the guest: %q", names, c.ran)
		}
	}
}

func (c *cluster) shell(t *testing.T, script string) string {
	t.Helper()
	printed, err := c.guest.Shell(t.Context(), script)
	assert.NoError(t, err)
	return strings.TrimSpace(printed)
}

func (c *cluster) nodeInfo(t *testing.T) corev1.NodeSystemInfo {
	node, err := c.client.CoreV1().Nodes().Get(t.Context(), c.node, metav1.GetOptions{})
	require.NoError(t, err)
	return node.Status.NodeInfo
}
