package upgrade

import (
	"context"
	"fmt"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/release/eligibility"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// populateMetadata takes the repo's verdict on the ISO, and keeps all that later phases need of it.
func populateMetadata(ctx context.Context, p *Pass) (Outcome, error) {
	if p.Record.Release == nil {
		repo, err := askRepo(ctx, p)
		if err != nil {
			return repoSilent(p, err).noting(err.Error()), nil
		}
		if problem := decide.UnusableISO(repo, p.nodes); problem != "" {
			p.Plan.Status.ReleaseMetadata = repo.Release
			return failedOn(problem, v1beta1.Blocker{
				Reason: reasons.ISOCheckFailed, Object: foreign.Images.Ref(contract.HarvesterNamespace, p.Record.Image), Message: problem,
				Remedy: "give the Version, or a new image, the URL and the checksum that Harvester publishes for the release's full ISO and this architecture, and create a new plan with kubectl upgradeplan start",
			}), nil
		}
		if repo.Development && repo.ToolkitImage == "" {
			p.Warn("DevelopmentBuild", fmt.Sprintf("%s is a development build; it is upgraded as a %s release", repo.Release.Harvester, repo.Profile))
		}
		err = p.writeRecord(ctx, func(r *record.Record) {
			r.Release, r.ISOToolkitImage, r.TargetEmbeds = repo.Release, repo.ToolkitImage, repo.EmbedsManager
			r.StaleImages, r.CleanupSkipped = repo.StaleImages, repo.CleanupSkipped
		})
		if err != nil {
			return Outcome{}, err
		}
	}
	p.Plan.Status.ReleaseMetadata = p.Record.Release
	return done(), nil
}

// checkRelease refuses a release that the running one may not be upgraded to, and skips the work
// for the one that the whole cluster runs.
func checkRelease(ctx context.Context, p *Pass) (Outcome, error) {
	if p.Record.Steps[record.StepCommitted] {
		return done(), nil
	}
	behind := func(n *decide.Node) bool { return !n.OnTargetOS || !n.OnTargetKubelet }
	if options.SameVersion(p.Record.Source, p.Record.Release.Harvester) && !slices.ContainsFunc(observeNodes(p), behind) {
		p.tell("NothingToUpgrade", fmt.Sprintf("The cluster and all its nodes already run %s", p.Record.Release.Harvester))
		return Outcome{skipTo: v1beta1.PhaseCleaningUp}, p.writeRecord(ctx, func(r *record.Record) { r.StaleImages, r.CleanupSkipped = nil, "" })
	}
	if err := eligibility.Check(p.Record.Source, *p.Record.Release, eligibility.Kubelets(p.nodes)); err != nil && options.Force(p.Plan) {
		p.Warn("EligibilityOverridden", "The plan is forced past this refusal: "+err.Error())
	} else if err != nil {
		return failed(err.Error()), nil
	}
	return done(), nil
}
