package node

import (
	"context"
	"encoding/json"
	"path"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/bundle"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/osupgrade"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// Each upgrade has a folder of its own in the scratch directory, so that no file is ever taken for
// that of another ISO.
const (
	workDirPrefix   = "upgrade-"
	descriptionFile = "iso.v1.json"
)

// description is what the steps need to know of the ISO. The host keeps a copy, because the repo
// may be down while a single node restarts RKE2.
type description struct {
	Harvester  string                          `json:"harvester"`
	OS         string                          `json:"os"`
	Kubernetes string                          `json:"kubernetes"`
	Archives   map[bundle.Group][]bundle.Entry `json:"archives"`
}

func (w *Work) readRelease() step.Step {
	return w.step("read-release", func(ctx context.Context, job *step.Job) error {
		w.dir = path.Join(osupgrade.ScratchDir, workDirPrefix+contract.LabelValue(job.UpgradeID))
		return w.host.Edit(path.Join(w.dir, descriptionFile), func(stored []byte) ([]byte, error) {
			if json.Unmarshal(stored, &w.iso) == nil && w.iso.OS != "" {
				return stored, nil
			}
			release, err := w.repo.Release(ctx)
			if err != nil {
				return nil, err
			}
			metadata, err := w.repo.Metadata(ctx)
			if err != nil {
				return nil, err
			}
			w.iso = description{Harvester: release.Harvester, OS: release.OS, Kubernetes: release.Kubernetes, Archives: metadata.Images}
			return json.Marshal(w.iso)
		})
	})
}

// download copies a file of the ISO into a directory of the host, under its base name.
func (w *Work) download(ctx context.Context, name, dir string) error {
	dest, err := w.host.Path(path.Join(dir, path.Base(name)))
	if err != nil {
		return err
	}
	return w.repo.Download(ctx, name, dest)
}
