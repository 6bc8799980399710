package bundle

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Limits on what one extraction keeps, on disk and in memory.
const (
	maxSpooledBytes = 2 << 30
	maxKeptNames    = 200_000
)

const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// layer is what one layer does to the wanted files.
type layer struct {
	files map[string]layerFile
	// hidden are the paths that it removes from lower layers, with all that is below them.
	hidden []string
	// damage is why it could not be read, which matters only if the image turns out to use it.
	damage error
}

// layerFile is content in the spool folder, a link, or neither for any other kind of file.
type layerFile struct {
	spooled string
	mode    fs.FileMode
	link    string
}

type layerScanner struct {
	keeps func(name string) bool
	spool string

	keptNames    int
	spooledBytes int64
}

func (s *layerScanner) count() error {
	if s.keptNames++; s.keptNames > maxKeptNames {
		return unusable("an archive has more than %d members, whiteouts and wanted files", maxKeptNames)
	}
	return nil
}

// scan reads a member of an archive as a layer.
func (s *layerScanner) scan(member io.Reader) (*layer, error) {
	found := &layer{files: map[string]layerFile{}}
	content, err := uncompressed(member)
	if err != nil {
		found.damage = err
		return found, nil
	}
	defer content.Close()
	entries := tar.NewReader(content)
	for found.damage == nil {
		header, err := entries.Next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				found.damage = err
			}
			break
		}
		if err := s.add(found, header, entries); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (s *layerScanner) add(to *layer, header *tar.Header, content io.Reader) error {
	name := rooted(header.Name)
	dir, base := path.Split(name)
	switch {
	case base == opaqueWhiteout:
		to.hidden = append(to.hidden, path.Clean(dir))
	case strings.HasPrefix(base, whiteoutPrefix):
		to.hidden = append(to.hidden, dir+strings.TrimPrefix(base, whiteoutPrefix))
	case name == "/" || !s.keeps(name):
		return nil
	case header.Typeflag == tar.TypeReg:
		if err := s.addContent(to, name, header, content); err != nil {
			return err
		}
	default:
		file := layerFile{link: linkTarget(header)}
		// A hard link keeps its content even if a later layer replaces the other name.
		if twin, kept := to.files[file.link]; kept && header.Typeflag == tar.TypeLink {
			file = twin
		}
		to.files[name] = file
	}
	return s.count()
}

func (s *layerScanner) addContent(to *layer, name string, header *tar.Header, content io.Reader) error {
	if header.Size > maxSpooledBytes-s.spooledBytes {
		return unusable("the wanted files of an archive exceed %d bytes at %s", int64(maxSpooledBytes), name)
	}
	s.spooledBytes += header.Size
	file, err := os.CreateTemp(s.spool, "")
	if err != nil {
		return err
	}
	source := &watchedReader{reader: content}
	_, err = io.Copy(file, source)
	if to.damage = source.fault(); to.damage != nil {
		err = nil
	}
	to.files[name] = layerFile{spooled: file.Name(), mode: fs.FileMode(header.Mode).Perm()}
	return errors.Join(err, file.Close())
}

func uncompressed(member io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(member, 64<<10)
	magic, _ := buffered.Peek(4)
	switch {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(buffered)
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(buffered), nil
	}
}

// flatten returns the files that a container of these layers would see.
func flatten(layers []*layer) map[string]layerFile {
	tree := map[string]layerFile{}
	for _, layer := range layers {
		for _, hidden := range layer.hidden {
			below := strings.TrimSuffix(hidden, "/") + "/"
			maps.DeleteFunc(tree, func(name string, _ layerFile) bool { return name == hidden || strings.HasPrefix(name, below) })
		}
		maps.Copy(tree, layer.files)
	}
	// Whatever lies below a file was replaced by it.
	maps.DeleteFunc(tree, func(name string, _ layerFile) bool {
		for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
			if parent := tree[dir]; parent.spooled != "" || parent.link != "" {
				return true
			}
		}
		return false
	})
	return tree
}
