// Package isofile opens a Harvester ISO and reads its release, touching only the few blocks that
// hold them. It serves the repo, and the plugin before anything is downloaded.
package isofile

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/release/iso9660"
)

const headSize = 64 << 10

// ISO is an image with a valid release file.
type ISO struct {
	Index   *iso9660.Image
	Release *release.Release
	// Head covers the volume descriptors, which hold the time at which the ISO was made.
	Head []byte

	disk io.ReaderAt
}

// Open reads the ISO in the first size bytes. Its errors speak of the ISO as "it".
func Open(disk io.ReaderAt, size int64) (*ISO, error) {
	head, err := io.ReadAll(io.NewSectionReader(disk, 0, min(size, headSize)))
	if err != nil {
		return nil, err
	}
	iso := &ISO{Head: head, disk: disk}
	if iso.Index, err = iso9660.Read(disk, size); errors.Is(err, iso9660.ErrNotISO) {
		return nil, describeOther(head, size)
	} else if err != nil {
		return nil, err
	}
	content, err := iso.ReadSmall(release.File)
	if err != nil {
		return nil, err
	}
	if iso.Release, err = release.Parse(content); err != nil {
		return nil, err
	}
	return iso, nil
}

func describeOther(head []byte, size int64) error {
	kind := http.DetectContentType(head)
	switch {
	case size == 0:
		return errors.New("it is empty")
	case strings.HasPrefix(kind, "text/html"):
		return fmt.Errorf("it is an HTML page of %d bytes and not an ISO 9660 image: check that the URL leads to the file itself", size)
	case strings.HasPrefix(kind, "text/"):
		return fmt.Errorf("it is %d bytes of text and not an ISO 9660 image: check that the URL leads to the file itself", size)
	case size < headSize:
		return fmt.Errorf("%w, or is truncated: it has only %d bytes", iso9660.ErrNotISO, size)
	default:
		return iso9660.ErrNotISO
	}
}

// Has reports whether the ISO has a file that is not empty.
func (i *ISO) Has(name string) bool {
	file, found := i.Index.Find(name)
	return found && file.Size > 0
}

// ReadSmall reads a file of up to release.MaxMetadataSize.
func (i *ISO) ReadSmall(name string) ([]byte, error) {
	file, found := i.Index.Find(name)
	if !found {
		return nil, fmt.Errorf("it lacks %s", name)
	}
	if file.Size > release.MaxMetadataSize {
		return nil, fmt.Errorf("%s is larger than %d bytes", name, release.MaxMetadataSize)
	}
	return io.ReadAll(file.Open(i.disk))
}

// BootArchitecture is that of the ISO's EFI loader, as Kubernetes spells it, or empty.
func (i *ISO) BootArchitecture() string {
	switch {
	case i.Has("EFI/BOOT/bootx64.efi"):
		return "amd64"
	case i.Has("EFI/BOOT/bootaa64.efi"):
		return "arm64"
	}
	return ""
}

// Label is what an ISO says of itself.
type Label struct {
	*release.Release
	// Architecture may be empty.
	Architecture string
}

func labelOf(disk io.ReaderAt, size int64) (*Label, error) {
	iso, err := Open(disk, size)
	if err != nil {
		return nil, err
	}
	return &Label{Release: iso.Release, Architecture: iso.BootArchitecture()}, nil
}

// FromFile reads the label of a local ISO.
func FromFile(path string) (*Label, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	return labelOf(file, size)
}
