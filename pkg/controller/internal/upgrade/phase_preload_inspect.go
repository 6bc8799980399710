package upgrade

import (
	"context"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/podspec"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/sucplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// inspect has the toolkit try, on every host and against the cluster, what later steps will read
// and run. It waits for all the answers, so that the plan fails with every finding at once.
func (p *Pass) inspect(ctx context.Context) (Outcome, error) {
	pods := p.targetPods()
	// A value that cannot be read gives the usual window here, and is refused by the checks.
	days, _ := options.CertificateDays(p.Plan)
	run, err := p.ensureSUCPlan(ctx, pods.SUCPlan(contract.ComponentInspectHost, len(p.nodes), []string{contract.ComponentInspectHost},
		podspec.Literal(contract.EnvCertificateDays, strconv.Itoa(days))))
	if err != nil {
		return Outcome{}, err
	}
	job, err := ensure(ctx, p, p.Cluster.Jobs, pods.ClusterJob(contract.ComponentInspectCluster, p.CAPIWindow, p.DisableHealing))
	if err != nil {
		return Outcome{}, err
	}
	p.relayWarnings(job)
	outcome, err := p.awaitHosts(ctx, run)
	if err != nil {
		return Outcome{}, err
	}
	if jobs.StatusOf(job) == jobs.Active {
		return waiting(append(outcome.Blockers, p.jobBlockers(job, "")...)...), p.unsuspend(ctx, job)
	}
	if !outcome.Done() {
		return outcome, nil
	}

	var findings []v1beta1.Blocker
	if jobs.StatusOf(job) == jobs.Failed {
		findings = p.findingsOf(ctx, job, "")
	}
	for _, node := range run.In(sucplan.Failed) {
		findings = append(findings, p.findingsOf(ctx, node.Job, node.Name)...)
	}
	if findings == nil {
		return done(), nil
	}
	return Outcome{Failure: &Failure{Message: inspectionFailure(findings)}, Blockers: findings}, nil
}

// findingsOf gives what a failed inspection found, or else why it did not get that far.
func (p *Pass) findingsOf(ctx context.Context, job *batchv1.Job, node string) []v1beta1.Blocker {
	if findings := contract.ReportOf(job).Findings; len(findings) > 0 {
		return findings
	}
	return []v1beta1.Blocker{p.jobFailure(ctx, job, node)}
}

// inspectionFailure has a line for each finding, because the status has room for only a few blockers.
func inspectionFailure(findings []v1beta1.Blocker) string {
	lines := []string{"the inspection found what would break the upgrade, which has not begun:"}
	for _, finding := range findings {
		var subject []string
		if finding.Node != "" {
			subject = append(subject, "Node "+finding.Node)
		}
		if object := finding.Object.String(); object != "" && object != "Node "+finding.Node {
			subject = append(subject, object)
		}
		headline, _, _ := strings.Cut(finding.Message, "\n")
		if subject != nil {
			headline = "[" + strings.Join(subject, ", ") + "] " + headline
		}
		lines = append(lines, headline+". Remedy: "+finding.Remedy)
	}
	return strings.Join(lines, "\n")
}
