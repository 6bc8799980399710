package containerd

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRemovals(t *testing.T) {
	const stale, id, byDigest = "docker.io/a/old:1", "sha256:11", "docker.io/a/old@sha256:22"
	for name, test := range map[string]struct {
		names, inUse, removed []string
		pinned                string
	}{
		"aliases go first":            {names: []string{stale, id, byDigest}, removed: []string{id, byDigest, stale}},
		"another tag keeps aliases":   {names: []string{stale, id, "docker.io/a/old:2"}, removed: []string{stale}},
		"so does a user's own digest": {names: []string{stale, id, "example.com/mine@sha256:22"}, removed: []string{stale}},
		"untagged is not stale":       {names: []string{id, byDigest}},
		"a mirror is not listed":      {names: []string{"example.com/a/old:1"}},
		"in use by its ID":            {names: []string{stale, id}, inUse: []string{id}},
		"pinned by its ID":            {names: []string{stale, id}, pinned: id},
	} {
		var images []Image
		for _, name := range test.names {
			images = append(images, Image{Name: name, Digest: "sha256:22", Pinned: name == test.pinned})
		}
		var want [][]string
		if test.removed != nil {
			want = [][]string{test.removed}
		}
		assert.Equal(t, want, Removals(images, test.inUse, []string{stale}), name)
	}
}

func TestUnknownTablesAreRefused(t *testing.T) {
	for _, output := range []string{"", "IMAGE CONTAINER\na b", "CONTAINER IMAGE\nlonely"} {
		_, err := parseTable(output, []string{"CONTAINER", "IMAGE"})
		assert.Error(t, err, output)
	}
}

func FuzzParseTable(f *testing.F) {
	f.Add("REF TYPE DIGEST SIZE\na b c 1.0 MiB\n")
	f.Fuzz(func(t *testing.T, output string) {
		rows, _ := parseTable(output, []string{"REF", "TYPE", "DIGEST"})
		for _, row := range rows {
			require.GreaterOrEqual(t, len(row), 3)
		}
	})
}
