package iso

import (
	"bytes"
	"crypto/sha512"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/host"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

func build(t *testing.T, scenarioFile string) *ISO {
	s, err := scenario.Parse([]byte(scenarioFile), 0)
	require.NoError(t, err)
	image, err := Build(Options{Dir: t.TempDir(), Scenario: s, Helm: "/opt/helm", RancherChart: []byte("chart")})
	require.NoError(t, err)
	return image
}

// extract reads the ISO with the program that makes Harvester's.
func extract(t *testing.T, image *ISO) (read func(string) string) {
	dir := t.TempDir()
	output, err := exec.Command(testenv.Program(t, "xorriso"), "-osirrox", "on", "-indev", image.Path, "-extract", "/", dir).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return func(name string) string {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return "absent"
		}
		return string(content)
	}
}

func TestArchivesHoldWhatTheirListsName(t *testing.T) {
	image := build(t, "{release: {harvester: v1.8.0-rc10}, iso: {toolkitImage: example/upgrade-toolkit:new}}")
	read := extract(t, image)
	require.Contains(t, read("harvester-release.yaml"), "os: Harvester v1.8.0-rc10")
	require.Equal(t, string(host.RootFS("Harvester v1.8.0-rc10")), read("rootfs.squashfs"))

	var metadata struct {
		Images map[string][]struct{ List, Archive string }
	}
	require.NoError(t, yaml.Unmarshal([]byte(read("bundle/metadata.yaml")), &metadata))
	require.Len(t, metadata.Images, 3)
	decoder, err := zstd.NewReader(nil)
	require.NoError(t, err)
	var listed []string
	for _, entries := range metadata.Images {
		for _, entry := range entries {
			archive, err := decoder.DecodeAll([]byte(read("bundle"+entry.Archive)), nil)
			require.NoError(t, err, entry.Archive)
			for _, name := range strings.Fields(read("bundle" + entry.List)) {
				require.True(t, bytes.Contains(archive, fmt.Appendf(nil, `"RepoTags":[%q]`, strings.TrimPrefix(name, "docker.io/"))), name)
				listed = append(listed, name)
			}
		}
	}
	require.Contains(t, listed, "docker.io/example/upgrade-toolkit:new")
	require.ElementsMatch(t, listed, strings.Fields(read(listsArchive+"current/image_list_all.txt")))
	require.NotEmpty(t, image.Images.Stale)
	for _, stale := range image.Images.Stale {
		require.Contains(t, strings.Fields(read(listsArchive+"v1.7.1/image_list_all.txt")), stale)
		require.Contains(t, image.Images.Source, stale)
		require.NotContains(t, listed, stale)
	}
}

func TestFaultsOfTheContent(t *testing.T) {
	for setting, want := range map[string]struct{ file, holds, lacks string }{
		"fault: net-install":        {"bundle/metadata.yaml", "common", "rke2"},
		"fault: other-arch":         {"bundle/metadata.yaml", "linux-" + otherArch, "absent"},
		"fault: release-lacks-keys": {"harvester-release.yaml", "harvester:", "kubernetes:"},
		"sourceList: missing":       {listsArchive + "v1.7.1/image_list_all.txt", "absent", "rancher"},
		"currentList: empty":        {listsArchive + "current/image_list_all.txt", "", "a"},
	} {
		content := extract(t, build(t, "iso: {"+setting+"}"))(want.file)
		require.Contains(t, content, want.holds, setting)
		require.NotContains(t, content, want.lacks, setting)
	}
}

func TestFaultsOfTheDownload(t *testing.T) {
	whole, err := os.Stat(build(t, "").Path)
	require.NoError(t, err)
	type download struct {
		code              int
		whole, sumMatches bool
	}
	for fault, want := range map[scenario.ISOFault]download{
		"":                     {http.StatusOK, true, true},
		scenario.WrongChecksum: {http.StatusOK, true, false},
		scenario.Truncated:     {http.StatusOK, false, true},
		scenario.HTMLPage:      {http.StatusOK, false, true},
		scenario.NotFound:      {http.StatusNotFound, false, false},
		scenario.NotFoundPage:  {http.StatusNotFound, false, false},
	} {
		image := build(t, fmt.Sprintf("iso: {fault: %q}", fault))
		url, stop, err := image.Serve()
		require.NoError(t, err)
		response, err := http.Get(url)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, stop())
		require.Equal(t, want, download{response.StatusCode, int64(len(body)) == whole.Size(), fmt.Sprintf("%x", sha512.Sum512(body)) == image.Checksum}, fault)
	}
}
