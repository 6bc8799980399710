package upgrade

import (
	"context"
	"fmt"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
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
	// A Version that is missing or has a bad checksum is for the checks to report, along with all else.
	version, err := findVersion(ctx, p)
	status.Version = withoutSecrets(version)
	return done(), err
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
