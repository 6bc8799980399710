package toolkit

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/util/netutil"
	"github.com/harvester/upgrade-manager/pkg/internal/version"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
)

func execute(t *testing.T, line string) (string, error) {
	var output bytes.Buffer
	command := Command()
	command.SetArgs(strings.Fields(line))
	command.SetOut(&output)
	command.SetErr(&output)
	err := command.ExecuteContext(t.Context())
	return output.String(), err
}

// podEnv names no Job, so that nothing needs the API server or the repo that it points to.
func podEnv(t *testing.T, target string) *fixture.Host {
	h := fixture.NewHost(t, "Harvester v1.7.1")
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, []byte(`{"current-context":"c","contexts":[{"name":"c","context":{"cluster":"c"}}],`+
		`"clusters":[{"name":"c","cluster":{"server":"http://127.0.0.1:1"}}]}`), 0o600))
	for name, value := range map[string]string{
		"KUBECONFIG": kubeconfig, contract.EnvJobName: "",
		contract.EnvPlanName: "plan", contract.EnvPlanUID: "uid", contract.EnvUpgradeID: "id", contract.EnvRepoURL: "http://127.0.0.1:1",
		contract.EnvSourceVersion: "v1.7.1", contract.EnvTargetVersion: target,
		contract.EnvNodeName: "node", contract.EnvPodName: "pod", contract.EnvPodNamespace: "namespace",
		contract.EnvHostRoot: h.Root, contract.EnvHostLauncher: h.Launcher,
	} {
		t.Setenv(name, value)
	}
	return h
}

func TestVersion(t *testing.T) {
	output, err := execute(t, "--version")
	require.NoError(t, err)
	assert.Contains(t, output, version.String())
}

func TestMistakesExitForGood(t *testing.T) {
	h := podEnv(t, "v9.0.0")
	check := func(messages map[string]string) {
		for line, message := range messages {
			output, err := execute(t, line)
			assert.Equal(t, contract.ExitPermanent, ExitCode(err), line)
			assert.Contains(t, output, message, line)
		}
	}
	check(map[string]string{
		"post-drain": "spec.upgrade", "repo": "--iso", "repo --size=large": "--size", "reboot": "--pod",
		"skip-manifests": "apply or remove", "cleanup --log-level=loud": "loud",
	})
	t.Setenv(contract.EnvHostRoot, "")
	check(map[string]string{"preload": contract.EnvHostRoot, "reboot --pod=pod": contract.EnvHostRoot})
	assert.Empty(t, h.Commands(""))
}

func TestHostSubcommandsNeedNoProfile(t *testing.T) {
	h := podEnv(t, "v9.0.0")
	skipFile := filepath.Join(h.Root, "var/lib/rancher/rke2/server/manifests/rke2-multus.yaml.skip")
	_, err := execute(t, "skip-manifests apply")
	require.NoError(t, err)
	assert.FileExists(t, skipFile)
	_, err = execute(t, "skip-manifests remove")
	require.NoError(t, err)
	assert.NoFileExists(t, skipFile)
}

func TestListenAddressFromAPodIP(t *testing.T) {
	for given, mended := range map[string]string{
		"fd00::5:8080": "[fd00::5]:8080", "[fd00::5]:8080": "[fd00::5]:8080", "10.0.0.5:8080": "10.0.0.5:8080", ":8080": ":8080",
	} {
		assert.Equal(t, mended, netutil.BracketIPv6(given))
	}
}
