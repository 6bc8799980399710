package bundle

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
)

func TestMetadataPathsStayInTheBundle(t *testing.T) {
	for _, name := range []string{`/../rootfs.squashfs`, `/a/../../b`, `..`, `" .."`, `/`, `""`, `"/a\nb"`} {
		_, err := ParseMetadata([]byte("images: {agent: [{list: /list.txt, archive: " + name + "}]}"))
		assert.ErrorContains(t, err, "not a file inside the bundle", name)
	}
}

func FuzzParseMetadata(f *testing.F) {
	f.Add(fixture.Release("v1.8.0")[MetadataFile])
	f.Add("images: {common: [{list: a/./b, archive: //c}], other: 1}")
	f.Fuzz(func(t *testing.T, content string) {
		metadata, err := ParseMetadata([]byte(content))
		if err != nil {
			return
		}
		for _, entries := range metadata.Images {
			for _, entry := range entries {
				for _, name := range []string{entry.List, entry.Archive} {
					require.True(t, fs.ValidPath(name) && strings.HasPrefix(name, "bundle/"), name)
				}
			}
		}
	})
}

func TestStale(t *testing.T) {
	candidates := []string{
		"rancher/harvester:v1.7.1", "docker.io/rancher/harvester:v1.7.1",
		"docker.io/rancher/shell:v1", "rancher/kubectl:v1",
		"docker.io/longhornio/longhorn-engine:v1.9.0", "docker.io/longhornio/longhorn-engine:v1.10.0",
		"docker.io/longhornio/longhorn-instance-manager:v1.10.0", "docker.io/longhornio/longhorn-manager:v1.10.0",
		"docker.io/rancher/harvester-upgrade:v1.7.1", "docker.io/rancher/harvester-upgrade-toolkit:v1",
		"docker.io/rancher/mirrored-kube-logging-fluentd:v1", "registry.example/suse/vmdp/vmdp:2.5",
	}
	assert.Equal(t,
		[]string{"docker.io/longhornio/longhorn-manager:v1.10.0", "docker.io/rancher/harvester:v1.7.1"},
		Stale(candidates, []string{"rancher/shell:v1", "docker.io/rancher/kubectl:v1"}))
}
