package rancher

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// FleetController names Fleet's Deployment and its ConfigMap.
const FleetController = "fleet-controller"

// stuckFor backdates a stranded upgrade, so that nobody has to wait for it to count as stuck.
// An upgrade this old has lost its process, and Rancher leaves it alone.
const stuckFor = time.Hour

// dependency is a chart that Rancher keeps at the version that goes with its own.
type dependency struct {
	namespace, name string
	version         scenario.Dependency
	// deployment is empty for a chart of CRDs.
	deployment string
}

// upgradeDependencies waits for the charts of the running version's branch.
func (r *server) upgradeDependencies(ctx context.Context) error {
	version, repo := r.setting(versionSetting), r.repos.Get("", chartsRepo)
	if repo == nil || repo.Status.Commit != branchOf(version) {
		return nil
	}
	versions := r.releaseOf(version).RancherDependencies
	return standin.Each([]dependency{
		{standin.FleetSystem, "fleet-crd", versions.FleetCRD, ""},
		{standin.FleetSystem, "fleet", versions.Fleet, FleetController},
		{standin.CattleSystem, "rancher-webhook", versions.RancherWebhook, "rancher-webhook"},
	}, func(d dependency) error { return r.upgrade(ctx, d) })
}

func (r *server) upgrade(ctx context.Context, d dependency) error {
	history, err := r.releases.History(d.namespace, d.name)
	if err != nil {
		return err
	}
	release := helmrelease.Next(history, d.namespace, helmrelease.NewChart(d.name, d.version.Chart, d.version.App))
	firstTry := !slices.ContainsFunc(history, func(earlier helmrelease.Release) bool { return earlier.Chart.Metadata.Version == d.version.Chart })
	if len(history) > 0 {
		last := history[len(history)-1]
		switch {
		case last.Info.Status == helmrelease.Deployed && last.Chart.Metadata.Version != d.version.Chart:
			if firstTry && d.name == r.scenario.Fleet.StuckRelease {
				release.Info.LastDeployed = time.Now().Add(-stuckFor)
			}
			return r.releases.Save(ctx, release)
		case last.Info.Status != helmrelease.PendingUpgrade || time.Since(last.Info.LastDeployed) >= stuckFor:
			return nil
		}
		release = last
	}
	if err := r.deploy(ctx, d); err != nil {
		return err
	}
	if d.name == "fleet" {
		if err := r.renderFleetConfig(ctx); err != nil {
			return err
		}
	}
	return r.releases.Finish(ctx, history, release)
}

func (r *server) deploy(ctx context.Context, d dependency) error {
	if d.deployment == "" {
		return nil
	}
	image := fmt.Sprintf("rancher/%s:v%s", d.name, d.version.App)
	deployment, err := r.deployments.Ensure(ctx, standin.Deployment(d.namespace, d.deployment, image))
	if err != nil {
		return err
	}
	_, err = r.deployments.Update(ctx, deployment, func(deployment *appsv1.Deployment) { deployment.Spec.Template.Spec.Containers[0].Image = image })
	return err
}

const fleetConfig = `{
  "agentCheckinInterval": "15m",
  "agentTLSMode": "system-store",
  "apiServerURL": %q,
  "apiServerCA": %q,
  "bootstrap": {"namespace": "fleet-local"}
}
`

// renderFleetConfig writes what Fleet's chart does, with Rancher's public address if it has one.
func (r *server) renderFleetConfig(ctx context.Context) error {
	data := map[string]string{"config": fmt.Sprintf(fleetConfig, "https://harvester.example.com", "cHVibGlj")}
	if r.scenario.Fleet.ResetConfig {
		data["config"] = fmt.Sprintf(fleetConfig, "", "")
	}
	configMap, err := r.configMaps.Ensure(ctx, &corev1.ConfigMap{ObjectMeta: standin.Named(standin.FleetSystem, FleetController), Data: data})
	if err != nil {
		return err
	}
	_, err = r.configMaps.Update(ctx, configMap, func(configMap *corev1.ConfigMap) { configMap.Data = data })
	return err
}
