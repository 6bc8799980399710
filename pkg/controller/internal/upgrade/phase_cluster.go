package upgrade

import (
	"context"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// upgradeCluster runs the Job that upgrades Rancher and Harvester's charts. From here on there is
// no way back.
func upgradeCluster(ctx context.Context, p *Pass) (Outcome, error) {
	if p.Record.Steps[record.StepClusterUpgraded] {
		return done(), nil
	}
	if err := p.finishStep(ctx, record.StepCommitted); err != nil {
		return Outcome{}, err
	}
	job, err := ensure(ctx, p, p.Cluster.Jobs, p.targetPods().ClusterJob(contract.ComponentClusterUpgrade, p.CAPIWindow, p.DisableHealing))
	if err != nil {
		return Outcome{}, err
	}
	p.relayWarnings(job)
	switch jobs.StatusOf(job) {
	case jobs.Succeeded:
		return done(), p.finishStep(ctx, record.StepClusterUpgraded)
	case jobs.Failed:
		return failedOn("cluster-upgrade job failed", p.explain().JobFailure(ctx, job, "")), nil
	}
	return waiting(p.explain().Job(job, "")...), unsuspend(ctx, p, job)
}
