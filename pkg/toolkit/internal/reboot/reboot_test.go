package reboot

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

var pod = Pod{Namespace: "harvester-system", Name: "post-drain-abcde"}

func entry(id, podName, state string) string {
	return fmt.Sprintf(`{"id":%q,"state":%q,"labels":{"io.kubernetes.pod.namespace":"harvester-system",`+
		`"io.kubernetes.pod.name":%q,"io.kubernetes.container.name":"apply"}}`, id, state, podName)
}

// playCrictl gives each verb of crictl and kubectl its replies in turn.
func playCrictl(h *fixture.Host, replies map[string][]string) {
	for verb, lines := range replies {
		h.Put(fixture.Files{"/crictl/" + verb: strings.Join(lines, "\n") + "\n"})
	}
	h.Play("crictl", `sed -n 1p "$root/crictl/$3"; sed -i 1d "$root/crictl/$3"; exit`)
	// Nothing may go before the API server has the pod's success.
	h.Play("kubectl", `test -e "$root`+staticPodsDir+`/etcd.yaml"; sed -n 1p "$root/crictl/$3"; sed -i 1d "$root/crictl/$3"; exit`)
}

func TestRebootsOnlyAfterThePodHasSucceeded(t *testing.T) {
	containers := func(entries ...string) string { return `{"containers":[` + strings.Join(entries, ",") + `]}` }
	running := containers(entry("other", "another-pod", containerExited), entry("ours", pod.Name, "CONTAINER_RUNNING"))
	exited := containers(entry("ours", pod.Name, containerExited))
	stored := func(phase string) string { return `{"status":{"phase":"` + phase + `"}}` }

	for name, test := range map[string]struct {
		replies        map[string][]string
		reboots, fails bool
	}{
		"success": {reboots: true, replies: map[string][]string{
			"ps":      {running, exited, containers(entry("old", "virt-launcher-db-abcde", containerExited))},
			"inspect": {`{"status":{"exitCode":0}}`}, "get": {stored("Running"), "no answer", stored("Succeeded")},
		}},
		"a VM has been started": {replies: map[string][]string{
			"ps":      {exited, containers(entry("new", "virt-launcher-db-abcde", "CONTAINER_CREATED"))},
			"inspect": {`{"status":{"exitCode":0}}`}, "get": {stored("Succeeded")},
		}},
		"failure":      {replies: map[string][]string{"ps": {exited}, "inspect": {`{"status":{"exitCode":1}}`}}},
		"deleted":      {replies: map[string][]string{"ps": {running, containers()}}},
		"no exit code": {fails: true, replies: map[string][]string{"ps": {exited}, "inspect": {`{}`}}},
		"garbled":      {fails: true, replies: map[string][]string{"ps": {"not JSON"}}},
	} {
		t.Run(name, func(t *testing.T) {
			h := fixture.NewHost(t, "old")
			playCrictl(h, test.replies)
			err := AfterPod(t.Context(), h.Host, pod)
			assert.Equal(t, test.fails, err != nil, "error: %v", err)
			for verb := range test.replies {
				assert.Empty(t, h.Files()["/crictl/"+verb], "it did not wait for the last reply")
			}
			assert.Equal(t, test.reboots, len(h.Commands("reboot")) == 1)
			assert.Equal(t, test.reboots, len(fixture.ReadTree(t, filepath.Join(h.Root, staticPodsDir))) == 0)
		})
	}
}

func TestTheShutdownThatStopsTheUnitIsNoFailure(t *testing.T) {
	for script, fails := range map[string]bool{"kill -TERM $$": false, `touch "$root/stopping"; exec sleep 600`: false, "exit 1": true} {
		h := fixture.NewHost(t, "old")
		h.Play("reboot", script)
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			defer stop()
			_ = poll(ctx, func(context.Context) (bool, error) {
				stopping, err := h.Stat("/stopping")
				return stopping != nil, err
			})
		}()
		assert.Equal(t, fails, now(ctx, h.Host) != nil, script)
		stop()
	}
}

func TestArmingAgainWaitsForTheNewPod(t *testing.T) {
	h := fixture.NewHost(t, "old")
	for _, name := range []string{"first", "second"} {
		require.NoError(t, Arm(t.Context(), h.Host, h.Launcher, Pod{Namespace: pod.Namespace, Name: name}))
	}
	assert.Contains(t, h.Files()["/run/systemd/system/upgrade-reboot.service"],
		"\nExecStart=/tmp/upgrade-toolkit reboot --pod=second --namespace=harvester-system\n")
	assert.Len(t, h.Commands("systemctl restart upgrade-reboot.service"), 2)
	assert.True(t, step.IsPermanent(Arm(t.Context(), h.Host, h.Launcher, Pod{Namespace: pod.Namespace, Name: "two\nlines"})))
}

func TestASuccessThatCannotBeConfirmedGetsTheWholeLimit(t *testing.T) {
	const limit = 300 * time.Millisecond
	began := time.Now()
	require.NoError(t, awaitReport(t.Context(), fixture.NewHost(t, "old").Host, pod, limit))
	assert.GreaterOrEqual(t, time.Since(began), limit)
}
