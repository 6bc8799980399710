package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/record/history"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

const objects = `
{apiVersion: v1, kind: Node, metadata: {name: node-1, labels: {kubernetes.io/hostname: node-1}}}
---
{apiVersion: v1, kind: Node, metadata: {name: node-2, labels: {kubernetes.io/hostname: node-2}}}
---
{apiVersion: v1, kind: Node, metadata: {name: node-3, labels: {kubernetes.io/hostname: node-3}}}
---
{apiVersion: harvesterhci.io/v1beta1, kind: Version, metadata: {name: v1.8.0, namespace: harvester-system}, spec: {isoURL: "MIRROR/h.iso"}}
---
apiVersion: harvesterhci.io/v1beta1
kind: Setting
metadata: {name: upgrade-config}
value: '{"imagePreloadOption": {"strategy": {"type": "parallel"}}, "nodeUpgradeOption": {"strategy": {"mode": "manual", "pauseNodes": ["node-3"]}}}'
`

// unchecked lets a plan pass on an API server with no cluster behind it.
var unchecked = []string{"--annotation", options.SkipWebhook.Key + "=true", "--annotation", options.SkipDiskCheck.Key + "=true"}

// bench is an API server with no manager, on which tests make up the plans' states.
type bench struct {
	*testing.T
	plane   *controlplane.ControlPlane
	client  *kube.Client
	plans   kube.Resource[v1beta1.UpgradePlan]
	records record.Store
	// mirror is a web server that is out of order, so that no ISO on it is verified.
	mirror string
}

type transcript struct {
	sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.Lock()
	defer t.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.Lock()
	defer t.Unlock()
	return t.text.String()
}

func (b bench) execute(stdout, stderr *transcript, args ...string) int {
	command := Command()
	command.SetOut(stdout)
	command.SetErr(stderr)
	command.SetArgs(append(args, "--kubeconfig", b.plane.Kubeconfig()))
	return ExitCode(command.ExecuteContext(b.Context()))
}

// expect runs a command line, and checks its exit code and that it says a text, however wrapped.
func (b bench) expect(code int, says, line string, more ...string) string {
	b.Helper()
	var stdout, stderr transcript
	got := b.execute(&stdout, &stderr, append(strings.Fields(line), more...)...)
	all := stdout.String() + stderr.String()
	require.Equal(b, code, got, "%s: %s", line, all)
	assert.Contains(b, strings.Join(strings.Fields(all), " "), says, line)
	return stdout.String()
}

func (b bench) get(name string) *v1beta1.UpgradePlan {
	plan, err := b.plans.Find(b.Context(), name)
	require.NoError(b, err)
	return plan
}

func (b bench) move(name string, phases ...v1beta1.Phase) {
	_, err := b.plans.Edit(b.Context(), name, func(plan *v1beta1.UpgradePlan) error {
		s := story{plan: plan}
		for _, phase := range phases {
			if phase.Terminal() {
				s.end(phase, 1)
			} else {
				s.enter(phase, 0)
			}
		}
		return nil
	}, "status")
	require.NoError(b, err)
}

func (b bench) start(name string, more ...string) {
	b.expect(0, "Created plan "+name, "start --version v1.8.0 --name "+name, append(more, unchecked...)...)
}

func (b bench) leaveHalfUpgraded(name string) {
	_, err := b.records.Create(b.Context(), record.Record{
		Plan: record.Holder{Name: name, UID: b.get(name).UID}, Release: &v1beta1.ReleaseMetadata{Harvester: "v1.8.0"},
		Steps: map[string]bool{record.StepCommitted: true}, Nodes: map[string]record.Node{"node-1": {State: v1beta1.NodePostDrained}},
	})
	require.NoError(b, err)
}

func (b bench) editRecord(change func(*record.Record)) {
	_, err := kube.ConfigMaps.In(b.client, contract.HarvesterNamespace).Edit(b.Context(), record.Name, func(stored *corev1.ConfigMap) error {
		var r record.Record
		require.NoError(b, json.Unmarshal([]byte(stored.Data["record.json"]), &r))
		change(&r)
		text, err := json.Marshal(r)
		stored.Data["record.json"] = string(text)
		return err
	})
	require.NoError(b, err)
}

func (b bench) setStatus(name string, change func(*v1beta1.UpgradePlanStatus)) {
	_, err := b.plans.Edit(b.Context(), name, func(plan *v1beta1.UpgradePlan) error { change(&plan.Status); return nil }, "status")
	require.NoError(b, err)
}

// inBackground gives a way to wait for a text, and one to wait for the exit code and all that was printed.
func (b bench) inBackground(line string) (shown func(string), result func() (int, string)) {
	var out transcript
	code := make(chan int, 1)
	go func() { code <- b.execute(&out, &out, strings.Fields(line)...) }()
	shown = func(text string) {
		require.Eventually(b, func() bool { return strings.Contains(out.String(), text) }, 5*time.Minute, 20*time.Millisecond, text)
	}
	return shown, func() (int, string) { return <-code, out.String() }
}

func (b bench) clear() {
	plans, err := b.plans.List(b.Context(), metav1.ListOptions{})
	require.NoError(b, err)
	for _, plan := range plans {
		require.NoError(b, b.plans.Delete(b.Context(), plan.Name, ""))
	}
	require.NoError(b, kube.ConfigMaps.In(b.client, contract.HarvesterNamespace).Delete(b.Context(), record.Name, ""))
	require.NoError(b, kube.ConfigMaps.In(b.client, contract.HarvesterNamespace).Delete(b.Context(), history.Name, ""))
}

func TestCommands(t *testing.T) {
	testenv.Program(t, "etcd")
	testenv.Program(t, "kube-apiserver")
	plane, err := controlplane.Start(t.Context(), controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	client, err := kube.NewClient(plane.Config())
	require.NoError(t, err)
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	t.Cleanup(mirror.Close)
	b := bench{t, plane, client, kube.UpgradePlans.In(client, ""), record.NewStore(client), mirror.URL}
	b.expect(2, "install the upgrade manager", "status")

	require.NoError(t, controlplane.InstallNeighbourCRDs(t.Context(), plane.Config()))
	require.NoError(t, controlplane.Apply(t.Context(), plane.Config(), []byte(strings.ReplaceAll(objects, "MIRROR", b.mirror))))
	for _, plural := range []string{"upgradeplans", "versions"} {
		crd, err := os.ReadFile(filepath.Join(testenv.Root(t), "deploy/charts/harvester-upgrade-manager/templates/management.harvesterhci.io_"+plural+".yaml"))
		require.NoError(t, err)
		require.NoError(t, controlplane.Apply(t.Context(), plane.Config(), crd))
	}
	tests := map[string]func(bench){
		"bad input": testBadInput, "start": testStart, "start from a URL": testStartFromURL, "pause": testPause, "retry": testRetry,
		"empty values": testEmptyValues, "dry run": testDryRun, "invalid upgrade-config": testInvalidConfig, "scrubbing": testScrubbing, "no manager": testNoManager, "stopped VMs": testStoppedVMs,
		"steering flags": testSteeringFlags, "whole plan": testWholePlan, "next": testNext, "set": testSet, "declared": testDeclared,
		"report": testReport, "report at scale": testReportAtScale,
		"reading the ISO": testReadingTheISO, "versions": testVersions, "manifests": testManifests, "upload": testUpload,
		"abort": testAbort, "watch": testWatch, "completion": testCompletion,
	}
	// They share a cluster, so chance must not choose their order.
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		t.Run(name, func(t *testing.T) {
			b := b
			b.T = t
			b.clear()
			tests[name](b)
		})
	}
}

func testBadInput(b bench) {
	for line, says := range map[string]string{
		"start":                           "exactly one of",
		"start v1.8.0":                    "--version v1.8.0",
		"start --version a --image b":     "exactly one of",
		"start --version a --checksum 12": "goes with --iso-url",
		"start --iso-url ./h.iso":         "http:// or https://",
		"start --iso-url " + b.mirror + " --checksum 12": "a SHA-512 has 128",
		"preview":                                       "exactly one of",
		"preview h.iso":                                 "--iso h.iso",
		"preview --version a -o wide":                   "json, yaml or markdown",
		"check --version a --iso h.iso":                 "exactly one of",
		"check --iso no-such.iso":                       "no such file",
		"check --iso testdata":                          "must be a regular file",
		"check --iso " + b.mirror:                       "use --iso-url",
		"start --iso cli.go --dry-run -o yaml":          "cannot hold a local file",
		"start --version a --name My_Plan":              "lower-case",
		"start --version a --max-unavailable 0":         "from 1",
		"start --version a --max-unavailable 101%":      "to 100%",
		"start --version a --window nights":             "START-END",
		"start --version a --window 25:00-04:00":        "not a time",
		"start --version a --patience 0s":               "positive",
		"start --version a --soak -1m":                  "whole seconds",
		"start --version a --soak 1.5s":                 "whole seconds",
		"start --version a --window Mon-Foo10:00-11:00": `"Foo" is not a day`,
		"pause ,":                   "name no node",
		"resume node-1 --all":       "not both",
		"resume node-1 --next":      "neither nodes nor --all",
		"set":                       "name an option",
		"set --version v2":          "release cannot change",
		"set --toolkit-tag v2":      "toolkit cannot change",
		"set --pause node-1":        "kubectl upgradeplan pause",
		"status -o wide":            "json or yaml",
		"logs --archive x --follow": "neither",
		"status":                    "there is no UpgradePlan",
		"retry":                     "there is no UpgradePlan",
	} {
		b.expect(2, says, line)
	}
	assert.JSONEq(b, "[]", b.expect(0, "", "history -o json"))
}

func testStart(b bench) {
	b.expect(1, "names no Version", "start --version v9 --name one", unchecked...)
	b.expect(1, "names no Version", "start --version v9 --dry-run", unchecked...)
	b.expect(0, "nothing was created", "start --version v1.8.0 --name one --dry-run", unchecked...)
	require.Nil(b, b.get("one"))

	b.start("one", "--restore-vm", "--max-unavailable", "25%", "--preload-concurrency", "-1", "--patience", "2h", "--window", "Sat, Sun 22:00 - 4:00 Europe/Berlin")
	plan := b.get("one")
	spec, err := json.Marshal(plan.Spec)
	require.NoError(b, err)
	assert.JSONEq(b, `{"version": "v1.8.0", "restoreVM": true, "imagePreloadOption": {"concurrency": -1}, "nodeUpgradeOption": {
		"pauseNodes": ["node-3"], "maxUnavailable": "25%",
		"window": {"days": ["Sat", "Sun"], "start": "22:00", "end": "4:00", "timeZone": "Europe/Berlin"}}}`, string(spec))
	assert.Equal(b, "2h0m0s", plan.Annotations[contract.PatienceAnnotation])

	b.expect(0, "has not taken up the plan", "status upgradeplan.management.harvesterhci.io/One")
	b.expect(0, "state: Pending", "status -o yaml")
	b.expect(2, "the current one is one", "status two")
	b.expect(0, "has no Jobs for node-1", "logs --node node-1")
	b.expect(2, "there is no node node-9", "logs --node node-9")
}

func testStartFromURL(b bench) {
	versions := func() int {
		names, err := namesOf(kube.ClusterVersions, "")(b.Context(), b.client)
		require.NoError(b, err)
		return names.Len()
	}
	var plan v1beta1.UpgradePlan
	sum := strings.Repeat("ab", 64)
	printed := b.expect(0, "", "start -o json --iso-url "+b.mirror+"/h.iso", append(unchecked, "--checksum", strings.ToUpper(sum)+"  h.iso")...)
	require.NoError(b, json.Unmarshal([]byte(printed), &plan))
	_, version, err := options.FindVersion(b.Context(), b.client, plan.Spec.Version)
	require.NoError(b, err)
	assert.Equal(b, &v1beta1.VersionSnapshot{ISOURL: b.mirror + "/h.iso", ISOChecksum: sum}, version)

	for _, iso := range []string{"other.iso", "h.iso --checksum " + sum} {
		b.expect(1, "already exists", "start --name "+plan.Name+" --iso-url "+b.mirror+"/"+iso, unchecked...)
		assert.Equal(b, 1, versions(), "a refused plan takes only its own Version with it")
	}
	b.leaveHalfUpgraded(plan.Name)
	b.expect(1, "kubectl upgradeplan retry", "start --iso-url "+b.mirror+"/other.iso", unchecked...)
}

func testPause(b bench) {
	b.start("one", "--annotation", options.PauseMap.Legacy+`={"node-1": "pause"}`)
	b.expect(0, "pauses node-1, node-2, node-3.", "pause node/Node-2")
	b.expect(0, "pauses node-2.", "resume node-1,node-3 --plan one")
	b.expect(2, "there is no node node-9; the nodes are node-1, node-2, node-3", "pause node-1 node-9")
	b.expect(0, "pauses no node", "resume --all")
	b.leaveHalfUpgraded("one")
	b.editRecord(func(r *record.Record) { r.SetNode("node-2", record.Node{State: v1beta1.NodePreDrained}) })
	b.expect(0, "pauses node-2.", "pause node-2")
	b.expect(0, "pauses no node", "resume --all")
	b.move("one", v1beta1.PhaseNodeUpgrading)
	b.expect(1, "too late to pause node-2:", "pause node-1 node-2")
	assert.Equal(b, []string{"node-1"}, b.get("one").Spec.NodeUpgradeOption.PauseNodes, "it has finished")
	b.expect(0, "pauses node-1, node-3.", "pause --all")
	b.editRecord(func(r *record.Record) {
		r.SetNode("node-2", record.Node{State: v1beta1.NodePreDrained, Interrupted: true})
	})
	b.expect(0, "pauses node-1, node-2, node-3.", "pause node-2")
	b.move("one", v1beta1.PhaseFailed)
	b.expect(1, "is not running", "resume node-2")
}

func testRetry(b bench) {
	b.start("a", "--restore-vm", "--pause", "node-2,deleted-node", "--annotation", contract.AbortAnnotation+"=true")
	b.expect(1, "still running", "retry")
	b.move("a", v1beta1.PhaseFailed)
	b.expect(0, "Starting again", "retry --name b --force")
	second := b.get("b")
	assert.Equal(b, v1beta1.UpgradePlanSpec{
		Version: "v1.8.0", Force: true, RestoreVM: ptr.To(true), NodeUpgradeOption: &v1beta1.NodeUpgradeOption{PauseNodes: []string{"node-2"}},
	}, second.Spec)
	assert.Equal(b, map[string]string{options.SkipWebhook.Key: "true", options.SkipDiskCheck.Key: "true"}, second.Annotations)

	b.move("b", v1beta1.PhaseClusterUpgrading, v1beta1.PhaseFailed)
	b.expect(1, "left nothing to resume", "retry")
	b.leaveHalfUpgraded("b")
	b.expect(0, "Resuming the upgrade of plan b, with its options", "retry --dry-run")
	// Admission lets a plan pass whose checks cannot all run, and so must retry.
	require.NoError(b, b.client.REST().Delete().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/schedulevmbackups.harvesterhci.io").Do(b.Context()).Error())
	require.Eventually(b, func() bool {
		return b.client.REST().Get().AbsPath("/apis/harvesterhci.io/v1beta1/schedulevmbackups").Do(b.Context()).Error() != nil
	}, time.Minute, 50*time.Millisecond)
	b.expect(0, "WARNING backup-schedules Problem the check could not run", "retry --dry-run --annotation", options.SkipWebhook.Key+"=false")
	require.NoError(b, b.plans.Delete(b.Context(), "b", ""))
	b.expect(0, "was deleted", "retry --name c", unchecked...)
	assert.Equal(b, v1beta1.UpgradePlanSpec{Version: "v1.8.0"}, b.get("c").Spec, "the older plan's options are not this upgrade's")
	assert.Regexp(b, `\na .* Failed .*\nc .* Pending `, b.expect(0, "", "history"))
}

func testAbort(b bench) {
	b.start("early")
	b.move("early", v1beta1.PhaseImagePreloaded)
	b.expect(0, "is gone", "abort")
	assert.Nil(b, b.get("early"))

	b.start("replaced")
	b.leaveHalfUpgraded("replaced")
	b.editRecord(func(r *record.Record) { r.Steps = nil })
	b.expect(0, "Deleting plan replaced", "abort --wait=false")
	require.NotNil(b, b.get("replaced"), "it holds the record, so it must stay until its changes are undone")
	b.expect(0, "Deleting plan replaced", "abort --wait=false")
	_, err := b.plans.MergePatch(b.Context(), "replaced", json.RawMessage(`{"metadata":{"finalizers":null}}`))
	require.NoError(b, err)
	b.clear()

	b.start("late")
	seen := b.get("late")
	b.move("late", v1beta1.PhaseClusterUpgrading)
	assert.ErrorContains(b, session{client: b.client}.deleteSeen(b.Context(), seen), "ResourceVersion")
	b.expect(0, `"deleted": false`, "abort --wait=false -o json")
	assert.True(b, options.Abort.On(b.get("late")))
	b.move("late", v1beta1.PhaseFailed)
	b.expect(1, "already ended as Failed", "abort")

	b.leaveHalfUpgraded("late")
	b.start("resuming")
	b.expect(0, "Aborting plan resuming", "abort --wait=false")
	assert.True(b, options.Abort.On(b.get("resuming")))
}

func testWatch(b bench) {
	watch := func(name string, meanwhile func(shown func(string))) (int, string) {
		b.start(name)
		shown, result := b.inBackground("status --watch " + name)
		shown("plan " + name + " Pending")
		meanwhile(shown)
		return result()
	}
	code, lines := watch("good", func(shown func(string)) {
		b.move("good", v1beta1.PhaseInitializing)
		shown("phase Initialize started")
		require.NoError(b, b.plane.RestartAPIServer(b.Context()))
		require.Eventually(b, func() bool { _, err := b.plans.Get(b.Context(), "good"); return err == nil }, 5*time.Minute, 50*time.Millisecond)
		b.move("good", v1beta1.PhaseSucceeded)
	})
	assert.Zero(b, code, lines)
	assert.Equal(b, 1, strings.Count(lines, "phase Initialize started"))
	assert.Regexp(b, `^(\d\d:\d\d:\d\d [ -~]+\n)+$`, lines)
	b.expect(1, "has succeeded", "retry")

	code, lines = watch("bad", func(func(string)) { b.move("bad", v1beta1.PhaseFailed) })
	assert.Equal(b, 1, code, lines)
	b.expect(0, "Failed", "status bad")
	b.expect(1, `"state": "Failed"`, "status bad --watch -o json")

	code, lines = watch("gone", func(func(string)) { b.clear() })
	assert.Equal(b, 1, code)
	assert.Contains(b, lines, "was deleted")
}

func testCompletion(b bench) {
	b.start("one")
	b.Setenv("KUBECONFIG", b.plane.Kubeconfig())
	defer func(args []string) { os.Args = args }(os.Args)
	for line, want := range map[string]string{
		"abort ": "one\n", "abort one ": "", "pause node-1 n": "node-2\nnode-3\n", "start --version v": "v1.8.0\n", "status -o ": "json\nyaml\n",
	} {
		os.Args = append([]string{"/usr/local/bin/kubectl_complete-upgradeplan"}, strings.Split(line, " ")...)
		var output strings.Builder
		command := Command()
		command.SetOut(&output)
		command.SetErr(io.Discard)
		require.NoError(b, command.ExecuteContext(b.Context()))
		assert.Equal(b, want+":4\n", output.String(), line)
	}
}
