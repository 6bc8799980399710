package repo

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
)

const toolkitRepository = "docker.io/rancher/harvester-upgrade-toolkit:"

func toolkitWith(tag, file string) fixture.Image {
	return fixture.Image{Tags: []string{toolkitRepository + tag}, Layers: [][]byte{fixture.Tar(fixture.Member{Name: file})}}
}

// withImages are the edits that add images to a release's common archive.
func withImages(version string, images ...fixture.Image) fixture.Files {
	edits := fixture.Files{
		fixture.CommonList:    fixture.Release(version)[fixture.CommonList],
		fixture.CommonArchive: string(fixture.Zstd(fixture.Save(fixture.Layout{}, images...))),
	}
	for _, image := range images {
		edits[fixture.CommonList] += image.Tags[0] + "\n"
	}
	return edits
}

func TestOnlyOurToolkitIsTakenFromAnISO(t *testing.T) {
	ours := toolkitWith("ours", bundle.ToolkitMark)
	upstreams := toolkitWith("upstream", "/usr/local/bin/upgrade-toolkit")
	for name, test := range map[string]struct {
		images []fixture.Image
		want   string
	}{
		"upstream's":              {[]fixture.Image{upstreams}, ""},
		"ours with no inspection": {[]fixture.Image{toolkitWith("early", "/usr/bin/upgrade-toolkit")}, ""},
		"both":                    {[]fixture.Image{upstreams, ours}, toolkitRepository + "ours"},
	} {
		status := serve(t, Options{ISO: changed(t, "v1.8.0", withImages("v1.8.0", test.images...))}).status("")
		assert.Empty(t, status.Problem, name)
		assert.Equal(t, test.want, status.ToolkitImage, name)
	}
}

func TestThePackagedImageHasTheMark(t *testing.T) {
	script := string(contentOf(t, filepath.Join(testenv.Root(t), "scripts/package")))
	assert.Contains(t, strings.ReplaceAll(script, "$chart", "harvester-upgrade-manager"), "rootfs"+bundle.ToolkitMark)
}
