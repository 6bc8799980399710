package host

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

// rehearsal is the state of a host that only pretends to change.
type rehearsal struct {
	real *Host
	// copies is the folder for the files that programs edit.
	copies string
	// remounted is a file system that would be writable by now.
	remounted string
}

// Rehearsal returns the same host, on which a change fails as it would for real but has no effect.
// Of a program that is run for its effect, it only checks that the host has it.
func (h *Host) Rehearsal(copies string) *Host {
	return &Host{root: h.root, launcher: h.launcher, rehearsal: &rehearsal{real: h, copies: copies}}
}

// EditWith runs a program that is given a file and then the arguments, and may change that file and
// nothing else. In a rehearsal it is given a copy, which later calls go on with.
func (h *Host) EditWith(ctx context.Context, program, name string, args ...string) (string, error) {
	if h.rehearsal == nil {
		return h.Exec(ctx, Command{Args: append([]string{program, name}, args...)})
	}
	real, copied := h.rehearsal.real, path.Join(h.rehearsal.copies, name)
	content, err := h.Read(name)
	if err := errors.Join(err, h.couldChange(name), real.MakeDir(path.Dir(copied))); err != nil {
		return "", err
	}
	if content != nil {
		if err := real.WriteIfAbsent(copied, string(content)); err != nil {
			return "", err
		}
	}
	output, err := real.EditWith(ctx, program, copied, args...)
	var failure *CommandError
	if errors.As(err, &failure) {
		failure.Args[1], failure.Output = name, strings.ReplaceAll(failure.Output, copied, name)
	}
	return output, err
}

// WhileWritable makes a change on a file system that is otherwise mounted read-only.
func (h *Host) WhileWritable(ctx context.Context, point string, change func() error) error {
	if err := h.Run(ctx, "mount", "-o", "remount,rw", point); err != nil {
		return err
	}
	if h.rehearsal != nil {
		h.rehearsal.remounted = point
		defer func() { h.rehearsal.remounted = "" }()
	}
	return errors.Join(change(), h.Run(context.WithoutCancel(ctx), "mount", "-o", "remount,ro", point))
}

// couldChange says why a name could not be made, replaced or removed.
func (h *Host) couldChange(name string) error {
	const writeAccess = 2
	if point := h.rehearsal.remounted; point != "" && strings.HasPrefix(name, point+"/") {
		return nil
	}
	dir, err := h.Path(path.Dir(name))
	if err != nil {
		return err
	}
	info, err := os.Stat(dir)
	for isAbsent(err) && dir != h.root {
		dir = filepath.Dir(dir)
		info, err = os.Stat(dir)
	}
	if err != nil {
		return err
	}
	var stats syscall.Statfs_t
	if !info.IsDir() {
		err = syscall.ENOTDIR
	} else if err = syscall.Access(dir, writeAccess); err == nil && syscall.Statfs(dir, &stats) == nil && stats.Blocks > 0 && stats.Bavail == 0 {
		err = syscall.ENOSPC
	}
	if err != nil {
		return &fs.PathError{Op: "write in", Path: dir, Err: err}
	}
	return nil
}
