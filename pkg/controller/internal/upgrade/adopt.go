package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// Prepare comes first in every pass. It reads the record, and repairs what people take from it or from the plan.
func (p *Pass) Prepare(ctx context.Context) error {
	if err := p.loadRecord(ctx); err != nil {
		return err
	}
	held := p.Record.HeldBy(p.Plan)
	if held || p.Plan.Status.CurrentPhase == v1beta1.PhaseInitialized {
		// kubectl replace drops the finalizer together with the defaults.
		if invalid, err := adoptPlan(ctx, p); invalid != nil || err != nil {
			return errors.Join(invalid, err)
		}
	}
	if !held {
		return nil
	}
	showUpgrade(p)
	if p.Record.Release == nil && p.reached(v1beta1.PhaseMetadataPopulated) {
		return p.writeRecord(ctx, func(r *record.Record) { r.Release = p.Plan.Status.ReleaseMetadata })
	}
	return nil
}

// showUpgrade copies into the status what the record says of the upgrade as a whole.
func showUpgrade(p *Pass) {
	status := &p.Plan.Status
	status.PreviousVersion, status.SingleNode, status.Version = p.Record.Source, p.Record.SingleNode, withoutSecrets(p.Record.Version)
	showStoppedVMs(p)
}

// adoptPlan adds the finalizer and the cluster's defaults in one write, so the defaults apply once.
// It writes nothing if it finds the setting invalid: without the setting's pauses, nodes would reboot.
func adoptPlan(ctx context.Context, p *Pass) (invalid, _ error) {
	if slices.Contains(p.Plan.Finalizers, contract.Finalizer) {
		return nil, nil
	}
	spec := p.Plan.Spec.DeepCopy()
	if p.Record.HalfUpgraded() && spec.RestoreVM == nil {
		spec.RestoreVM = p.Record.RestoreVM
	}
	if upgradeplan.Running(p.Plan) {
		setting, err := foreign.Settings.In(p.Cluster.Client, "").Find(ctx, options.ConfigSetting)
		if err != nil {
			return nil, fmt.Errorf("read the %s setting: %w", options.ConfigSetting, err)
		}
		names := make([]string, len(p.nodes))
		for i, node := range p.nodes {
			names[i] = node.Name
		}
		if invalid := options.ApplyDefaults(spec, setting, names); invalid != nil {
			return invalid, nil
		}
	}
	return nil, p.EditPlan(ctx, func(plan *v1beta1.UpgradePlan) {
		plan.Finalizers, plan.Spec = append(plan.Finalizers, contract.Finalizer), *spec
	})
}
