package upgrade

import (
	"context"
	"strconv"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/explain"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/podspec"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/sucplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// inspect has the toolkit try, on every host and against the cluster, what later steps will read
// and run. It waits for all the answers, so that the plan fails with every finding at once.
func inspect(ctx context.Context, p *Pass) (Outcome, error) {
	pods := p.targetPods()
	pods.Repeat = p.Record.Rechecks
	// A value that cannot be read gives the usual window here, and is refused by the checks.
	days, _ := options.CertificateDays(p.Plan)
	run, err := ensureSUCPlan(ctx, p, pods.SUCPlan(contract.ComponentInspectHost, len(p.nodes), []string{contract.ComponentInspectHost},
		podspec.Literal(contract.EnvCertificateDays, strconv.Itoa(days))))
	if err != nil {
		return Outcome{}, err
	}
	job, err := ensure(ctx, p, p.Cluster.Jobs, pods.ClusterJob(contract.ComponentInspectCluster, p.CAPIWindow, p.DisableHealing))
	if err != nil {
		return Outcome{}, err
	}
	p.relayWarnings(job)
	outcome, err := awaitHosts(ctx, p, run)
	if err != nil {
		return Outcome{}, err
	}
	if jobs.StatusOf(job) == jobs.Active {
		return waiting(append(outcome.Blockers, p.explain().Job(job, "")...)...), unsuspend(ctx, p, job)
	}
	if !outcome.Done() {
		return outcome, nil
	}

	var findings []v1beta1.Blocker
	if jobs.StatusOf(job) == jobs.Failed {
		findings = p.explain().Findings(ctx, job, "")
	}
	for _, node := range run.In(sucplan.Failed) {
		findings = append(findings, p.explain().Findings(ctx, node.Job, node.Name)...)
	}
	if findings == nil {
		return done(), nil
	}
	return Outcome{Failure: &Failure{Message: explain.InspectionFailure(findings)}, Blockers: findings}, nil
}
