package upgrade

import (
	"context"
	"fmt"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// initialize notes where the upgrade starts from. It changes nothing but the plan.
func initialize(ctx context.Context, p *Pass) (Outcome, error) {
	if outcome, err := awaitOtherPlans(ctx, p); err != nil || !outcome.Done() {
		return outcome, err
	}
	if p.Record.HalfUpgraded() {
		// Even a plan that is refused names the VMs that are off.
		showStoppedVMs(p)
	}
	if invalid, err := adoptPlan(ctx, p); err != nil {
		return Outcome{}, err
	} else if invalid != nil {
		return failed(invalid.Error()), nil
	}

	if p.Record.HalfUpgraded() {
		if err := checks.Resumes(p.Plan, p.Record); err != nil {
			return failed(err.Error()), nil
		}
		showUpgrade(p)
		return done(), nil
	}

	status := &p.Plan.Status
	serverVersion, err := foreign.Settings.In(p.Cluster.Client, "").Get(ctx, foreign.ServerVersionSetting)
	if err != nil {
		return Outcome{}, fmt.Errorf("read the running version: %w", err)
	}
	status.PreviousVersion = strings.TrimSpace(serverVersion.Value)
	if len(p.nodes) == 1 {
		status.SingleNode = p.nodes[0].Name
	}
	if image, err := options.ImageName(p.Plan); image != "" || err != nil {
		return done(), nil
	}
	version, err := findVersion(ctx, p)
	status.Version = withoutSecrets(version)
	if version == nil && err == nil {
		return awaitVersion(ctx, p)
	}
	return done(), err
}

// awaitVersion waits for a missing Version that may be on its way, and leaves any other for the checks to report.
func awaitVersion(ctx context.Context, p *Pass) (Outcome, error) {
	// The cache has no managedFields.
	live, err := kube.UpgradePlans.In(p.Cluster.Client, "").Get(ctx, p.Plan.Name)
	if err != nil || !options.AppliedInAnyOrder(live) {
		return done(), err
	}
	p.Timers.RecheckIn(timers.Slow.Interval(p.Timers.Since(p.Plan.CreationTimestamp.Time)))
	return waiting(v1beta1.Blocker{
		Reason: reasons.VersionMissing, Object: foreign.Versions.Ref(contract.HarvesterNamespace, p.Plan.Spec.Version),
		Message: "the plan's Version does not exist",
		Remedy:  "create it; or, if the name is wrong: kubectl upgradeplan abort " + p.Plan.Name,
	}), nil
}

// findVersion gives the plan's Version with its checksum tidied, or nil.
func findVersion(ctx context.Context, p *Pass) (*v1beta1.VersionSnapshot, error) {
	_, version, err := options.FindVersion(ctx, p.Cluster.Client, p.Plan.Spec.Version)
	if version == nil {
		return nil, err
	}
	if checksum, err := options.Checksum(version.ISOChecksum); err == nil {
		version.ISOChecksum = checksum
	}
	return version, nil
}

func withoutSecrets(version *v1beta1.VersionSnapshot) *v1beta1.VersionSnapshot {
	if version == nil {
		return nil
	}
	return &v1beta1.VersionSnapshot{ISOURL: options.RedactURLs(version.ISOURL), ISOChecksum: version.ISOChecksum}
}
