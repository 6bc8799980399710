// Package host works on a node's files and runs its programs, from a pod that has the node's root
// mounted. Names are absolute paths as the host sees them.
package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
)

// maxLinks is Linux's limit on the links in one path.
const maxLinks = 40

// Host is one node.
type Host struct {
	root     string
	launcher string
	// rehearsal is nil on a host that is changed for real.
	rehearsal *rehearsal
}

// New returns the host whose root is a directory. See contract.EnvHostLauncher for the launcher.
func New(root, launcher string) (*Host, error) {
	if !filepath.IsAbs(root) {
		return nil, fmt.Errorf("%s must be the absolute path of the host's root, and is %q", contract.EnvHostRoot, root)
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s names %s, which is not a directory", contract.EnvHostRoot, root)
	}
	return &Host{root: filepath.Clean(root), launcher: launcher}, nil
}

// FromEnv returns the host that the pod's environment names.
func FromEnv() (*Host, error) {
	return New(os.Getenv(contract.EnvHostRoot), os.Getenv(contract.EnvHostLauncher))
}

// Path returns the local path of a name, which need not exist. Links are followed as the host would
// follow them, so that neither an absolute one nor ".." leaves the root. os.Root cannot do this:
// it refuses absolute links, and hosts have them.
func (h *Host) Path(name string) (string, error) {
	resolved, pending := "/", strings.Split(name, "/")
	for links := 0; len(pending) > 0; {
		next := path.Join(resolved, pending[0])
		pending = pending[1:]
		target, err := os.Readlink(filepath.Join(h.root, next))
		if errors.Is(err, syscall.EINVAL) || isAbsent(err) {
			resolved = next
			continue
		}
		if err != nil {
			return "", err
		}
		if links++; links > maxLinks {
			return "", &fs.PathError{Op: "resolve", Path: name, Err: syscall.ELOOP}
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		pending = append(strings.Split(target, "/"), pending...)
	}
	return filepath.Join(h.root, resolved), nil
}

// Name returns the host's name for a local path, and leaves a name as it is.
func (h *Host) Name(local string) string {
	if name, inside := strings.CutPrefix(local, h.root+"/"); inside {
		return "/" + name
	}
	return local
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// BootID tells the host's current boot from all others.
func (h *Host) BootID() (string, error) {
	return h.readValue("/proc/sys/kernel/random/boot_id", func(content string) string { return content })
}

// OS is the name of the running OS, as the Node shows it.
func (h *Host) OS() (string, error) {
	return h.readValue("/etc/os-release", func(content string) string {
		for line := range strings.Lines(content) {
			if value, found := strings.CutPrefix(strings.TrimSpace(line), "PRETTY_NAME="); found {
				return strings.Trim(value, `"'`)
			}
		}
		return ""
	})
}

func (h *Host) readValue(name string, pick func(content string) string) (string, error) {
	content, err := h.Read(name)
	if err != nil {
		return "", err
	}
	value := strings.TrimSpace(pick(string(content)))
	if value == "" {
		return "", &fs.PathError{Op: "read", Path: name, Err: errors.New("the host's file is missing or incomplete")}
	}
	return value, nil
}

// Space returns the free and the total bytes of the file system that holds a directory.
func (h *Host) Space(dir string) (free, total uint64, err error) {
	local, err := h.Path(dir)
	if err != nil {
		return 0, 0, err
	}
	var stats syscall.Statfs_t
	if err := syscall.Statfs(local, &stats); err != nil {
		return 0, 0, &fs.PathError{Op: "statfs", Path: local, Err: err}
	}
	return stats.Bavail * uint64(stats.Bsize), stats.Blocks * uint64(stats.Bsize), nil
}
