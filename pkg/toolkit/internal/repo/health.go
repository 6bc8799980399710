package repo

import (
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/harvester/upgrade-manager/pkg/internal/release"
)

// probe reads a file of the ISO from its volume, so that a pod whose mount has died gets no requests.
func (v *verdict) probe(iso string) error {
	disk, err := os.Open(iso)
	if err != nil {
		return err
	}
	defer disk.Close()
	if v.iso == nil {
		return nil
	}
	file, _ := v.iso.Index.Find(release.File)
	for _, run := range file.Locate(0, file.Size) {
		uncache(disk, run.Offset)
	}
	if _, err := io.CopyN(io.Discard, file.Open(disk), file.Size); err != nil {
		return fmt.Errorf("read %s in %s: %w", release.File, iso, err)
	}
	return nil
}

// uncache keeps the page cache from answering for the volume. The kernel drops only whole pages,
// which may be huge ones.
func uncache(disk *os.File, offset int64) {
	const hugePage, dontNeed = 2 << 20, 4
	_, _, _ = syscall.Syscall6(syscall.SYS_FADVISE64, disk.Fd(), uintptr(offset/hugePage*hugePage), hugePage, dontNeed, 0, 0)
}
