package node

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/osupgrade"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const (
	stateDir   = "/run/initramfs/cos-state"
	rebootUnit = "/run/systemd/system/upgrade-reboot.service"
)

func markedDraining(node *corev1.Node) bool {
	return node.Labels[contract.DrainingLabel] != ""
}

func TestANodeGoesThroughBothHooks(t *testing.T) {
	r := usualRig(t)
	staged, users := rke2ImagesDir+"/"+filepath.Base(fixture.RKE2Archive), rke2ImagesDir+"/"+filepath.Base(fixture.RKE2List)
	r.host.Put(fixture.Files{staged: "archive", users: "list", workDir + "/" + stagedFile: staged + "\n"})
	r.run(holdAgent, preDrain)
	assert.True(t, markedDraining(r.node()))
	assert.NoDirExists(t, r.host.Root+"/run/systemd/system/rancher-system-agent.service.d")

	r.repo.Close()
	r.run(postDrain)
	assert.True(t, markedDraining(r.node()), "a manager that another worker's drain evicts would land here just before the reboot")
	assert.Equal(t, contract.Report{Reboot: contract.RebootArmed, BootID: "boot-1"}, r.report())
	files := r.files()
	assert.Equal(t, fixture.Elemental, files[stateDir+"/cOS/active.img"], "the release's own elemental ran")
	assert.Equal(t, "Harvester v1.7.1", files[stateDir+"/cOS/passive.img"])
	assert.Contains(t, files, rebootUnit)
	assert.Contains(t, files, users)
	for _, gone := range []string{staged, workDir + "/rootfs.squashfs", workDir + "/image" + elementalPath, "/tmp/elemental"} {
		assert.NotContains(t, files, gone)
	}
	commands := strings.Split(unrepeatable.ReplaceAllString(strings.Join(r.host.Commands(""), "\n"), "TIME"), "\n")
	assert.Equal(t, []string{
		"nproc",
		"mount -o remount,rw " + stateDir,
		"fallocate --dig-holes " + stateDir + "/cOS/passive.img",
		"mount -o remount,ro " + stateDir,
		"stat --file-system --format=%S %b %a " + stateDir,
		"grub2-editenv /oem/grubenv create",
		"grub2-editenv /oem/grubenv list",
		"grub2-editenv /oem/grubenv set third_party_kernel_args=multipath=off",
		"grub2-editenv /oem/grubenv list",
		"grub2-editenv /oem/grubenv set third_party_kernel_args=multipath=off ifname=eno1:52:54:00:00:00:01",
		"mount -o loop,ro " + workDir + "/rootfs.squashfs /tmp/upgrade-rootfs",
		"blkid -L COS_STATE",
		"elemental upgrade --logfile /usr/local/upgrade_tmp/elemental-upgrade-TIME.log --directory /tmp/upgrade-rootfs --config-dir /tmp/upgrade-elemental-config --debug",
		"umount /tmp/upgrade-rootfs",
	}, commands[4:18])
	assert.Equal(t, "systemctl restart upgrade-reboot.service", commands[len(commands)-1])
}

func TestStoppedAfterAnyStepEndsTheSame(t *testing.T) {
	for name, test := range map[string]struct {
		of            subcommand
		elementalRuns int
	}{"pre-drain": {preDrain, 0}, "post-drain": {postDrain, 1}, "single-node-upgrade": {singleNode, 1}} {
		t.Run(name, func(t *testing.T) {
			begin := func() *rig {
				r := newRig(t, "v1.8.2", "v1.9.0", fixture.Release("v1.9.0"))
				r.host.Put(fixture.Files{stateDir + "/state.yaml": "state: {}"})
				r.run(holdAgent)
				return r
			}
			whole := begin()
			whole.run(test.of)
			for i, last := range whole.steps(test.of) {
				r := begin()
				require.NoError(t, r.runSteps(t.Context(), r.steps(test.of)[:i+1]))
				r.run(test.of)
				assert.Equal(t, whole.files(), r.files(), last.Name)
				assert.Equal(t, whole.report(), r.report(), last.Name)
				assert.Equal(t, markedDraining(whole.node()), markedDraining(r.node()), last.Name)
				assert.Len(t, r.host.Commands("elemental"), test.elementalRuns, last.Name)
				assert.Equal(t, 1, r.repo.Fetches()[bundle.RootFSFile], last.Name)
			}
		})
	}
}

func TestKilledAroundTheEndOfElemental(t *testing.T) {
	const swap = `images=$root/run/initramfs/cos-state/cOS; echo new >"$images/new"; mv "$images/active.img" "$images/passive.img"; mv "$images/new" "$images/active.img"`
	for script, runs := range map[string]int{"true": 2, swap: 1, `echo 'Upgrade completed' >"$root$3"`: 1} {
		r := usualRig(t)
		// Like a killed pod, a failed run leaves the marker as it was before elemental began.
		r.host.Play("elemental", script+"; exit 137")
		r.failure(postDrain)
		r.host.Play("elemental", "")
		r.run(postDrain)
		assert.Len(t, r.host.Commands("elemental"), runs, script)
		assert.Equal(t, contract.RebootArmed, r.report().Reboot)
	}
}

func TestAStoppedPodLetsElementalFinishAndTheNextOneWaits(t *testing.T) {
	r := usualRig(t)
	gate := filepath.Join(r.host.Root, "gate")
	r.host.Put(fixture.Files{"gate": ""})
	r.host.Play("elemental", `while [ -e "$root/gate" ]; do sleep 0.05; done`)
	ctx, terminate := context.WithCancel(t.Context())
	defer terminate()
	first := r.start(ctx, postDrain)
	r.await(func() bool { return len(r.host.Commands("elemental")) > 0 })
	terminate()
	second := r.start(t.Context(), postDrain)
	r.awaitWait("an earlier pod is still working")

	require.NoError(t, os.Remove(gate))
	assert.Equal(t, 1, step.ExitCode(first()))
	require.NoError(t, second())
	assert.Len(t, r.host.Commands("elemental"), 1)
	assert.Equal(t, fixture.Elemental, r.files()[stateDir+"/cOS/active.img"])
	assert.Len(t, r.host.Commands("systemctl restart upgrade-reboot"), 1)
}

func TestARollbackFailsItsPlanButNotTheNext(t *testing.T) {
	r := usualRig(t)
	r.run(postDrain)
	r.handRecordTo("resumed-before-the-reboot")
	r.run(postDrain)
	assert.Len(t, r.host.Commands("elemental"), 1)

	r.handRecordTo("first")
	r.host.Boot("boot-2", "Harvester v1.7.1")
	assert.Contains(t, r.failure(postDrain), "came back on Harvester v1.7.1")
	assert.Len(t, r.host.Commands("elemental"), 1)

	r.handRecordTo("second")
	r.run(postDrain)
	assert.Len(t, r.host.Commands("elemental"), 2)
	assert.Equal(t, contract.Report{Reboot: contract.RebootArmed, BootID: "boot-2"}, r.report())
}

func TestTheOSIsLeftAlone(t *testing.T) {
	for name, prepare := range map[string]func(*rig){
		"already running": func(r *rig) { r.host.Boot("boot-2", "Harvester v1.8.0") },
		"told to keep it": func(r *rig) { r.settings.KeepOS = true },
	} {
		r := usualRig(t)
		prepare(r)
		r.run(postDrain)
		assert.Equal(t, contract.RebootNotNeeded, r.report().Reboot, name)
		assert.Equal(t, []string{"nproc"}, r.host.Commands(""), name)
		assert.Zero(t, r.repo.Fetches()[bundle.RootFSFile], name)
	}
}

func TestFailuresThatEndThePod(t *testing.T) {
	marker := func(content string) func(*rig) {
		return func(r *rig) { r.host.Put(fixture.Files{osupgrade.MarkerFile: content}) }
	}
	for failure, test := range map[string]struct {
		prepare func(*rig)
		command string
		runs    int
	}{
		"ends with:\nno space left": {func(r *rig) { r.host.Play("elemental", `echo 'no space left' >"$root$3"; exit 1`) }, "elemental", 1},
		"fallocate --dig-holes":     {func(r *rig) { r.host.Play("fallocate", "exit 1") }, "mount -o remount,ro", hostTries},
		"blkid -L COS_STATE: exit":  {func(r *rig) { r.host.Play("blkid", "exit 2") }, "umount", hostTries},
		"not a marker of format 1":  {marker(`{"format":2}`), "elemental", 0},
		"Harvester v1.7.2 has been written in this boot": {
			marker(`{"format":1,"completed":true,"bootID":"boot-1","os":"Harvester v1.7.2"}`), "elemental", 0,
		},
		"does not hold the upgrade record": {func(r *rig) { r.settings.PlanUID = "another" }, "elemental", 0},
	} {
		r := usualRig(t)
		test.prepare(r)
		assert.Contains(t, r.failure(postDrain), failure)
		assert.Len(t, r.host.Commands(test.command), test.runs, failure)
		assert.NotContains(t, r.files(), rebootUnit, failure)
	}
}

func TestStatePartitionOnAMultipathDiskWithABrokenStateFile(t *testing.T) {
	r := usualRig(t)
	r.host.Play("blkid", "echo /dev/mapper/mpatha-part4; exit")
	r.host.Put(fixture.Files{stateDir + "/state.yaml": "state: {active: {}}"})
	r.run(postDrain)
	assert.NotContains(t, r.files(), stateDir+"/state.yaml")
	assert.Equal(t, "state: {active: {}}", r.files()[stateDir+"/state.yaml.bak"])
	assert.Len(t, r.host.Commands("mount -L COS_STATE /run/cos/state"), 1)
	assert.Len(t, r.host.Commands("umount /run/cos/state"), 1)
}

func TestNoNodeIsEvacuatedWhileTheRepoIsDown(t *testing.T) {
	r := usualRig(t)
	require.NoError(t, r.runSteps(t.Context(), r.steps(preDrain)[:1]))
	r.repo.Close()
	ctx, terminate := context.WithCancel(t.Context())
	defer terminate()
	ended := r.start(ctx, preDrain)
	r.awaitWait("the repo does not answer")
	terminate()
	assert.Equal(t, 1, step.ExitCode(ended()))
	assert.False(t, markedDraining(r.node()))
}

func TestASingleNodeAsksForRKE2AndWaitsForIt(t *testing.T) {
	r := usualRig(t)
	clusters := foreign.ProvisioningClusters.In(client, contract.FleetNamespace)
	setKubelet := func(version string) {
		_, err := kube.Nodes.In(client, "").Edit(t.Context(), r.settings.NodeName, func(node *corev1.Node) error {
			node.Status.NodeInfo.KubeletVersion = version
			return nil
		}, "status")
		require.NoError(t, err)
	}
	setKubelet("v1.34.0+rke2r1")
	_, err := clusters.MergePatch(t.Context(), foreign.LocalCluster, kube.Untyped{"spec": kube.Untyped{"kubernetesVersion": "v1.34.0+rke2r1"}})
	require.NoError(t, err)

	ended := r.start(t.Context(), singleNode)
	r.awaitWait("the kubelet is v1.34.0+rke2r1")
	asked, err := clusters.Get(t.Context(), foreign.LocalCluster)
	require.NoError(t, err)
	assert.Equal(t, fixture.Kubernetes, asked.Spec.KubernetesVersion)
	assert.Equal(t, &foreign.RKEConfig{ProvisionGeneration: 4}, asked.Spec.RKEConfig)
	assert.Empty(t, r.host.Commands("elemental"))

	r.repo.Close()
	setKubelet(fixture.Kubernetes)
	require.NoError(t, ended())
	assert.Equal(t, contract.RebootArmed, r.report().Reboot)
}

func TestHostMigrationsRunForTheirOwnVersions(t *testing.T) {
	for _, test := range []struct {
		source, target string
		traefik, pins  bool
	}{
		{"master", "v1.7.0", false, false},
		{"v1.7.1", "v1.7.2", false, true},
		{"v1.7.10", "v1.8.0-rc1", false, true},
		{"v1.8.0", "v1.8.10", false, true},
		{"v1.8.2", "v1.9.0-rc10", true, true},
		{"v1.9.0", "v1.9.1", true, true},
		{"v1.9.0", "master", true, true},
	} {
		for _, subcommands := range [][]subcommand{{preDrain, postDrain}, {singleNode}} {
			r := newRig(t, test.source, test.target, fixture.Release(test.target))
			r.run(subcommands...)
			files := r.files()
			assert.Equal(t, test.traefik, files["/etc/rancher/rke2/config.yaml.d/99-traefik.yaml"] != "", "%v", test)
			assert.Equal(t, test.pins, strings.Contains(files["/oem/grubenv"], "ifname=eno1:"), "%v", test)
			assert.Contains(t, files["/etc/ssh/sshd_config.d/sftp.conf"], "/usr/libexec/", "%v", test)
		}
	}
}

func TestAPowerCutAfterTheWriteLeavesNothingUndone(t *testing.T) {
	whole := usualRig(t)
	whole.run(postDrain)

	r := usualRig(t)
	steps := r.steps(postDrain)
	write := slices.IndexFunc(steps, func(s step.Step) bool { return s.Name == contract.WriteOSStep })
	require.NoError(t, r.runSteps(t.Context(), steps[:write+1]))
	for _, readAtBoot := range []string{"/oem/grubenv", "/oem/99_disable_lh_multipathd.yaml"} {
		assert.Equal(t, whole.files()[readAtBoot], r.files()[readAtBoot], readAtBoot)
	}
	r.host.Boot("boot-2", "Harvester v1.8.0")
	r.run(postDrain)
	assert.Contains(t, r.files()["/etc/ssh/sshd_config.d/sftp.conf"], "/usr/libexec/")
}

func TestAWriteThatWasCutOffIsRepeatedOnTheFallback(t *testing.T) {
	r := usualRig(t)
	r.host.Put(fixture.Files{stateDir + "/cOS/passive.img": "the fallback"})
	r.host.Play("elemental", "exit 137")
	r.failure(postDrain)
	r.host.Boot("boot-2", "Harvester v1.7.0")
	r.host.Put(fixture.Files{"/run/cos/passive_mode": "1"})
	r.host.Play("elemental", "")
	r.run(postDrain)
	assert.Equal(t, fixture.Elemental, r.files()[stateDir+"/cOS/active.img"])
}

func TestTheRunningOSBecomesTheFallbackEvenIfItIsTheFallbackAlready(t *testing.T) {
	const active, passive = stateDir + "/cOS/active.img", stateDir + "/cOS/passive.img"
	for name, prepare := range map[string]func(*rig){
		"elemental was stopped between its two renames": func(r *rig) { require.NoError(t, r.host.Remove(active)) },
		"the active image does not boot": func(r *rig) {
			r.host.Put(fixture.Files{active: "corrupt", "/run/cos/passive_mode": "1"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := usualRig(t)
			r.host.Put(fixture.Files{passive: "the running OS"})
			prepare(r)
			r.run(postDrain)
			assert.Equal(t, fixture.Elemental, r.files()[active])
			assert.Equal(t, "the running OS", r.files()[passive])
		})
	}
}
