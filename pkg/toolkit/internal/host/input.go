package host

import (
	"io"
	"os"
	"syscall"
)

const (
	// pipeSize is the most that Linux grants by default, and what ctr reads at a time. With the usual
	// 64 KiB, the source would stand still whenever the program is busy.
	pipeSize  = 1 << 20
	chunkSize = 256 << 10
)

// bulkInput feeds a program gigabytes with few switches between the two.
type bulkInput struct{ io.Reader }

// WriteTo is how os/exec fills the program's pipe.
func (in bulkInput) WriteTo(pipe io.Writer) (int64, error) {
	if file, ok := pipe.(*os.File); ok {
		if raw, err := file.SyscallConn(); err == nil {
			// A pipe that cannot grow is only slower.
			_ = raw.Control(func(fd uintptr) { _, _, _ = syscall.Syscall(syscall.SYS_FCNTL, fd, syscall.F_SETPIPE_SZ, pipeSize) })
		}
	}
	// The wrapper hides the file's ReadFrom, which would use a small buffer of its own.
	return io.CopyBuffer(struct{ io.Writer }{pipe}, in.Reader, make([]byte, chunkSize))
}
