package node

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"time"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// What elemental needs, in the work folder.
const (
	imageFilesDir = "image"
	elementalPath = "/usr/local/bin/elemental"
	// receiptFile says which version of the OS image was fetched.
	receiptFile = "rootfs.v1.json"
)

// versionTimeout is short because a node that has its OS does not need the repo, and may be drained.
const versionTimeout = 3 * time.Second

func (w *Work) rootFS() string { return path.Join(w.dir, bundle.RootFSFile) }

func (w *Work) elemental() string { return path.Join(w.dir, imageFilesDir, elementalPath) }

func (w *Work) receipt() string { return path.Join(w.dir, receiptFile) }

// elementalExtraction takes elemental from the target release's own image.
func (w *Work) elementalExtraction() (bundle.Extraction, error) {
	dir, err := w.host.Path(path.Join(w.dir, imageFilesDir))
	return bundle.Extraction{
		Image:  bundle.UpgradeImage(w.iso.Harvester),
		Wanted: func(name string) bool { return name == elementalPath },
		Dir:    dir,
	}, err
}

// hasRootFS reports whether the OS image is there, whole, and of the ISO that the repo serves.
// It deletes one that is not. While the repo is down, the receipt alone is trusted.
func (w *Work) hasRootFS(ctx context.Context) (bool, error) {
	file, err := w.host.Stat(w.rootFS())
	if file == nil || err != nil {
		return false, err
	}
	receipt, err := w.host.Read(w.receipt())
	if err != nil {
		return false, err
	}
	var fetched bundle.Version
	if json.Unmarshal(receipt, &fetched) != nil || fetched.Size != file.Size() {
		return false, w.host.Remove(w.rootFS())
	}
	limited, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	if served, err := w.repo.Version(limited, bundle.RootFSFile); err == nil && served != fetched {
		return false, w.discardOS()
	}
	return true, nil
}

// fetchOS gets what elemental needs and is not there yet.
func (w *Work) fetchOS(ctx context.Context) error {
	if err := w.fetchRootFS(ctx); err != nil {
		return err
	}
	return w.fetchElemental(ctx)
}

// fetchOSIfRoom leaves the OS to post-drain if it might cost the node its preloaded images.
func (w *Work) fetchOSIfRoom(ctx context.Context, job *step.Job) error {
	if has, err := w.hasRootFS(ctx); err != nil {
		return err
	} else if has {
		return w.fetchElemental(ctx)
	}
	served, err := w.repo.Version(ctx, bundle.RootFSFile)
	if err != nil {
		return err
	}
	if room, err := w.hasRoom(served.Size); err != nil {
		return err
	} else if !room {
		job.Log.Infof("Leaving the OS image for later: its %d MiB would take the disk too near the kubelet's image garbage collection threshold", served.Size>>20)
		return w.host.RemoveIn(w.dir, isPartial)
	}
	return w.fetchOS(ctx)
}

func (w *Work) fetchRootFS(ctx context.Context) error {
	if has, err := w.hasRootFS(ctx); has || err != nil {
		return err
	}
	served, err := w.repo.Version(ctx, bundle.RootFSFile)
	if err != nil {
		return err
	}
	if err := w.host.Edit(w.receipt(), func([]byte) ([]byte, error) { return json.Marshal(served) }); err != nil {
		return err
	}
	return w.download(ctx, bundle.RootFSFile, w.dir)
}

// fetchElemental trusts a file that is there, because it appears only when whole.
func (w *Work) fetchElemental(ctx context.Context) error {
	if present, err := w.host.Stat(w.elemental()); present != nil || err != nil {
		return err
	}
	extraction, err := w.elementalExtraction()
	if err != nil {
		return err
	}
	if err := w.repo.ExtractFromImage(ctx, bundle.Common, extraction.Image, extraction.Wanted, extraction.Dir); err != nil {
		return err
	}
	if present, err := w.host.Stat(w.elemental()); present != nil || err != nil {
		return err
	}
	return step.Permanentf("the ISO's image %s has no %s", extraction.Image, elementalPath)
}

func (w *Work) discardOS() error {
	return w.host.RemoveIn(w.dir, func(name string) bool {
		return name == bundle.RootFSFile || name == receiptFile || name == imageFilesDir || isPartial(name)
	})
}

// stageOS takes the download out of the time for which the node is cordoned. Later steps fetch
// what it does not, so nothing that goes wrong here fails the preload.
func (w *Work) stageOS() step.Step {
	return step.Step{Name: "stage-os", Run: func(ctx context.Context, job *step.Job) error {
		running, err := w.host.OS()
		if err == nil && running != w.iso.OS {
			err = w.fetchOSIfRoom(ctx, job)
		}
		return w.leaveForLater(ctx, job, err)
	}}
}

// leaveForLater only logs the failure of an early fetch, which post-drain will try again.
func (w *Work) leaveForLater(ctx context.Context, job *step.Job, err error) error {
	if err != nil && ctx.Err() == nil {
		job.Log.WithError(errors.Join(err, w.host.RemoveIn(w.dir, isPartial))).Warn("Leaving the OS image for later")
	}
	return ctx.Err()
}
