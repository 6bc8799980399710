package osupgrade

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
)

// Lock gives one pod at a time the right to judge and change the OS, until it closes the result or
// dies. A pod that was told to stop lets elemental finish, and the next pod may be there by then.
func Lock(h *host.Host) (io.Closer, error) {
	local, err := h.Path(ScratchDir)
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(local)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		dir.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.New("an earlier pod is still working on this node's OS")
		}
		return nil, &fs.PathError{Op: "lock", Path: local, Err: err}
	}
	return dir, nil
}
