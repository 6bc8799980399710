package clusterupgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// Repo serves the ISO's content.
type Repo interface {
	Release(ctx context.Context) (*release.Release, error)
	ExtractFromImage(ctx context.Context, group bundle.Group, image string, wanted func(path string) bool, destDir string) error
}

// Files in the release's images.
const (
	helmFile     = "/helm"
	rancherChart = "/rancher-*.tgz"
	cdiManifest  = "/usr/local/share/extra_manifests/cdi/cdi.yaml"
)

func addonManifest(name string) string { return "/usr/local/share/addons/" + name + ".yaml" }

// iso unpacks each of two images once, when a step first needs it, so that a rerun fetches only
// what its remaining steps use.
type iso struct {
	repo               Repo
	installer, upgrade unpacked
}

type unpacked struct {
	mutex sync.Mutex
	dir   string
	// unusable spares later steps a pass over the archive that would find the same.
	unusable error
}

func (u *unpacked) fetch(ctx context.Context, repo Repo, group bundle.Group, image string, patterns ...string) (string, error) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.dir != "" || u.unusable != nil {
		return u.dir, u.unusable
	}
	dir, err := os.MkdirTemp("", subcommand+"-")
	if err != nil {
		return "", err
	}
	wanted := func(file string) bool {
		for _, pattern := range patterns {
			if matches, _ := path.Match(pattern, file); matches {
				return true
			}
		}
		return false
	}
	if err := repo.ExtractFromImage(ctx, group, image, wanted, dir); err != nil {
		os.RemoveAll(dir)
		if errors.Is(err, bundle.ErrUnusable) {
			u.unusable = badImage(image, "cannot be unpacked: %v", err)
			return "", u.unusable
		}
		return "", fmt.Errorf("unpack image %s: %w", image, err)
	}
	u.dir = dir
	return dir, nil
}

func (i *iso) discard(context.Context, *step.Job) error {
	err := errors.Join(os.RemoveAll(i.installer.dir), os.RemoveAll(i.upgrade.dir))
	i.installer.dir, i.upgrade.dir = "", ""
	return err
}

func badImage(image, format string, args ...any) error {
	return step.Finding{
		Object:  v1beta1.ObjectReference{Kind: "Image", Name: image},
		Message: "the ISO's image " + image + " " + fmt.Sprintf(format, args...),
		Remedy:  "use the release's published ISO for this cluster's architecture",
	}
}

func (u *upgrader) readRelease(ctx context.Context, _ *step.Job) (err error) {
	if u.release, err = u.iso.repo.Release(ctx); errors.Is(err, bundle.ErrUnusable) {
		return step.Permanent(err)
	}
	return err
}

// checkReleaseFiles finds a release that lacks something before anything has changed.
func (u *upgrader) checkReleaseFiles(ctx context.Context, _ *step.Job) error {
	// Each takes a pass over an archive of its own.
	passes, passing := errgroup.WithContext(ctx)
	passes.Go(func() error { _, err := u.helm(passing); return err })
	passes.Go(func() error { _, err := u.manifest(passing, cdiManifest); return err })
	if err := passes.Wait(); err != nil {
		return err
	}
	for _, addon := range u.profile.Addons {
		if addon.Update == profile.FromManifest || addon.Update == profile.WithCRDChart {
			if _, err := u.shippedAddon(ctx, addon); err != nil {
				return err
			}
		}
	}
	return nil
}

// helm returns the Helm program and the chart that Rancher ships together.
func (u *upgrader) helm(ctx context.Context) (helm, error) {
	image := bundle.InstallerImage(u.release.Rancher)
	dir, err := u.iso.installer.fetch(ctx, u.iso.repo, bundle.Agent, image, helmFile, rancherChart)
	if err != nil {
		return helm{}, err
	}
	charts, _ := fs.Glob(os.DirFS(dir), rancherChart[1:])
	program := filepath.Join(dir, helmFile)
	if err := os.Chmod(program, 0o700); err != nil || len(charts) != 1 {
		return helm{}, badImage(image, "must hold %s and one %s", helmFile, rancherChart)
	}
	h := helm{program: program, chart: filepath.Join(dir, charts[0]), home: dir}
	version, err := h.command(ctx, "version", "--short").Output()
	switch {
	case err == nil:
		h.appliesOnServer = !bytes.HasPrefix(version, []byte("v3."))
	case errors.Is(err, syscall.ENOEXEC) || gaveUp(err):
		return helm{}, badImage(image, "has a Helm that does not run here: %v", err)
	}
	return h, err
}

func (u *upgrader) upgradeImage() string { return bundle.UpgradeImage(u.release.Harvester) }

// manifest reads the objects of a file in the release's own upgrade image.
func (u *upgrader) manifest(ctx context.Context, file string) ([]*unstructured.Unstructured, error) {
	image := u.upgradeImage()
	dir, err := u.iso.upgrade.fetch(ctx, u.iso.repo, bundle.Common, image, cdiManifest, addonManifest("*"))
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(filepath.Join(dir, file))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, badImage(image, "lacks %s", file)
	} else if err != nil {
		return nil, err
	}
	objects, err := kube.DecodeYAML(content)
	if err == nil && len(objects) == 0 {
		err = errors.New("it has no object")
	}
	if err != nil {
		return nil, badImage(image, "has a %s that is not a manifest: %v", file, err)
	}
	return objects, nil
}
