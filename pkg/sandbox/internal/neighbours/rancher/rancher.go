// Package rancher stands in for the Rancher server: what it does when a new
// version starts, its chart repositories, the charts that it upgrades itself,
// and the Cluster API that it brings.
package rancher

import (
	"context"
	"errors"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/helmrelease"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

const (
	versionSetting = "server-version"
	branchSetting  = "chart-default-branch"
	chartsRepo     = "rancher-charts"
)

// SettingKind is the kind of Rancher's settings.
var SettingKind = standin.Kind{APIVersion: "management.cattle.io/v3", Name: "Setting"}

type server struct {
	cluster  *standin.Cluster
	scenario *scenario.Scenario
	loop     *standin.Loop
	// lateRefreshes counts the downloads since the server of Harvester's charts was replaced.
	lateRefreshes int

	deployments  *standin.Store[appsv1.Deployment]
	configMaps   *standin.Store[corev1.ConfigMap]
	settings     *standin.Store[standin.Setting]
	repos        *standin.Store[ClusterRepo]
	capiClusters *standin.Store[standin.CAPICluster]
	releases     helmrelease.Storage
}

// Register adds the stand-in's loop to the cluster.
func Register(cluster *standin.Cluster, s *scenario.Scenario) {
	r := &server{cluster: cluster, scenario: s}
	loop := cluster.NewLoop("Rancher", r.sync)
	r.loop = loop
	r.deployments = standin.WatchSome(loop, standin.Deployments, func(d *appsv1.Deployment) bool { return d.Name == "rancher" })
	r.configMaps = standin.WatchSome(loop, standin.ConfigMaps, func(c *corev1.ConfigMap) bool { return c.Name == FleetController })
	r.settings = standin.Watch[standin.Setting](loop, SettingKind)
	r.repos = standin.Watch[ClusterRepo](loop, ClusterRepoKind)
	r.capiClusters = standin.Watch[standin.CAPICluster](loop, standin.CAPIClusters)
	r.releases = helmrelease.Watch(loop)
}

func (r *server) sync(ctx context.Context) error {
	// The order of evaluation is the order of the steps.
	return errors.Join(
		r.startNewVersion(ctx),
		standin.Each(r.repos.List(), func(repo *ClusterRepo) error { return r.syncRepo(ctx, repo) }),
		r.upgradeDependencies(ctx),
		standin.Each(r.capiClusters.List(), func(cluster *standin.CAPICluster) error { return r.observeCAPICluster(ctx, cluster) }),
	)
}

func (r *server) setting(name string) string {
	if setting := r.settings.Get("", name); setting != nil {
		return setting.Value
	}
	return ""
}

// startNewVersion does what Rancher does at start-up only. A repository that
// is still there keeps its old branch, and one deleted later does not come back.
func (r *server) startNewVersion(ctx context.Context) error {
	deployment, previous := r.deployments.Get(standin.CattleSystem, "rancher"), r.setting(versionSetting)
	if deployment == nil || standin.ImageTag(deployment) == previous || previous != "" && !standin.RolledOut(deployment) {
		return nil
	}
	version := standin.ImageTag(deployment)
	branch, err := r.settings.Ensure(ctx, &standin.Setting{ObjectMeta: standin.Named("", branchSetting), Value: branchOf(version)})
	if err != nil {
		return err
	}
	for _, name := range []string{chartsRepo, "rancher-rke2-charts", "rancher-partner-charts"} {
		repo := &ClusterRepo{ObjectMeta: standin.Named("", name)}
		repo.Spec.GitRepo, repo.Spec.GitBranch = "https://git.example.com/"+name, branch.Value
		if _, err := r.repos.Ensure(ctx, repo); err != nil {
			return err
		}
	}
	if previous != "" {
		if err := r.takeOverCAPI(ctx, version); err != nil {
			return err
		}
	}
	return standin.SetSetting(ctx, r.settings, "", versionSetting, version)
}

// branchOf returns release-v2.14 for v2.14.1.
func branchOf(version string) string {
	parts := strings.SplitN(version, ".", 3)
	return "release-" + strings.Join(parts[:min(2, len(parts))], ".")
}

// releaseOf returns the Harvester release that ships a version of Rancher.
func (r *server) releaseOf(version string) scenario.Release {
	if source := r.scenario.Source(); version == source.Rancher {
		return source
	}
	return r.scenario.Release
}
