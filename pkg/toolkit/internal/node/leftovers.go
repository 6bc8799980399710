package node

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/osupgrade"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// stagedFile lists, a path to a line, the files that an upgrade has added to RKE2's folder. It
// lets a later upgrade, or the operator, remove them if this one is given up.
const stagedFile = "staged.txt"

// noteRKE2Files comes before the files do, and leaves out those that the host has already.
func (w *Work) noteRKE2Files(names []string) error {
	present, err := w.host.List(rke2ImagesDir)
	if err != nil {
		return err
	}
	var list strings.Builder
	for _, name := range names {
		if !slices.Contains(present, name) {
			list.WriteString(path.Join(rke2ImagesDir, name) + "\n")
		}
	}
	return w.host.WriteIfAbsent(path.Join(w.dir, stagedFile), list.String())
}

// removeLeftovers frees what upgrades that were given up have staged. Only one upgrade acts at a
// time, and a plan that resumes one keeps its folder.
func (w *Work) removeLeftovers(context.Context, *step.Job) error { return w.removeWorkDirs(w.dir) }

// removeWorkDirs deletes the work folders but one, each with the RKE2 files that it lists.
func (w *Work) removeWorkDirs(spared string) error {
	names, err := w.host.List(osupgrade.ScratchDir)
	for _, name := range names {
		dir := path.Join(osupgrade.ScratchDir, name)
		if !strings.HasPrefix(name, workDirPrefix) || dir == spared {
			continue
		}
		if ours, _ := w.host.Stat(path.Join(dir, descriptionFile)); ours != nil {
			err = errors.Join(err, w.removeWorkDir(dir))
		}
	}
	return err
}

func (w *Work) removeWorkDir(dir string) error {
	if err := w.removeRKE2Files(dir); err != nil {
		return err
	}
	return w.host.Remove(dir)
}

// removeRKE2Files deletes the files that a work folder lists, and then the list: a later file of
// the same name is someone else's.
func (w *Work) removeRKE2Files(dir string) error {
	list, err := w.host.Read(path.Join(dir, stagedFile))
	if err != nil {
		return err
	}
	staged := strings.Split(string(list), "\n")
	err = w.host.RemoveIn(rke2ImagesDir, func(name string) bool {
		return isPartial(name) || slices.Contains(staged, path.Join(rke2ImagesDir, name))
	})
	if err != nil {
		return err
	}
	return w.host.Remove(path.Join(dir, stagedFile))
}
