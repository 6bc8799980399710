package hostconfig

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
)

type (
	files  = fixture.Files
	change = func(context.Context, *host.Host) error
)

// apply also checks that a second time changes nothing.
func apply(t *testing.T, h *fixture.Host, changes ...change) files {
	t.Helper()
	var results [2]files
	for i := range results {
		for _, change := range changes {
			require.NoError(t, change(t.Context(), h.Host))
		}
		results[i] = h.Files()
	}
	require.Equal(t, results[0], results[1])
	return results[0]
}

func hostWith(t *testing.T, content files) *fixture.Host {
	h := fixture.NewHost(t, "old")
	h.Put(content)
	return h
}

func TestAgentDropInComesAndGoes(t *testing.T) {
	for _, users := range []files{{}, {agentOverride: "[Service]\nNice=5", agentDropInDir + "/proxy.conf": "mine"}} {
		h := hostWith(t, users)
		before := h.Files()
		held := apply(t, h, HoldAgent)
		assert.Equal(t, "INSTALL_RKE2_SKIP_ENABLE=true\n", held[agentEnvFile])
		assert.Equal(t, "[Service]\nEnvironmentFile=-"+agentEnvFile+"\n"+users[agentOverride], held[agentOverride])

		assert.Equal(t, before, apply(t, h, ReleaseAgent))
		if len(users) == 0 {
			assert.NoDirExists(t, filepath.Join(h.Root, agentDropInDir))
		}
		assert.Equal(t, slices.Repeat([]string{"systemctl daemon-reload", "systemctl restart rancher-system-agent.service"}, 4), h.Commands(""))
	}
}

func TestSkipFileOnServersOnly(t *testing.T) {
	h := hostWith(t, nil)
	before := h.Files()
	assert.Contains(t, apply(t, h, SkipManifests), multusSkip)
	assert.Equal(t, before, apply(t, h, UnskipManifests))

	require.NoError(t, os.RemoveAll(filepath.Join(h.Root, manifestsDir)))
	assert.NotContains(t, apply(t, h, SkipManifests), multusSkip)
}

func TestRKE2FilesOnAFreshHost(t *testing.T) {
	result := apply(t, hostWith(t, nil), DisableRKE2Charts, ConfigureKubelet, SwitchToTraefik)
	assert.NotContains(t, result, manifestsDir+"/rke2-canal-config.yaml")
	for name, content := range map[string]string{
		"40-disable-charts.yaml":                   "disable: [rke2-snapshot-controller, rke2-snapshot-controller-crd, rke2-snapshot-validation-webhook]",
		"99-max-pods.yaml":                         "kubelet-arg: [max-pods=200]",
		"99-z00-harvester-reserved-resources.yaml": "kubelet-arg+: [system-reserved=cpu=408m, kube-reserved=cpu=612m]",
		"91-harvester-cdi.yaml":                    "nonroot-devices: true",
		"99-traefik.yaml":                          "ingress-controller: traefik",
	} {
		assert.YAMLEq(t, content, result[rke2ConfigDir+"/"+name], name)
	}
}

func TestRKE2FilesKeepWhatUsersWrote(t *testing.T) {
	untouched := files{
		rke2ConfigDir + "/99-z00-harvester-reserved-resources.yaml": "kubelet-arg+: [system-reserved=cpu=2]",
		rke2ConfigDir + "/91-harvester-cdi.yaml":                    "nonroot-devices: false",
		rke2ConfigDir + "/99-traefik.yaml":                          "ingress-controller: none",
		rke2ConfigDir + "/99-max-pods.yaml":                         "kubelet-arg:   ['max-pods=250']",
	}
	h := hostWith(t, untouched)
	h.Put(files{rke2ConfigDir + "/40-disable-charts.yaml": "# mine\ndisable:\n- rke2-metrics-server # unused\n- rke2-snapshot-controller\ndebug: true\n"})
	result := apply(t, h, DisableRKE2Charts, ConfigureKubelet, SwitchToTraefik)
	assert.Subset(t, result, untouched)
	assert.Equal(t, "# mine\ndisable:\n  - rke2-metrics-server # unused\n  - rke2-snapshot-controller\n"+
		"  - rke2-snapshot-controller-crd\n  - rke2-snapshot-validation-webhook\ndebug: true\n", result[rke2ConfigDir+"/40-disable-charts.yaml"])
}

func TestMaxPodsInEveryForm(t *testing.T) {
	for before, after := range map[string]string{
		"kubelet-arg: [v=2, max-pods=110]": "kubelet-arg: [v=2, max-pods=200]",
		"kubelet-arg: v=2":                 "kubelet-arg: [v=2, max-pods=200]",
		"kubelet-arg:":                     "kubelet-arg: [max-pods=200]",
		"---\n":                            "kubelet-arg: [max-pods=200]",
		"# only a comment":                 "kubelet-arg: [max-pods=200]",
	} {
		result, err := withList([]byte(before), "kubelet-arg", raiseMaxPods)
		require.NoError(t, err, before)
		assert.YAMLEq(t, after, string(result))
	}
	for _, broken := range []string{"[", "- a list", "kubelet-arg: {a: b}"} {
		_, err := withList([]byte(broken), "kubelet-arg", raiseMaxPods)
		assert.Error(t, err, broken)
	}
}

func TestReservedMillicores(t *testing.T) {
	for cores, want := range map[int][2]int{1: {368, 552}, 2: {376, 564}, 4: {384, 576}, 5: {385, 578}, 16: {408, 612}} {
		system, kube := reservedMillicores(cores)
		assert.Equal(t, want, [2]int{system, kube}, "%d cores", cores)
	}
}

func TestKernelArguments(t *testing.T) {
	const pin = "ifname=eno1:52:54:00:00:00:01"
	env := func(args string) files { return files{grubEnv: "other=kept\n" + kernelArgs + "=" + args + "\n"} }
	for name, test := range map[string]struct {
		files files
		args  string
	}{
		"no grubenv":       {nil, "multipath=off " + pin},
		"user's arguments": {env("quiet multipath=on"), "quiet multipath=on " + pin},
		"pinned already":   {env("ifname=lan:52:54:00:00:00:01"), "ifname=lan:52:54:00:00:00:01 multipath=off"},
		"external storage": {files{installConfig: "os:\n  externalstorage:\n    enabled: true\n"}, pin},
		"bond and VLAN": {files{
			interfacesDir + "/eno1.100/address":               "52:54:00:00:00:01\n",
			interfacesDir + "/eno2/address":                   "52:54:00:00:00:01\n",
			interfacesDir + "/eno2/bonding_slave/perm_hwaddr": "52:54:00:00:00:0A\n",
			interfacesDir + "/mgmt-br/address":                "52:54:00:00:00:09\n",
		}, "multipath=off " + pin + " ifname=eno2:52:54:00:00:00:0a"},
	} {
		t.Run(name, func(t *testing.T) {
			result := apply(t, hostWith(t, test.files), CreateGrubFiles, TurnMultipathOff, PinNICNames)
			assert.Contains(t, result[grubEnv], kernelArgs+"="+test.args+"\n")
			assert.Equal(t, test.files[grubEnv] != "", strings.Contains(result[grubEnv], "other=kept"))
			assert.Contains(t, result, "/oem/grubcustom")
		})
	}
}

func TestABrokenInstallConfigIsNotGuessedAtOrQuoted(t *testing.T) {
	h := hostWith(t, files{installConfig: "token: *hunter2"})
	err := TurnMultipathOff(t.Context(), h.Host)
	require.ErrorContains(t, err, installConfig)
	assert.NotContains(t, err.Error(), "hunter2")
	assert.Empty(t, h.Commands(""))
}

func TestSFTPServerMovesOnlyWhereItIsConfigured(t *testing.T) {
	const name = "/etc/ssh/sshd_config.d/sftp.conf"
	h := hostWith(t, files{name: "# mine\nSubsystem sftp /usr/lib/ssh/sftp-server -l INFO\n"})
	assert.Equal(t, "# mine\nSubsystem sftp /usr/libexec/ssh/sftp-server -l INFO\n", apply(t, h, MoveSFTPServer)[name])
	require.NoError(t, h.Remove(name))
	assert.NotContains(t, apply(t, h, MoveSFTPServer), name)
}

func TestBootStagesAreValid(t *testing.T) {
	result := apply(t, hostWith(t, nil), ConfigureKubelet, ShieldLonghornDevices)
	type file struct {
		Path, Content string
		Permissions   int
	}
	var kubelet, multipath struct {
		Stages struct {
			Initramfs []struct {
				Commands []string
				Files    []file
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(result["/oem/91_cleanup_kubelet.yaml"]), &kubelet))
	assert.Equal(t, []string{"rm -f /var/lib/kubelet/cpu_manager_state"}, kubelet.Stages.Initramfs[0].Commands)
	require.NoError(t, yaml.Unmarshal([]byte(result["/oem/99_disable_lh_multipathd.yaml"]), &multipath))
	written := files{}
	for _, file := range multipath.Stages.Initramfs[0].Files {
		assert.Equal(t, 0o644, file.Permissions)
		written[file.Path] = file.Content
	}
	assert.Equal(t, []string{"/etc/multipath/conf.d/99-longhorn.conf", "/etc/systemd/system/multipathd.service"}, slices.Sorted(maps.Keys(written)))
	assert.NotContains(t, written["/etc/systemd/system/multipathd.service"], "multipath=off")
}
