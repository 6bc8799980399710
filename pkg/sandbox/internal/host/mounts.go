package host

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	stateLabel   = "COS_STATE"
	mountFailure = 32

	rootFSMagic   = "hsqs"
	rootFSTrailer = "\nend of the root file system\n"
)

// RootFS makes the stand-in for a squashfs image that holds the named OS.
func RootFS(osName string) []byte {
	return slices.Concat([]byte(rootFSMagic+osName+"\n"), make([]byte, 256<<10), []byte(rootFSTrailer))
}

// osInRootFS reads the OS's name from an image, which must be whole.
func (h *Host) osInRootFS(file string) (string, error) {
	image, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	if len(image) > 0 && bytes.Equal(image, h.opts.RootFS) {
		return h.opts.TargetOS, nil
	}
	name, _, _ := bytes.Cut(bytes.TrimPrefix(image, []byte(rootFSMagic)), []byte("\n"))
	if !bytes.Equal(image, RootFS(string(name))) {
		return "", errors.New("wrong fs type, bad option, bad superblock")
	}
	return string(name), nil
}

func mount(c *call) (string, error) {
	set := flags()
	options := set.StringSliceP("options", "o", nil, "")
	label := set.StringP("label", "L", "", "")
	set.StringP("types", "t", "", "")
	set.BoolP("read-only", "r", false, "")
	if set.Parse(c.args) != nil || set.NArg() == 0 {
		return "", c.unsupported()
	}
	point := c.host.Path(set.Arg(set.NArg() - 1))
	if info, err := os.Stat(point); err != nil || !info.IsDir() {
		return "", exitError{mountFailure, point + ": mount point does not exist"}
	}

	source := stateLabel
	switch {
	case slices.Contains(*options, "remount"):
		if point != c.host.Path(statePath) {
			return "", exitError{mountFailure, point + ": mount point not mounted or bad option"}
		}
		c.host.update(func() { c.host.stateWritable = slices.Contains(*options, "rw") })
		return "", nil
	case *label == stateLabel && set.NArg() == 1:
	case *label == "" && set.NArg() == 2:
		source = c.host.Path(set.Arg(0))
		osName, err := c.host.osInRootFS(source)
		if err != nil {
			return "", exitError{mountFailure, err.Error()}
		}
		release := filepath.Join(strings.TrimPrefix(point, c.host.Root()), "etc/os-release")
		if err := c.host.writeFiles(0o644, map[string]string{release: osRelease(osName)}); err != nil {
			return "", err
		}
	default:
		return "", c.unsupported()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mounts[point] = source
	return "", nil
}

func umount(c *call) (string, error) {
	set := flags()
	set.BoolP("lazy", "l", false, "")
	set.BoolP("detach-loop", "d", false, "")
	if set.Parse(c.args) != nil || set.NArg() != 1 {
		return "", c.unsupported()
	}
	if !c.unmount(c.host.Path(set.Arg(0))) {
		return "", exitError{mountFailure, set.Arg(0) + ": not mounted."}
	}
	return "", nil
}

func (s *Session) unmount(point string) (wasMounted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	source, wasMounted := s.mounts[point]
	delete(s.mounts, point)
	if wasMounted && source != stateLabel {
		_ = os.Remove(filepath.Join(point, "etc/os-release"))
		_ = os.Remove(filepath.Join(point, "etc"))
	}
	return wasMounted
}

// mountedAt gives the source of the mount at a host path, or "".
func (s *Session) mountedAt(hostPath string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mounts[s.host.Path(hostPath)]
}

func osRelease(osName string) string {
	return fmt.Sprintf("NAME=\"Harvester\"\nID=\"sl-micro\"\nPRETTY_NAME=%q\n", osName)
}
