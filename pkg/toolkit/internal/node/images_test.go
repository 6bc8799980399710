package node

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/osupgrade"
)

var preloaded = []string{
	"docker.io/rancher/harvester-upgrade:v1.8.0", "docker.io/rancher/harvester:v1.8.0", "docker.io/rancher/rke2-runtime:v1.35.2-rke2r1",
}

func containerdRig(t *testing.T, iso fixture.Files) *rig {
	r := newRig(t, "v1.7.1", "v1.8.0", iso)
	r.host.StartContainerd()
	return r
}

func (r *rig) addImages(images ...fixture.Image) {
	r.host.Ctr(fixture.Save(fixture.Layout{}, images...), "images", "import", "--no-unpack", "-")
}

// completeImages counts the images that have all their layers.
func (r *rig) completeImages() int {
	return strings.Count(r.host.Ctr(nil, "images", "check", "--snapshotter", "native"), " complete (")
}

func TestPreloadFetchesEachArchiveOnce(t *testing.T) {
	iso := fixture.Release("v1.8.0")
	whole := containerdRig(t, iso)
	whole.run(preload)
	files := whole.host.Files()
	for name, dir := range map[string]string{
		fixture.RKE2Archive: rke2ImagesDir, fixture.RKE2List: rke2ImagesDir, fixture.AgentArchive: agentImagesDir, fixture.AgentList: agentImagesDir,
	} {
		assert.Equal(t, iso[name], files[dir+"/"+path.Base(name)], name)
	}
	assert.Equal(t, preloaded, whole.host.Images())

	for i, last := range whole.steps(preload) {
		r := containerdRig(t, iso)
		require.NoError(t, r.runSteps(t.Context(), r.steps(preload)[:i+1]))
		r.run(preload)
		assert.Equal(t, files, r.host.Files(), last.Name)
		assert.Equal(t, preloaded, r.host.Images(), last.Name)

		r.run(postDrain)
		assert.Subset(t, r.repo.Fetches(), map[string]int{fixture.CommonArchive: 1, fixture.RKE2Archive: 1, fixture.AgentArchive: 1}, last.Name)
	}
}

func TestASlowArchiveDoesNotHoldUpTheOthers(t *testing.T) {
	r := containerdRig(t, fixture.Release("v1.8.0"))
	release := r.repo.Hold(fixture.CommonArchive)
	ended := r.start(t.Context(), preload)
	for dir, list := range map[string]string{rke2ImagesDir: fixture.RKE2List, agentImagesDir: fixture.AgentList} {
		r.await(func() bool {
			staged, _ := r.host.Stat(path.Join(dir, path.Base(list)))
			return staged != nil
		})
	}
	assert.Equal(t, preloaded[2:], r.host.Images())
	release()
	require.NoError(t, ended())
	assert.Equal(t, preloaded, r.host.Images())
}

func TestArchivesThatShareLayersAreImportedTogether(t *testing.T) {
	iso := fixture.Release("v1.8.0")
	var shared [][]byte
	for i := range 4 {
		shared = append(shared, fixture.Tar(fixture.Member{Name: "base", Content: strings.Repeat("x", 2<<20+i)}))
	}
	for i, entry := range []bundle.Entry{{List: fixture.CommonList, Archive: fixture.CommonArchive}, {List: fixture.RKE2List, Archive: fixture.RKE2Archive}} {
		image := fixture.Plain(preloaded[i+1])
		image.Layers = slices.Concat(shared, image.Layers)
		iso[entry.List], iso[entry.Archive] = image.Tags[0], string(fixture.Zstd(fixture.Save(fixture.Layout{OCI: true}, image)))
	}
	r := containerdRig(t, iso)
	r.run(preload)
	assert.Equal(t, 2, r.completeImages())
	assert.Subset(t, r.repo.Fetches(), map[string]int{fixture.CommonArchive: 1, fixture.RKE2Archive: 1})
}

func TestPreloadImportsAgainWhatWasCollected(t *testing.T) {
	r := containerdRig(t, fixture.Release("v1.8.0"))
	r.run(preload)
	r.host.Ctr(nil, "images", "rm", preloaded[2])
	r.run(preload)
	assert.Equal(t, preloaded, r.host.Images())
	assert.Equal(t, 1, r.repo.Fetches()[fixture.RKE2Archive], "the staged copy serves")
}

func TestPreloadFailures(t *testing.T) {
	for failure, spoil := range map[string]func(fixture.Files){
		"still lacks docker.io/rancher/absent:v1": func(iso fixture.Files) { iso[fixture.CommonList] += "docker.io/rancher/absent:v1\n" },
		fixture.CommonArchive + " is damaged":     func(iso fixture.Files) { iso[fixture.CommonArchive] = iso[fixture.CommonArchive][:200] },
		"has no file " + fixture.AgentArchive:     func(iso fixture.Files) { delete(iso, fixture.AgentArchive) },
		"unrecognized image format": func(iso fixture.Files) {
			iso[fixture.RKE2Archive] = string(fixture.Zstd(fixture.Tar(fixture.Member{Name: "no-image"})))
		},
	} {
		iso := fixture.Release("v1.8.0")
		spoil(iso)
		assert.Contains(t, containerdRig(t, iso).failure(preload), failure)
	}
}

func TestCleanupRemovesOnlyWhatIsStaleAndIdle(t *testing.T) {
	const hub = "docker.io/rancher/"
	id := "sha256:" + strings.Repeat("1", 64)
	spared := []string{
		hub + "pinned:v1", hub + "in-use:v1", hub + "harvester-upgrade-toolkit:v1", hub + "harvester:v1.8.0",
		"docker.io/longhornio/longhorn-engine:v1",
	}
	unlisted := []string{hub + "retagged:v2", "example.com/rancher/old:v1", "docker.io/user/own:v1"}
	for stopAfter := range 4 {
		r := containerdRig(t, fixture.Release("v1.8.0"))
		images := []fixture.Image{fixture.Plain(hub + "old:v1"), fixture.Plain(hub+"retagged:v1", unlisted[0])}
		for _, name := range slices.Concat(spared, unlisted[1:]) {
			images = append(images, fixture.Plain(name))
		}
		r.addImages(images...)
		r.host.Ctr(nil, "images", "tag", hub+"old:v1", id)
		r.host.Ctr(nil, "images", "label", spared[0], "io.cri-containerd.pinned=pinned", "io.cri-containerd.image=managed")
		r.host.AddContainer("user", spared[1])
		r.settings.StaleImages = append([]string{"rancher/old:v1", hub + "retagged:v1", hub + "absent:v1"}, spared...)

		require.NoError(t, r.runSteps(t.Context(), r.steps(cleanup)[:stopAfter]))
		r.run(cleanup)
		assert.ElementsMatch(t, slices.Concat(spared, unlisted), r.host.Images())
		assert.Empty(t, r.report().Warnings)
		assert.NoDirExists(t, r.host.Root+workDir)
	}
}

func TestCleanupOnlyWarns(t *testing.T) {
	r := containerdRig(t, fixture.Release("v1.8.0"))
	r.settings.StaleImages = []string{"docker.io/a/stuck:v1", "docker.io/a/loose:v1"}
	r.addImages(fixture.Plain("a/stuck:v1"), fixture.Plain("a/loose:v1"))
	r.host.Play("ctr", `case $* in *rm*stuck*) echo 'it is busy' >&2; exit 1;; esac`)
	r.repo.Close()
	r.run(cleanup)
	assert.Equal(t, []string{"docker.io/a/stuck:v1"}, r.host.Images())
	warnings := r.report().Warnings
	require.Len(t, warnings, 2)
	assert.Regexp(t, "docker.io/a/stuck:v1.*it is busy", warnings[0].Message)
	assert.Equal(t, filesNotRemoved, warnings[1].Reason)

	r.host.Play("ctr", `case $* in *containers*) exit 1;; esac`)
	r.run(cleanup)
	assert.Len(t, r.host.Images(), 1, "nothing goes while it is unknown what is in use")
}

func TestCleanupRemovesOnlyWhatUpgradesLeft(t *testing.T) {
	const scratch, oldArchive = osupgrade.ScratchDir, agentImagesDir + "/rancherd-bootstrap-images-old.tar.zst"
	r := usualRig(t)
	r.host.Put(fixture.Files{
		scratch + "/notes.txt": "", scratch + "/upgrade-notes/mine": "", scratch + "/elemental-upgrade-20260201000000.log": "",
		agentImagesDir + "/mine.tar.zst": "",
	})
	kept := r.host.Files()
	r.host.Put(fixture.Files{
		oldArchive: "", agentImagesDir + "/.1234.upgrade-partial": "", osupgrade.MarkerFile: "",
		scratch + "/elemental-upgrade-20250101000000.log": "",
		scratch + "/upgrade-earlier/iso.v1.json":          "", scratch + "/upgrade-earlier/rootfs.squashfs": "",
	})
	r.run(cleanup)
	assert.Contains(t, r.host.Files(), oldArchive, "no newer archive has been staged")

	for _, name := range []string{fixture.AgentArchive, fixture.AgentList} {
		kept[agentImagesDir+"/"+path.Base(name)] = "current"
	}
	r.host.Put(kept)
	r.run(cleanup)
	assert.Equal(t, kept, r.host.Files())
}
