package upgrade

import (
	"context"

	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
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
	wanted := p.targetPods().ClusterJob(contract.ComponentClusterUpgrade, p.CAPIWindow, p.DisableHealing)
	// The manager may have been away since the phase was entered.
	if p.Cluster.Jobs.Get(wanted.Namespace, wanted.Name) == nil {
		if holds := decide.BeforeDisruption(p.Plan, "the cluster is next", p.Timers); holds != nil {
			return waiting(holds...), nil
		}
	}
	if err := p.finishStep(ctx, record.StepCommitted); err != nil {
		return Outcome{}, err
	}
	job, err := ensure(ctx, p, p.Cluster.Jobs, wanted)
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
