package host

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

// Stat describes a file, and returns nil if there is none.
func (h *Host) Stat(name string) (fs.FileInfo, error) {
	return inspect(h, name, os.Stat)
}

// Read returns a file's content, and nil if there is no such file.
func (h *Host) Read(name string) ([]byte, error) {
	return inspect(h, name, os.ReadFile)
}

// List returns the sorted names in a directory, and none if there is no such directory.
func (h *Host) List(dir string) ([]string, error) {
	entries, err := inspect(h, dir, os.ReadDir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func inspect[T any](h *Host, name string, look func(local string) (T, error)) (T, error) {
	var nothing T
	local, err := h.Path(name)
	if err != nil {
		return nothing, err
	}
	found, err := look(local)
	if isAbsent(err) {
		return nothing, nil
	}
	return found, err
}

// MakeDir makes a directory and its parents.
func (h *Host) MakeDir(dir string) error {
	if h.rehearsal != nil {
		return h.couldChange(dir)
	}
	local, err := h.Path(dir)
	if err != nil {
		return err
	}
	return os.MkdirAll(local, 0o755)
}

// Remove deletes a file, a link but not its target, or a directory with its content.
func (h *Host) Remove(name string) error {
	dir, base := path.Split(path.Clean("/" + name))
	if base == "" {
		return &fs.PathError{Op: "remove", Path: name, Err: syscall.EINVAL}
	}
	if h.rehearsal != nil {
		if info, err := h.Stat(name); info == nil {
			return err
		}
		return h.couldChange(name)
	}
	local, err := h.Path(dir)
	if err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(local, base))
}

// Rename moves a file within its directory, in place of any that has the new name.
func (h *Host) Rename(name, newName string) error {
	if h.rehearsal != nil {
		return h.couldChange(newName)
	}
	from, fromErr := h.Path(name)
	to, toErr := h.Path(newName)
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

// RemoveIn deletes the entries of a directory whose names match.
func (h *Host) RemoveIn(dir string, matches func(name string) bool) error {
	names, err := h.List(dir)
	for _, name := range names {
		if matches(name) {
			err = errors.Join(err, h.Remove(path.Join(dir, name)))
		}
	}
	return err
}

// Edit replaces a file by what change makes of its content, which is nil if there is no such file.
// Nothing is written if change gives the same back.
func (h *Host) Edit(name string, change func(old []byte) ([]byte, error)) error {
	old, err := h.Read(name)
	if err != nil {
		return err
	}
	content, err := change(old)
	if err != nil || bytes.Equal(old, content) && (old == nil) == (content == nil) {
		return err
	}
	return h.replace(name, bytes.NewReader(content), 0o644, true)
}

// Write gives a file its content.
func (h *Host) Write(name, content string) error {
	return h.Edit(name, func([]byte) ([]byte, error) { return append([]byte{}, content...), nil })
}

// WriteIfAbsent leaves an existing file as it is.
func (h *Host) WriteIfAbsent(name, content string) error {
	if info, err := h.Stat(name); info != nil || err != nil {
		return err
	}
	return h.Write(name, content)
}

// Install copies a local program to the host. The copy never inherits from a file of that name,
// which in /tmp could be anyone's.
func (h *Host) Install(localProgram, name string) error {
	if h.rehearsal != nil {
		return h.couldChange(name)
	}
	program, err := os.Open(localProgram)
	if err != nil {
		return err
	}
	defer program.Close()
	if err := h.Remove(name); err != nil {
		return err
	}
	return h.replace(name, program, 0o755, false)
}

// replace writes a file so that a crash leaves the old content or the new. The temporary name is
// a fixed one, so that the next try clears what a killed one left, and ends in nothing that RKE2,
// systemd or the boot stages would read.
func (h *Host) replace(name string, content io.Reader, mode fs.FileMode, inherit bool) error {
	if h.rehearsal != nil {
		return h.couldChange(name)
	}
	local, err := h.Path(name)
	if err != nil {
		return err
	}
	dir := filepath.Dir(local)
	pending := filepath.Join(dir, "."+filepath.Base(local)+".upgrade-new")
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.RemoveAll(pending)); err != nil {
		return err
	}
	file, err := os.OpenFile(pending, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(pending)
	defer file.Close()
	if old, err := os.Stat(local); err == nil && inherit {
		mode = old.Mode()
		owner := old.Sys().(*syscall.Stat_t)
		if err := file.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
	}
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	if err := errors.Join(file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(pending, local); err != nil {
		return err
	}
	return syncDir(dir)
}

func syncDir(dir string) error {
	opened, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer opened.Close()
	return opened.Sync()
}
