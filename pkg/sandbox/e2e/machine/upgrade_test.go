package machine

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/machine"
)

// The third node takes what the first one's drain evicts, which would be slow to start in the guest.
const withWorker = `
nodes: [{role: management}, {role: worker}, {role: worker}]
vms: [{node: node-2}]
manager: {replicas: 3}
`

func TestWorker(t *testing.T) {
	c := start(t, "node-2", withWorker)
	c.upgradeAndInspect(t, 1)
	c.awaitRuns(t, "upgrade-manager", "preload", "inspect-host", "hold-agent", "skip-manifests", "pre-drain", "post-drain", "cleanup")
	assert.Equal(t, []string{"held=", "held=true", "held=", "held="}, strings.Fields(c.shell(t, "cat /var/log/agent-starts")),
		"the agent starts at the first boot, for the hold, for the release and at the reboot")
}

func TestSingleNode(t *testing.T) {
	c := start(t, "node-1", "nodes: [{}]\nplan: {restoreVM: true}")
	c.upgradeAndInspect(t, 1)
	c.awaitRuns(t, "upgrade-manager", "repo", "preload", "inspect-host", "inspect-cluster", "cluster-upgrade", "hold-agent", "single-node-upgrade", "restore-vm", "cleanup")
}

// One upgrade takes all the cuts, so each also meets what the earlier ones have left. The last is its reboot.
func TestPowerCuts(t *testing.T) {
	c := start(t, "node-2", withWorker)
	c.guest.CutPowerAt(machine.Preloading, machine.WritingOS, machine.NoActiveImage, machine.OSWritten)
	c.upgradeAndInspect(t, 0)
}

func (c *cluster) upgradeAndInspect(t *testing.T, wantedReboots int) {
	const state = "/run/initramfs/cos-state"
	images := func() []string {
		return strings.Fields(c.shell(t, "ctr --address /run/k3s/containerd/containerd.sock --namespace k8s.io images ls --quiet"))
	}
	osIn := func(image string) string {
		return c.shell(t, "cd "+state+"/cOS; e2fsck -fn "+image+" >/dev/null 2>&1; debugfs -R 'cat /usr/lib/os-release' "+image+" 2>/dev/null")
	}
	before := c.nodeInfo(t)
	require.Equal(t, sourceOS, before.OSImage)
	require.Subset(t, images(), c.Images().Stale)
	require.NotContains(t, osIn("passive.img"), sourceOS)

	c.upgrade(t)

	after := c.nodeInfo(t)
	assert.Equal(t, targetOS, after.OSImage)
	assert.Equal(t, targetKubernetes, after.KubeletVersion)
	assert.NotEqual(t, before.BootID, after.BootID)
	reboots, elementalRuns, pendingCuts := c.guest.Counts()
	assert.Equal(t, wantedReboots, reboots, "reboots")
	assert.Equal(t, 1, elementalRuns, "completed runs of elemental")
	assert.Zero(t, pendingCuts, "power cuts whose moment never came")

	assert.Contains(t, osIn("active.img"), targetOS)
	assert.Contains(t, osIn("passive.img"), sourceOS)
	assert.Equal(t, "active.img\npassive.img", c.shell(t, "ls -A "+state+"/cOS"))
	assert.Equal(t, "third_party_kernel_args=multipath=off ifname=enp1s0:52:54:00:12:34:56", c.shell(t, "grub2-editenv /oem/grubenv list"))
	assert.Contains(t, c.shell(t, "cat /etc/rancher/rke2/config.yaml.d/99-max-pods.yaml"), "max-pods=200")
	assert.Regexp(t, `^elemental-upgrade-\d+\.log$`, c.shell(t, "ls -A /usr/local/upgrade_tmp"))
	assert.Empty(t, c.shell(t, "ls -A /var/lib/rancher/rke2/agent/images"))
	held := images()
	assert.Subset(t, held, c.Images().Current)
	for _, image := range c.Images().Stale {
		assert.NotContains(t, held, image)
	}
}
