package upgrade

import (
	"context"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/podspec"
)

// cleanImages removes the old release's images from all nodes at once.
func cleanImages(ctx context.Context, p *Pass) (Outcome, error) {
	if p.Record.CleanupSkipped != "" {
		p.Warn("ImageCleanupSkipped", "Image list not available in upgrade repository; skipping stale image cleanup")
	}
	if len(p.Record.StaleImages) == 0 {
		return done(), nil
	}
	plan := p.targetPods().SUCPlan(contract.ComponentImageCleanup, len(p.nodes), []string{"cleanup"},
		podspec.Literal(contract.EnvStaleImages, strings.Join(p.Record.StaleImages, " ")))
	outcome, err := runOnHosts(ctx, p, plan, hostStates{v1beta1.NodeImageCleaning, v1beta1.NodeImageCleaned, v1beta1.NodeImageCleanFailed})
	if outcome.Failure != nil {
		// There is nothing for another plan to resume.
		outcome.Blockers[0].Remedy = "the cluster runs the new release; the kubelet removes the old images when it needs their space"
	}
	return outcome, err
}
