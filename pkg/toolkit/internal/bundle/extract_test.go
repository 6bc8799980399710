package bundle

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
)

type member = fixture.Member

const testImage = "rancher/tools:v1"

func inOpt(name string) bool { return strings.HasPrefix(name, "/opt/") }

// extract takes /opt out of an archive, and gives all that lies in and around the destination.
func extract(t *testing.T, compressed []byte) (fixture.Files, error) {
	files := fixture.Release("v1.8.0")
	files[fixture.CommonList], files[fixture.CommonArchive] = "docker.io/"+testImage, string(compressed)
	around := t.TempDir()
	err := clientOf(t, files.Serve(t).URL).ExtractFromImage(t.Context(), Common, testImage, inOpt, filepath.Join(around, "a", "dest"))
	return fixture.ReadTree(t, around), err
}

func layeredImages() []fixture.Image {
	base := fixture.Tar(
		member{Name: "./opt/kept", Content: "base"}, member{Name: "opt/replaced", Content: "base"},
		member{Name: "opt/removed", Content: "base"}, member{Name: "opt/gone/file", Content: "base"},
		member{Name: "opt/opaque/old", Content: "base"}, member{Name: "opt/flattened/file", Content: "base"},
		member{Name: "etc/unwanted", Content: "base"}, member{Name: "opt/twin", Hardlink: "opt/replaced"},
	)
	top := fixture.Tar(
		member{Name: "opt/replaced", Content: "top"}, member{Name: "opt/.wh.removed"}, member{Name: "opt/.wh.gone"},
		member{Name: "opt/opaque/new", Content: "top"}, member{Name: "opt/opaque/.wh..wh..opq"},
		member{Name: "opt/flattened", Content: "top"},
	)
	other := fixture.Tar(member{Name: "opt/kept", Content: "other image"}, member{Name: "opt/foreign", Content: "other image"})
	return []fixture.Image{
		{Tags: []string{"rancher/tools:v0"}, Layers: [][]byte{base, other}},
		{Tags: []string{testImage}, Layers: [][]byte{base, top}},
	}
}

func TestExtractSeesWhatAContainerWould(t *testing.T) {
	for _, layout := range []fixture.Layout{{}, {Gzip: true}, {OCI: true}, {OCI: true, Gzip: true}, {ManifestFirst: true}} {
		t.Run(fmt.Sprintf("%+v", layout), func(t *testing.T) {
			files, err := extract(t, fixture.Zstd(fixture.Save(layout, layeredImages()...)))
			require.NoError(t, err)
			assert.Equal(t, fixture.Files{
				"/a/dest/opt/kept": "base", "/a/dest/opt/twin": "base", "/a/dest/opt/replaced": "top",
				"/a/dest/opt/opaque/new": "top", "/a/dest/opt/flattened": "top",
			}, files)
		})
	}
}

func oneLayer(members ...member) []byte {
	return fixture.Save(fixture.Layout{}, fixture.Image{Tags: []string{testImage}, Layers: [][]byte{fixture.Tar(members...)}})
}

func TestExtractFollowsLinksInsideTheImageOnly(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	require.NoError(t, os.WriteFile(outside, []byte("not the image's"), 0o644))
	files, err := extract(t, fixture.Zstd(oneLayer(
		member{Name: "lib/tool-1.2", Content: "tool"}, member{Name: "lib/tool-1", Symlink: "tool-1.2"},
		member{Name: "opt/tool", Symlink: "../../../lib/tool-1"},
		member{Name: "opt/hard", Hardlink: "lib/tool-1.2"},
		member{Name: "opt/out", Symlink: outside}, member{Name: "opt/loop", Symlink: "loop"},
		member{Name: "opt/up", Symlink: "../.."}, member{Name: "opt/up/through", Content: "x"},
		member{Name: "../../opt/climber", Content: "climber"},
	)))
	require.NoError(t, err)
	assert.Equal(t, fixture.Files{"/a/dest/opt/tool": "tool", "/a/dest/opt/hard": "tool", "/a/dest/opt/climber": "climber"}, files)
}

func TestExtractNamesWhatIsWrongWithAnArchive(t *testing.T) {
	layer := fixture.Tar(member{Name: "opt/file", Content: noise(1, 4000)})
	whole := fixture.Zstd(oneLayer(member{Name: "opt/file", Content: noise(1, 4000)}))
	for message, archive := range map[string][]byte{
		"tar.zst is damaged":            whole[:len(whole)/2],
		"magic number mismatch":         []byte("<html>not found</html>"),
		"is not in its archive":         fixture.Zstd(fixture.Save(fixture.Layout{}, fixture.Plain("rancher/other:v1"))),
		"lacks its manifest or a layer": fixture.Zstd(fixture.Tar(member{Name: "manifest.json", Content: `[{"RepoTags":["` + testImage + `"],"Layers":["x"]}]`})),
		"has no valid manifest":         fixture.Zstd(fixture.Tar(member{Name: "manifest.json", Content: "{"})),
		"layer.tar of image":            fixture.Zstd(fixture.Save(fixture.Layout{}, fixture.Image{Tags: []string{testImage}, Layers: [][]byte{layer[:2000]}})),
	} {
		files, err := extract(t, archive)
		assert.ErrorIs(t, err, ErrUnusable)
		assert.ErrorContains(t, err, message)
		assert.Empty(t, files)
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// tarStart is the beginning of an archive whose first member has a size.
func tarStart(t *testing.T, name string, size int64) io.Reader {
	var header bytes.Buffer
	require.NoError(t, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: name, Size: size}))
	return &header
}

// probe looks around when a reader gets to it.
type probe func()

func (p probe) Read([]byte) (int, error) {
	p()
	return 0, io.EOF
}

func TestExtractKeepsNoLargeLayerInMemoryOrOnDisk(t *testing.T) {
	const large = 512 << 20
	dir := t.TempDir()
	wanted := fixture.Tar(member{Name: "opt/file", Content: "small"})
	archive := io.MultiReader(
		tarStart(t, "layer.tar", 512+large+int64(len(wanted))),
		tarStart(t, "usr/large", large), io.LimitReader(zeros{}, large),
		probe(func() { assert.Empty(t, fixture.ReadTree(t, dir)) }),
		bytes.NewReader(wanted),
		bytes.NewReader(fixture.Tar(member{Name: "manifest.json", Content: `[{"RepoTags":["` + testImage + `"],"Layers":["layer.tar"]}]`})),
	)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.NoError(t, Extraction{Image: testImage, Wanted: inOpt, Dir: dir}.From(archive))
	runtime.ReadMemStats(&after)

	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(large/16))
	assert.Equal(t, fixture.Files{"/opt/file": "small"}, fixture.ReadTree(t, dir))
	info, err := os.Stat(filepath.Join(dir, "opt/file"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o755), info.Mode())
}

func FuzzExtraction(f *testing.F) {
	f.Add(fixture.Save(fixture.Layout{Gzip: true}, layeredImages()...))
	f.Add(oneLayer(member{Name: "../a", Content: "a"}, member{Name: "b", Symlink: "../a"}, member{Name: ".wh..."}))
	f.Fuzz(func(t *testing.T, archive []byte) {
		around := t.TempDir()
		_ = Extraction{Image: testImage, Wanted: func(string) bool { return true }, Dir: filepath.Join(around, "a", "dest")}.From(bytes.NewReader(archive))
		for name := range fixture.ReadTree(t, around) {
			require.True(t, strings.HasPrefix(name, "/a/dest/"), name)
		}
	})
}
