// Package iso9660 finds where the files of an ISO 9660 image with Rock Ridge names lie.
//
// It stands in for go-diskfs, whose reader takes a file to be one extent, and so cuts off those of
// 4 GiB or more; allocates whatever size a damaged directory record asks for; and reports a read
// past the end of a truncated image as a success.
package iso9660

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
)

const (
	blockSize       = 2048
	firstDescriptor = 16
	maxDescriptors  = 64
	maxLinks        = 16
)

// Types of volume descriptor.
const (
	primaryDescriptor       = 1
	supplementaryDescriptor = 2
	lastDescriptor          = 255
)

// ErrNotISO means that the content is not an ISO 9660 image at all.
var ErrNotISO = errors.New("it is not an ISO 9660 image")

// Image is the index of an image's files. It holds none of their content.
type Image struct {
	// Joliet is set if the image also has a tree of Joliet names.
	Joliet bool

	files map[string]File
	links map[string]string
}

// Read indexes the image in the first size bytes. Every extent is checked to lie within them.
func Read(source io.ReaderAt, size int64) (*Image, error) {
	image := &Image{files: map[string]File{}, links: map[string]string{}}
	tree := &treeReader{source: source, size: size, image: image, visited: map[int64]bool{}}
	primary, err := tree.readDescriptors()
	if err != nil {
		return nil, err
	}
	if size := binary.LittleEndian.Uint16(primary[128:]); size != blockSize {
		return nil, fmt.Errorf("it has blocks of %d bytes, and only %d are supported", size, blockSize)
	}
	if volumeSize := int64(binary.LittleEndian.Uint32(primary[80:])) * blockSize; volumeSize > size {
		return nil, fmt.Errorf("it is truncated: it has %d of %d bytes", size, volumeSize)
	}
	root, err := parseRecord(primary[156:190])
	if err != nil {
		return nil, err
	}
	if err := tree.readDirectory("/", root.extent); err != nil {
		return nil, err
	}
	return image, nil
}

func (t *treeReader) readDescriptors() (primary []byte, err error) {
	for i := range int64(maxDescriptors) {
		extent := Extent{Offset: (firstDescriptor + i) * blockSize, Length: blockSize}
		if !t.holds(extent) {
			break
		}
		descriptor, err := t.read(extent)
		if err != nil {
			return nil, err
		}
		if string(descriptor[1:6]) != "CD001" || descriptor[0] == lastDescriptor {
			break
		}
		if descriptor[0] == primaryDescriptor && primary == nil {
			primary = descriptor
		}
		if descriptor[0] == supplementaryDescriptor && bytes.HasPrefix(descriptor[88:], []byte("%/")) {
			t.image.Joliet = true
		}
	}
	if primary == nil {
		return nil, ErrNotISO
	}
	return primary, nil
}

// Find returns a regular file. The name and any links on the way are taken from the image's root,
// above which there is nothing.
func (i *Image) Find(name string) (File, bool) {
	name = path.Clean("/" + name)
	for range maxLinks {
		if file, found := i.files[name]; found {
			return file, true
		}
		link := name
		for link != "/" && i.links[link] == "" {
			link = path.Dir(link)
		}
		if link == "/" {
			break
		}
		name = path.Join(i.links[link], strings.TrimPrefix(name, link))
	}
	return File{}, false
}

// HasFilesIn reports whether any file lies below a directory.
func (i *Image) HasFilesIn(dir string) bool {
	prefix := path.Clean("/"+dir) + "/"
	for name := range i.files {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}
