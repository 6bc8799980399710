package upgrade

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// rebootAllowance is how many seconds Longhorn must wait for a rebooting node's replicas before it
// rebuilds them elsewhere.
const rebootAllowance = 1800

var (
	strategyField    = record.FieldOf(foreign.ProvisioningClusters, contract.FleetNamespace, foreign.LocalCluster, "spec", "rkeConfig", "upgradeStrategy")
	intervalField    = record.FieldOf(foreign.LonghornSettings, contract.LonghornNamespace, "replica-replenishment-wait-interval", "value")
	deschedulerField = record.FieldOf(foreign.Addons, metav1.NamespaceSystem, "descheduler", "spec", "enabled")
)

// saveBeforeRollout chooses the generation and stores every value that is about to change (safety rule 8).
func saveBeforeRollout(ctx context.Context, p *Pass) error {
	client := p.Cluster.Client
	cluster, err := foreign.ProvisioningClusters.In(client, contract.FleetNamespace).Get(ctx, foreign.LocalCluster)
	if err != nil {
		return fmt.Errorf("read the provisioning Cluster: %w", err)
	}
	generation := 1
	if cluster.Spec.RKEConfig != nil {
		generation += cluster.Spec.RKEConfig.ProvisionGeneration
	}
	strategy, err := p.Cluster.Records.Snapshot(ctx, strategyField)
	if err != nil {
		return err
	}
	if strings.Contains(strategy.Value, contract.PreHookAnnotation) {
		// Hooks left by an abandoned upgrade must not come back: nobody would answer them.
		strategy.Value = ""
	}
	// Without rkeConfig Rancher stops managing the nodes, so it is never pruned.
	strategy.Parents = len(strategyField.Path) - 1
	saved := map[string]record.SavedField{decide.SavedStrategy: strategy, decide.SavedPause: savedPause}

	interval, err := foreign.LonghornSettings.In(client, intervalField.Namespace).Find(ctx, intervalField.Name)
	if err != nil {
		return err
	}
	if interval != nil {
		if seconds, err := strconv.Atoi(strings.TrimSpace(interval.Value)); err == nil && seconds < rebootAllowance {
			saved[decide.SavedInterval] = record.SavedField{Field: intervalField, Value: strconv.Quote(interval.Value)}
		}
	}
	descheduler, err := foreign.Addons.In(client, deschedulerField.Namespace).Find(ctx, deschedulerField.Name)
	if err != nil {
		return err
	}
	if descheduler != nil && descheduler.Spec.Enabled {
		saved[decide.SavedDescheduler] = record.SavedField{Field: deschedulerField, Value: "true"}
	}

	return p.writeRecord(ctx, func(r *record.Record) {
		r.Generation = &generation
		for name, field := range saved {
			r.Keep(name, field)
		}
	})
}

// suspendRebuildsAndDescheduler keeps Longhorn from rebuilding, and the descheduler from moving VMs, while nodes are away.
func suspendRebuildsAndDescheduler(ctx context.Context, p *Pass) error {
	if err := p.confirm(ctx); err != nil {
		return err
	}
	annotations := map[string]string{}
	if saved, wanted := p.Record.Saved[decide.SavedInterval]; wanted {
		annotations[contract.ReplenishmentIntervalAnnotation] = strings.Trim(saved.Value, `"`)
		_, err := foreign.LonghornSettings.In(p.Cluster.Client, saved.Namespace).Edit(ctx, saved.Name, func(setting *foreign.Setting) error {
			setting.Value = strconv.Itoa(rebootAllowance)
			return nil
		})
		if err != nil {
			return fmt.Errorf("raise %s: %w", saved.Field, err)
		}
	}
	if saved, wanted := p.Record.Saved[decide.SavedDescheduler]; wanted {
		annotations[contract.DeschedulerAnnotation] = "true"
		_, err := foreign.Addons.In(p.Cluster.Client, saved.Namespace).Edit(ctx, saved.Name, func(addon *foreign.Addon) error {
			addon.Spec.Enabled = false
			return nil
		})
		if err != nil {
			return fmt.Errorf("switch off %s: %w", saved.Field, err)
		}
	}
	return p.EditPlan(ctx, func(plan *v1beta1.UpgradePlan) {
		for key, value := range annotations {
			metav1.SetMetaDataAnnotation(&plan.ObjectMeta, key, value)
		}
	})
}

// skipManifests keeps RKE2 from redeploying Multus while its servers differ in version.
func skipManifests(ctx context.Context, p *Pass) (Outcome, error) {
	if p.Record.Steps[record.StepManifestsSkipped] {
		return done(), nil
	}
	if err := p.finishStep(ctx, record.StepManifestsTouched); err != nil {
		return Outcome{}, err
	}
	plan := p.targetPods().SUCPlan(contract.ComponentSkipManifests, len(p.nodes), []string{"skip-manifests", "apply"})
	if outcome, err := runOnHosts(ctx, p, plan, hostStates{}); err != nil || !outcome.Done() {
		return outcome, err
	}
	return done(), p.finishStep(ctx, record.StepManifestsSkipped)
}

// unskipManifests undoes skipManifests. If that fails the operator is told, and the rest is still undone.
func unskipManifests(ctx context.Context, p *Pass) (Outcome, error) {
	if !p.Record.Steps[record.StepManifestsTouched] || p.Record.Steps[record.StepManifestsUnskipped] {
		return done(), nil
	}
	plan := p.targetPods().SUCPlan(contract.ComponentUnskipManifests, len(p.nodes), []string{"skip-manifests", "remove"})
	// The garbage collector would take the Plan from an owner that is being deleted.
	plan.OwnerReferences = nil
	metav1.SetMetaDataAnnotation(&plan.ObjectMeta, contract.UpgradeIDAnnotation, p.Record.ID)
	outcome, err := runOnHosts(ctx, p, plan, hostStates{})
	if err != nil || outcome.waiting {
		return outcome, err
	}
	if outcome.Failure != nil {
		p.Warn("UndoFailed", "Delete /var/lib/rancher/rke2/server/manifests/rke2-multus.yaml.skip on the management nodes by hand: "+outcome.Failure.Cause)
	}
	return done(), p.finishStep(ctx, record.StepManifestsUnskipped)
}
