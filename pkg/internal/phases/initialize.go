package phases

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/options"
)

// initialize notes where the upgrade starts from. It changes nothing but the plan.
func (p *Pass) initialize(ctx context.Context) (Outcome, error) {
	if outcome, err := p.awaitTurn(ctx); err != nil || !outcome.Done() {
		return outcome, err
	}
	if err := p.adoptPlan(ctx); err != nil {
		return Outcome{}, err
	}
	status := &p.Plan.Status
	if p.Record.HalfUpgraded() {
		if err := checks.Resumes(p.Plan, p.Record); err != nil {
			return failed(err.Error()), nil
		}
		status.PreviousVersion, status.SingleNode, status.Version = p.Record.Source, p.Record.SingleNode, p.Record.Version
		return done(), nil
	}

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
	_, status.Version, err = options.FindVersion(ctx, p.Cluster.Client, p.Plan.Spec.Version)
	if status.Version != nil {
		status.Version = tidied(*status.Version)
	}
	return done(), err
}

func tidied(version v1beta1.VersionSnapshot) *v1beta1.VersionSnapshot {
	version.ISOURL = strings.TrimSpace(version.ISOURL)
	if checksum, err := options.Checksum(version.ISOChecksum); err == nil {
		version.ISOChecksum = checksum
	}
	return &version
}

// adoptPlan adds the finalizer and the cluster's defaults in one write, so the defaults apply once.
func (p *Pass) adoptPlan(ctx context.Context) error {
	if slices.Contains(p.Plan.Finalizers, contract.Finalizer) {
		return nil
	}
	setting, err := foreign.Settings.In(p.Cluster.Client, "").Find(ctx, options.ConfigSetting)
	if err != nil {
		return fmt.Errorf("read the %s setting: %w", options.ConfigSetting, err)
	}
	names := make([]string, len(p.nodes))
	for i, node := range p.nodes {
		names[i] = node.Name
	}
	return p.EditPlan(ctx, func(plan *v1beta1.UpgradePlan) {
		plan.Finalizers = append(plan.Finalizers, contract.Finalizer)
		if p.Record.HalfUpgraded() && plan.Spec.RestoreVM == nil {
			plan.Spec.RestoreVM = p.Record.RestoreVM
		}
		// An invalid setting supplies nothing, and the checks warn of it.
		_ = options.ApplyDefaults(&plan.Spec, setting, names)
	})
}
