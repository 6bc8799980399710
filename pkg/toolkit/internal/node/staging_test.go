package node

import (
	"context"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/osupgrade"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const stagedOS = workDir + "/" + bundle.RootFSFile

// stageOS is a preload that needs no containerd.
func (r *rig) stageOS() {
	r.t.Helper()
	steps := r.steps(preload)
	require.NoError(r.t, r.runSteps(r.t.Context(), []step.Step{steps[0], steps[len(steps)-1]}))
}

func (r *rig) filesIn(dir string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.files())), func(name string) bool { return !strings.HasPrefix(name, dir+"/") })
}

func TestTheOSIsFetchedOnceByTheFirstStepWithRoom(t *testing.T) {
	const roomy, full = 30, 84
	for name, test := range map[string]struct {
		used    [3]uint64
		fetches [3]int
	}{
		"preload":    {[3]uint64{roomy, full, full}, [3]int{1, 1, 1}},
		"pre-drain":  {[3]uint64{full, roomy, full}, [3]int{0, 1, 1}},
		"post-drain": {[3]uint64{full, full, full}, [3]int{0, 0, 1}},
	} {
		r := containerdRig(t, fixture.Release("v1.8.0"))
		for i, of := range []subcommand{preload, preDrain, postDrain} {
			r.usedPercent = test.used[i]
			r.run(of)
			assert.Equal(t, test.fetches[i], r.repo.Fetches()[bundle.RootFSFile], "%s, after subcommand %d", name, i)
		}
		assert.Equal(t, 1, r.repo.Fetches()[fixture.CommonArchive], name)
		assert.Len(t, r.host.Commands("elemental"), 1, name)
		assert.Empty(t, r.filesIn(rke2ImagesDir), name)
		assert.Equal(t, []string{workDir + "/" + descriptionFile}, r.filesIn(workDir), name)
		r.run(cleanup)
		assert.NoDirExists(t, r.host.Root+workDir, name)
	}
}

func TestRoomIsMeasuredAgainstTheKubeletsThreshold(t *testing.T) {
	const arguments, dropIn = rke2ConfigFile + ".d/50-mine.yaml", "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d/50-mine.conf"
	for _, test := range []struct {
		config fixture.Files
		// most is how many percent of the disk may be used.
		most int64
	}{
		{nil, 80},
		{fixture.Files{arguments: "kubelet-arg+:\n- image-gc-high-threshold=70\n"}, 65},
		{fixture.Files{rke2ConfigFile: `kubelet-arg: ["max-pods=200", "image-gc-high-threshold=60"]`, dropIn: "imageGCHighThresholdPercent: 70"}, 55},
		{fixture.Files{dropIn: "imageGCHighThresholdPercent: 70\nimageGCLowThresholdPercent: 50\n"}, 65},
		{fixture.Files{arguments: "# - image-gc-high-threshold=50\n", dropIn: "imageGCHighThresholdPercent: 100"}, 80},
	} {
		r := &rig{host: fixture.NewHost(t, "Harvester v1.7.1"), usedPercent: 40}
		r.host.Put(test.config)
		spare := (test.most - 40) << 30
		for size, fits := range map[int64]bool{spare: true, spare + 1: false} {
			room, err := (&Work{host: r.host.Host, space: r.space}).hasRoom(size)
			require.NoError(t, err)
			assert.Equal(t, fits, room, "%d bytes with %v", size, test.config)
		}
	}
}

func TestANodeWithAStagedOSNeedsNoRepo(t *testing.T) {
	for _, subcommands := range [][]subcommand{{preDrain, postDrain}, {singleNode}} {
		r := usualRig(t)
		r.stageOS()
		r.repo.Close()
		r.run(subcommands...)
		assert.Len(t, r.host.Commands("elemental"), 1)
	}
}

func TestAStagedOSThatCannotBeTrustedIsFetchedAgain(t *testing.T) {
	for name, spoil := range map[string]func(*rig, fixture.Files){
		"cut short": func(r *rig, _ fixture.Files) { require.NoError(t, os.Truncate(r.host.Root+stagedOS, 3)) },
		"no receipt": func(r *rig, _ fixture.Files) {
			require.NoError(t, os.Remove(path.Join(r.host.Root, workDir, receiptFile)))
		},
		"another ISO's, of the same length": func(_ *rig, iso fixture.Files) {
			iso[bundle.RootFSFile] = strings.ToUpper(iso[bundle.RootFSFile])
		},
	} {
		r, iso := usualRig(t), fixture.Release("v1.8.0")
		r.stageOS()
		spoil(r, iso)
		r.repo = iso.Serve(t)
		r.run(preDrain)
		assert.Equal(t, iso[bundle.RootFSFile], r.files()[stagedOS], name)
		r.run(postDrain)
		assert.Equal(t, 1, r.repo.Fetches()[bundle.RootFSFile], name)
	}
}

func TestPreloadGoesOnWithoutTheOS(t *testing.T) {
	iso := fixture.Release("v1.8.0")
	delete(iso, bundle.RootFSFile)
	unavailable, unneeded := newRig(t, "v1.7.1", "v1.8.0", iso), usualRig(t)
	unneeded.host.Boot("boot-2", "Harvester v1.8.0")
	for _, r := range []*rig{unavailable, unneeded} {
		r.stageOS()
		assert.Equal(t, []string{workDir + "/" + descriptionFile}, r.filesIn(workDir))
	}
}

func TestTheNextUpgradeRemovesWhatAnAbandonedOneStaged(t *testing.T) {
	archive, list := path.Join(rke2ImagesDir, path.Base(fixture.RKE2Archive)), path.Join(rke2ImagesDir, path.Base(fixture.RKE2List))
	for name, next := range map[string]func(*rig) []step.Step{
		"preload": func(r *rig) []step.Step { return r.steps(preload)[:2] },
		"cleanup": func(r *rig) []step.Step { return r.steps(cleanup) },
	} {
		iso := fixture.Release("v1.8.0")
		r := containerdRig(t, iso)
		users := fixture.Files{list: iso[fixture.RKE2List], rke2ImagesDir + "/mine.tar": "", osupgrade.ScratchDir + "/upgrade-notes/mine": ""}
		r.host.Put(users)
		r.run(preload, preload)
		require.Contains(t, r.files(), stagedOS)
		assert.Equal(t, archive+"\n", r.files()[workDir+"/"+stagedFile])

		r.settings.UpgradeID = "next"
		require.NoError(t, r.runSteps(t.Context(), next(r)))
		assert.NoDirExists(t, r.host.Root+workDir, name)
		assert.NotContains(t, r.files(), archive, name)
		assert.Subset(t, r.files(), users, name)
	}
}

func TestPreDrainFetchesTheOSWhileItEvacuates(t *testing.T) {
	r := usualRig(t)
	release := r.repo.Hold(bundle.RootFSFile)
	ctx, terminate := context.WithCancel(t.Context())
	defer terminate()
	ended := r.start(ctx, preDrain)
	r.await(func() bool { return r.repo.Fetches()[bundle.RootFSFile] == 1 && markedDraining(r.node()) })
	release()
	require.NoError(t, ended())
	assert.Contains(t, r.files(), stagedOS)
}

func TestAnISOWithoutElementalFailsBeforeTheEvacuation(t *testing.T) {
	iso := fixture.Release("v1.8.0")
	iso[fixture.CommonArchive] = string(fixture.Zstd(fixture.Save(fixture.Layout{}, fixture.Plain("rancher/harvester-upgrade:v1.8.0"))))
	r := newRig(t, "v1.7.1", "v1.8.0", iso)
	assert.Contains(t, r.failure(preDrain), "has no "+elementalPath)
	assert.False(t, markedDraining(r.node()))
}
