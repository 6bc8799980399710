package upgrade

import (
	"context"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// prepareNodes is the last work that can be undone. The inspection follows the preload because it
// runs the toolkit that will do the upgrade, which the ISO may bring.
func prepareNodes(ctx context.Context, p *Pass) (Outcome, error) {
	if p.Record.Steps[record.StepCommitted] {
		return done(), nil
	}
	if outcome, err := preloadImages(ctx, p); err != nil || !outcome.Done() {
		return outcome, err
	}
	return inspect(ctx, p)
}

// preloadImages loads the release's images onto every node, so that nothing later needs a registry.
func preloadImages(ctx context.Context, p *Pass) (Outcome, error) {
	concurrency := len(p.nodes)
	if option := p.Plan.Spec.ImagePreloadOption; option != nil && option.Concurrency != nil && *option.Concurrency != 0 {
		concurrency = min(concurrency, *option.Concurrency)
	}
	if concurrency < 0 {
		return done(), nil
	}
	pods := p.ownPods()
	pods.Repeat = p.Record.Rechecks
	plan := pods.SUCPlan(contract.ComponentImagePreload, concurrency, []string{"preload"})
	return runOnHosts(ctx, p, plan, hostStates{v1beta1.NodeImagePreloading, v1beta1.NodeImagePreloaded, v1beta1.NodeImagePreloadFailed})
}
