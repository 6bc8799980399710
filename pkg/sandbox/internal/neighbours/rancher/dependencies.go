package rancher

import (
	"context"
	"encoding/json"
	"fmt"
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
	stuck := func(release helmrelease.Release) bool {
		return d.name == r.scenario.Fleet.StuckRelease && release.Revision == 2
	}
	if len(history) > 0 {
		last := history[len(history)-1]
		switch {
		case last.Info.Status == helmrelease.Deployed && last.Chart.Metadata.Version != d.version.Chart:
			if stuck(release) {
				release.Info.LastDeployed = time.Now().Add(-stuckFor)
			}
			return r.releases.Save(ctx, release)
		case last.Info.Status != helmrelease.PendingUpgrade || stuck(last):
			return nil
		}
		release = last
	}
	if err := r.deploy(ctx, d); err != nil {
		return err
	}
	if d.name == "fleet" && len(history) > 0 && r.scenario.Fleet.ResetConfig {
		if err := r.resetFleetConfig(ctx); err != nil {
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

func (r *server) resetFleetConfig(ctx context.Context) error {
	configMap, err := r.configMaps.Fetch(ctx, standin.FleetSystem, FleetController)
	if err != nil {
		return err
	}
	config := map[string]json.RawMessage{}
	if err := json.Unmarshal([]byte(configMap.Data["config"]), &config); err != nil {
		return fmt.Errorf("decode Fleet's configuration: %w", err)
	}
	config["apiServerURL"], config["apiServerCA"] = json.RawMessage(`""`), json.RawMessage(`""`)
	content, err := json.Marshal(config)
	if err != nil {
		return err
	}
	_, err = r.configMaps.Update(ctx, configMap, func(configMap *corev1.ConfigMap) { configMap.Data["config"] = string(content) })
	return err
}
