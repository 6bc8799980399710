package node

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/containerd"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/osupgrade"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// Reasons of cleanup's warnings.
const (
	imageNotRemoved = "ImageNotRemoved"
	filesNotRemoved = "FilesNotRemoved"
)

// agentArchivePrefix begins the agent archives of every release. Other files there are the user's.
const agentArchivePrefix = "rancherd-bootstrap-images"

// repoLimit keeps a repo that is down from holding up an upgrade that has done its work.
const repoLimit = 15 * time.Second

// Cleanup frees the space that earlier releases take. Whatever goes wrong is only a warning.
func (w *Work) Cleanup() []step.Step {
	return []step.Step{
		optional("remove-stale-images", imageNotRemoved, w.removeStaleImages),
		optional("remove-old-archives", filesNotRemoved, w.removeOldArchives),
		optional("remove-scratch-files", filesNotRemoved, w.removeScratchFiles),
	}
}

func optional(name, reason string, run func(context.Context, *step.Job) error) step.Step {
	return step.Step{Name: name, Run: func(ctx context.Context, job *step.Job) error {
		if err := run(ctx, job); err != nil && ctx.Err() == nil {
			job.Warn(reason, "Step %s did not finish on node %s: %v", name, job.NodeName, err)
		}
		return ctx.Err()
	}}
}

func (w *Work) removeStaleImages(ctx context.Context, job *step.Job) error {
	if len(job.StaleImages) == 0 {
		return nil
	}
	// The repo has left out the current images already. This second look guards against a list
	// from anywhere else, and cleanup does not depend on it.
	limited, cancel := context.WithTimeout(ctx, repoLimit)
	defer cancel()
	current, err := w.repo.ImageList(limited, bundle.ReleaseList(bundle.CurrentRelease))
	if err != nil {
		job.Log.WithError(err).Info("Could not compare the stale images with the current ones again")
	}
	runtime := containerd.Runtime{Host: w.host}
	removals, err := runtime.Removals(ctx, bundle.Stale(job.StaleImages, current))
	if err != nil {
		return err
	}
	for _, names := range removals {
		image := names[len(names)-1]
		switch err := runtime.Remove(ctx, names...); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			job.Warn(imageNotRemoved, "Could not remove image %s from node %s: %v", image, job.NodeName, err)
		default:
			job.Log.Infof("Removed image %s", image)
		}
	}
	return nil
}

func (w *Work) removeOldArchives(ctx context.Context, job *step.Job) error {
	if err := errors.Join(w.host.RemoveIn(rke2ImagesDir, isPartial), w.host.RemoveIn(agentImagesDir, isPartial)); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, repoLimit)
	defer cancel()
	if err := w.readRelease().Run(limited, job); err != nil {
		return err
	}
	present, err := w.host.List(agentImagesDir)
	if err != nil {
		return err
	}
	current := baseNames(w.iso.Archives[bundle.Agent])
	// If preload was skipped, an old archive may be the node's only source of an installer.
	if len(current) == 0 || slices.ContainsFunc(current, func(name string) bool { return !slices.Contains(present, name) }) {
		return nil
	}
	return w.host.RemoveIn(agentImagesDir, func(name string) bool {
		return strings.HasPrefix(name, agentArchivePrefix) && !slices.Contains(current, name)
	})
}

// removeScratchFiles spares the newest log of elemental, and whatever no upgrade has made.
func (w *Work) removeScratchFiles(context.Context, *step.Job) error {
	names, err := w.host.List(osupgrade.ScratchDir)
	if err != nil {
		return err
	}
	var newestLog string
	for _, name := range names {
		if strings.HasPrefix(name, osupgrade.LogPrefix) {
			newestLog = name
		}
	}
	return errors.Join(w.removeWorkDirs(""), w.host.Remove(osupgrade.MarkerFile), w.host.RemoveIn(osupgrade.ScratchDir, func(name string) bool {
		return strings.HasPrefix(name, osupgrade.LogPrefix) && name != newestLog
	}))
}

func isPartial(name string) bool { return strings.HasSuffix(name, bundle.PartialSuffix) }

func baseNames(entries []bundle.Entry) []string {
	var names []string
	for _, entry := range entries {
		names = append(names, path.Base(entry.List), path.Base(entry.Archive))
	}
	return names
}
