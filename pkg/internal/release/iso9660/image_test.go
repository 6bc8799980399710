package iso9660

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testiso"
)

func load(t testing.TB, iso string) []byte {
	content, err := os.ReadFile(iso)
	require.NoError(t, err)
	return content
}

func read(content []byte) (*Image, error) { return Read(bytes.NewReader(content), int64(len(content))) }

func contentOf(t testing.TB, iso []byte, image *Image, name string) string {
	file, found := image.Find(name)
	require.True(t, found, name)
	content, err := io.ReadAll(file.Open(bytes.NewReader(iso)))
	require.NoError(t, err)
	return string(content)
}

func TestReadsWhatXorrisoWrites(t *testing.T) {
	files := testiso.Files{
		"empty": "", "README": "upper", "readme": "lower", "with space;1.tar.zst": "odd", "größe": "unicode",
		strings.Repeat("Long-Name_", 25): "continued", "a/b/c/d/e/f/g/h/i/j/deep": "deep",
	}
	// These fill several blocks of one directory.
	for i := range 100 {
		files[fmt.Sprintf("many/Same-Long-Beginning-Of-A-Name-%03d.txt", i)] = fmt.Sprint(i)
	}
	dir := t.TempDir()
	files.WriteTo(t, dir)
	for name, target := range map[string]string{"a/up": "../readme", "abs": "/a/b", "a/above": "../../../README", "loop": "loop", "out": dir + "/readme"} {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	iso := load(t, testiso.Xorriso(t, dir))
	image, err := read(iso)
	require.NoError(t, err)

	assert.Len(t, image.files, len(files))
	files["a/up"], files["a/above"], files["abs/c/d/e/f/g/h/i/j/deep"] = "lower", "upper", "deep"
	for name, content := range files {
		assert.Equal(t, content, contentOf(t, iso, image, name))
	}
	for _, name := range []string{"loop", "out", "many", "Readme", ""} {
		_, found := image.Find(name)
		assert.False(t, found, name)
	}
	assert.False(t, image.Joliet)
}

func TestRefusesDamagedImages(t *testing.T) {
	iso := load(t, testiso.Files{"dir/file": "content", "zz": "content"}.ISO(t))
	rootRecord := firstDescriptor*blockSize + 156
	recordOf := func(identifier string) int {
		root := int(binary.LittleEndian.Uint32(iso[rootRecord+2:])) * blockSize
		return root + bytes.Index(iso[root:], []byte(identifier)) - recordHeaderSize
	}
	huge := []byte{0xff, 0xff, 0xff, 0x7f}
	for _, test := range []struct {
		message string
		at      int
		bytes   []byte
	}{
		{"not an ISO 9660 image", firstDescriptor*blockSize + 1, []byte("XX")},
		{"it is truncated: it has", firstDescriptor*blockSize + 80, huge},
		{"a directory lies past its end", rootRecord + 10, huge},
		{"occurs twice", recordOf("DIR") + 2, iso[rootRecord+2 : rootRecord+6]},
		{`"/zz" lies past its end`, recordOf("ZZ.;1") + 10, huge},
		{"lacks its last extent", recordOf("ZZ.;1") + 25, []byte{moreExtentsFlag}},
		{"record is malformed", recordOf("DIR"), []byte{5}},
		{"is not a file name", bytes.Index(iso, []byte("\x00zz")) + 1, []byte("..")},
	} {
		damaged := bytes.Clone(iso)
		copy(damaged[test.at:], test.bytes)
		_, err := read(damaged)
		assert.ErrorContains(t, err, test.message)
	}
}

func TestAnyRangeOfAFileInSeveralExtents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		disk := rapid.SliceOfN(rapid.Byte(), 64, 64).Draw(t, "disk")
		var file File
		var whole []byte
		for range rapid.IntRange(1, 4).Draw(t, "extents") {
			extent := Extent{Offset: rapid.Int64Range(0, 48).Draw(t, "offset"), Length: rapid.Int64Range(0, 16).Draw(t, "length")}
			file.extents, file.Size = append(file.extents, extent), file.Size+extent.Length
			whole = append(whole, disk[extent.Offset:extent.Offset+extent.Length]...)
		}
		from := rapid.Int64Range(0, file.Size).Draw(t, "from")
		length := rapid.Int64Range(0, 80).Draw(t, "count")
		got, err := io.ReadAll(io.NewSectionReader(file.Open(bytes.NewReader(disk)), from, length))
		require.NoError(t, err)
		require.Equal(t, string(whole[from:min(from+length, file.Size)]), string(got))
	})
}

// FuzzRead patches a real image, so that the fuzzer's inputs stay small and reach the directories.
func FuzzRead(f *testing.F) {
	dir := f.TempDir()
	testiso.Files{"dir/" + strings.Repeat("n", 200): "content", "file": "content"}.WriteTo(f, dir)
	require.NoError(f, os.Symlink("../file", filepath.Join(dir, "dir/link")))
	iso := load(f, testiso.Xorriso(f, dir))
	var used []int
	for at, value := range iso {
		if value != 0 && value != ' ' {
			used = append(used, at)
		}
	}
	f.Add(uint16(0), []byte{}, uint16(0), []byte{})
	f.Add(uint16(len(used)-200), []byte{0xff, 0xff}, uint16(len(used)-400), []byte("CE\x1c\x01"))
	f.Fuzz(func(t *testing.T, first uint16, firstPatch []byte, second uint16, secondPatch []byte) {
		patched := bytes.Clone(iso)
		copy(patched[used[int(first)%len(used)]:], firstPatch)
		copy(patched[used[int(second)%len(used)]:], secondPatch)
		image, err := read(patched)
		if err != nil {
			return
		}
		for name, file := range image.files {
			require.Len(t, contentOf(t, patched, image, name), int(file.Size))
		}
		for name := range image.links {
			image.Find(name)
		}
	})
}
