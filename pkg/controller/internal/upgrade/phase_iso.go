package upgrade

import (
	"cmp"
	"context"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

const isoFailed = "ISO image download failed"

// downloadISO has Harvester import the ISO, or waits for the operator's own image.
func downloadISO(ctx context.Context, p *Pass) (Outcome, error) {
	p.Plan.Status.ISOImageID = p.Record.Image
	image, err := ensureISO(ctx, p)
	if err != nil {
		return Outcome{}, err
	}
	blocker := v1beta1.Blocker{Reason: reasons.ISOImportFailed, Object: foreign.Images.Ref(contract.HarvesterNamespace, p.Record.Image)}
	if image == nil {
		blocker.Message, blocker.Remedy = "the image does not exist", "import the ISO under that name, and create a new plan: kubectl upgradeplan retry"
		return failedOn(isoFailed, blocker), nil
	}

	status := cmp.Or(image.Status, &foreign.ImageStatus{})
	imported, gaveUp := status.Conditions.Get("Imported"), status.Conditions.Get("RetryLimitExceeded")
	switch {
	case imported.True():
		return done(), nil
	case imported.False() || gaveUp.True():
		blocker.Message = cmp.Or(imported.Message, gaveUp.Message, imported.Reason, "Harvester gave up on the import")
		blocker.Remedy = "check that the cluster can reach the ISO's URL, and create a new plan: kubectl upgradeplan retry"
		return failedOn(isoFailed, blocker), nil
	}
	trouble, err := watchImporter(ctx, p, image)
	if trouble != nil || err != nil {
		return waiting(trouble...), err
	}
	return waiting(p.explain().Importing(image)), nil
}

// ensureISO gives the image with the ISO. It is nil only if the operator's own image has gone.
func ensureISO(ctx context.Context, p *Pass) (*foreign.Image, error) {
	version := p.Record.Version
	if version == nil {
		return p.Cluster.Images.Find(ctx, p.Cluster.Client, contract.HarvesterNamespace, p.Record.Image)
	}
	image := p.ownPods().ISO(p.Record.Image, p.Plan.Name+"-"+p.Record.VersionName, version.ISOURL, version.ISOChecksum)
	p.keepWithRecord(&image.ObjectMeta)
	return ensure(ctx, p, p.Cluster.Images, image)
}
