package node

import (
	"cmp"
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/harvester/upgrade-manager/pkg/internal/release/imageref"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/containerd"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// Where RKE2 and rancher-system-agent look for archives.
const (
	rke2ImagesDir  = "/var/lib/rancher/rke2/agent/images"
	agentImagesDir = "/var/lib/rancher/agent/images"
)

// archivesAtOnce is above one because ctr and containerd take turns at each megabyte of an import,
// and low because the node's VMs and etcd share its disk and processors.
const archivesAtOnce = 2

// Preload gives the node the release's images, so that nothing later needs a registry.
func (w *Work) Preload() []step.Step {
	return []step.Step{
		w.readRelease(),
		optional("remove-leftovers", filesNotRemoved, w.removeLeftovers),
		w.step("note-rke2-files", func(context.Context, *step.Job) error {
			return w.noteRKE2Files(baseNames(w.iso.Archives[bundle.RKE2]))
		}),
		w.step("load-images", w.loadImages),
		// Last, so that the room for it is measured with the images in place.
		w.stageOS(),
	}
}

// archiveWork is one archive, and what is to be done with it.
type archiveWork struct {
	entry bundle.Entry
	size  int64
	load  func(context.Context, *step.Job, bundle.Entry) error
}

// loadImages begins with the largest archives, so that the small ones load beside them.
func (w *Work) loadImages(ctx context.Context, job *step.Job) error {
	loaders := map[bundle.Group]func(context.Context, *step.Job, bundle.Entry) error{
		bundle.Common: w.importCommon, bundle.RKE2: w.importAndStageRKE2, bundle.Agent: w.stageAgent,
	}
	var archives []archiveWork
	for _, group := range bundle.Groups {
		for _, entry := range w.iso.Archives[group] {
			served, err := w.repo.Version(ctx, entry.Archive)
			if err != nil {
				return err
			}
			archives = append(archives, archiveWork{entry: entry, size: served.Size, load: loaders[group]})
		}
	}
	slices.SortStableFunc(archives, func(a, b archiveWork) int { return cmp.Compare(b.size, a.size) })

	// A failure starts nothing new but stops nothing either: an import that is cut off is fetched again.
	group, unfailed := errgroup.WithContext(ctx)
	group.SetLimit(archivesAtOnce)
	for _, archive := range archives {
		group.Go(func() error {
			if err := unfailed.Err(); err != nil {
				return err
			}
			return archive.load(ctx, job, archive.entry)
		})
	}
	return group.Wait()
}

// importCommon never stores the archive, which may have many gigabytes.
func (w *Work) importCommon(ctx context.Context, job *step.Job, entry bundle.Entry) error {
	return w.importIfNeeded(ctx, job, entry, func(consume func(io.Reader) error) error {
		return w.repo.Read(ctx, entry.Archive, consume)
	})
}

// importAndStageRKE2 imports the images too, because RKE2's new charts roll out on all nodes as
// soon as the first server has restarted.
func (w *Work) importAndStageRKE2(ctx context.Context, job *step.Job, entry bundle.Entry) error {
	dest, err := w.host.Path(path.Join(rke2ImagesDir, path.Base(entry.Archive)))
	if err != nil {
		return err
	}
	err = w.importIfNeeded(ctx, job, entry, func(consume func(io.Reader) error) error {
		return w.repo.DownloadAndRead(ctx, entry.Archive, dest, consume)
	})
	if err != nil {
		return err
	}
	return w.stage(ctx, entry, rke2ImagesDir)
}

func (w *Work) stageAgent(ctx context.Context, _ *step.Job, entry bundle.Entry) error {
	return w.stage(ctx, entry, agentImagesDir)
}

// stage puts the list last: RKE2 would pull the images of a list that has no archive beside it.
func (w *Work) stage(ctx context.Context, entry bundle.Entry, dir string) error {
	if err := w.download(ctx, entry.Archive, dir); err != nil {
		return err
	}
	return w.download(ctx, entry.List, dir)
}

func (w *Work) importIfNeeded(ctx context.Context, job *step.Job, entry bundle.Entry, fetch func(consume func(io.Reader) error) error) error {
	listed, err := w.repo.ImageList(ctx, entry.List)
	if err != nil {
		return err
	}
	missing, err := w.missingImages(ctx, listed)
	// An empty list says nothing about what its archive holds.
	if err != nil || len(missing) == 0 && len(listed) > 0 {
		return err
	}
	job.Log.Infof("Importing %s for %d missing images", entry.Archive, len(missing))
	err = fetch(func(compressed io.Reader) error {
		return bundle.Decompress(entry.Archive, compressed, func(archive io.Reader) error {
			return w.importArchive(ctx, job, archive, listed)
		})
	})
	if err != nil {
		return err
	}
	if missing, err = w.missingImages(ctx, listed); err != nil || len(missing) == 0 {
		return err
	}
	return step.Permanentf("after the import of %s the node still lacks %s: either the archive does not hold them, or the kubelet has removed them to free disk space",
		entry.Archive, strings.Join(missing, ", "))
}

// importArchive sets elemental aside as it goes by, which saves reading the archive again later.
func (w *Work) importArchive(ctx context.Context, job *step.Job, archive io.Reader, listed []string) error {
	extraction, err := w.elementalExtraction()
	if err != nil {
		return err
	}
	if imageref.Lists(listed, extraction.Image) {
		copyReader, copyWriter := io.Pipe()
		extracted := make(chan struct{})
		go func() {
			defer close(extracted)
			if err := extraction.From(copyReader); err != nil {
				job.Log.WithError(err).Info("Could not set elemental aside; it will be fetched when it is needed")
			}
			_, _ = io.Copy(io.Discard, copyReader)
		}()
		defer func() {
			copyWriter.Close()
			<-extracted
		}()
		archive = io.TeeReader(archive, copyWriter)
	}
	if err := (containerd.Runtime{Host: w.host}).Import(ctx, archive); err != nil {
		return err
	}
	// ctr stops at the tar's end, and the archive's checksum comes after it.
	_, err = io.Copy(io.Discard, archive)
	return err
}

func (w *Work) missingImages(ctx context.Context, listed []string) ([]string, error) {
	present, err := containerd.Runtime{Host: w.host}.Names(ctx)
	if err != nil {
		return nil, err
	}
	var missing []string
	for _, name := range listed {
		// `docker save` keeps tags but not digests.
		ref := imageref.Parse(name)
		ref.Digest = ""
		if ref.Tag != "" && !slices.Contains(present, ref.String()) {
			missing = append(missing, name)
		}
	}
	return missing, nil
}
