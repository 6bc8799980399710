// Package clusterupgrade upgrades what runs in the cluster, before any node is drained: Rancher
// and Fleet, then Harvester's charts with KubeVirt and Longhorn, then the add-ons.
package clusterupgrade

import (
	"context"
	"slices"
	"time"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const (
	subcommand  = contract.ComponentClusterUpgrade
	bundleLimit = 100 * time.Second
)

// upgrader is one process's run. What a rerun needs is in the record, not here.
type upgrader struct {
	profile profile.Transition
	iso     *iso
	// release is set by the first step, which every run takes.
	release *release.Release
}

// Steps upgrade the cluster. A step's name is its key in the record: never reuse one for other work.
func Steps(transition profile.Transition, repo Repo) []step.Step {
	u := &upgrader{profile: transition, iso: &iso{repo: repo}}
	return slices.Concat(
		[]step.Step{{Name: "read-release", Run: u.readRelease}},
		journalled(u.preparation()...),
		// Not journalled, because a later plan must do it again.
		[]step.Step{{Name: "hold-rancher-agent", Run: holdAgent}},
		journalled(slices.Concat(u.suspension(), u.rancher(), u.harvester(), u.addons())...),
		[]step.Step{{Name: "remove-scratch-files", Run: u.iso.discard}},
	)
}

func (u *upgrader) preparation() []step.Step {
	return slices.Concat(
		[]step.Step{
			{Name: "check-release-files", Run: u.checkReleaseFiles},
			{Name: "check-pinned-images", Run: u.checkPinnedImages},
			{Name: "protect-multus", Run: protectMultus},
		},
		u.migration(profile.KeepOvercommit, keepOvercommit),
		[]step.Step{{Name: "pause-charts", Run: pauseCharts(harvesterChart, crdChart, monitoringCRDChart, loggingCRDChart)}},
	)
}

func (u *upgrader) suspension() []step.Step {
	return []step.Step{
		{Name: "suspend-workload-updates", Run: suspendWorkloadUpdates},
		{Name: "pause-harvester-chart-again", Run: pauseCharts(harvesterChart)},
	}
}

func (u *upgrader) rancher() []step.Step {
	return slices.Concat(
		u.migration(profile.AllowInternalTLSServices, allowInternalTLSServices),
		u.migration(profile.MarkAdministrated, markAdministrated),
		[]step.Step{{Name: "note-rancher-version", Run: u.noteRancherVersion}},
		ifRancherIsOld(
			step.Step{Name: "settle-capi-before-rancher", Run: waitForCAPI},
			step.Step{Name: "remove-rancher-repos", Run: removeRancherRepos},
		),
		u.migration(profile.RemoveCAPIWebhooks, removeCAPIWebhooks),
		ifRancherIsOld(
			step.Step{Name: "upgrade-rancher", Run: u.upgradeRancher},
			step.Step{Name: "wait-for-rancher-version", Run: u.waitForRancherVersion},
			step.Step{Name: "refresh-rancher-charts", Run: refreshRepo(rancherCharts)},
			step.Together("wait-for-rancher-dependencies",
				u.dependency(fleetNamespace, "fleet"),
				u.dependency(fleetNamespace, "fleet-crd"),
				u.dependency(contract.RancherNamespace, "rancher-webhook")),
			step.Together("wait-for-rancher-rollouts",
				rollout(contract.RancherNamespace, rancherRelease),
				rollout(fleetNamespace, fleetController),
				rollout(contract.RancherNamespace, "rancher-webhook")),
			step.Step{Name: "create-aggregation-secret", Run: createAggregationSecret},
			step.Together("wait-for-fleet-agent-and-capi",
				step.Step{Name: "wait-for-" + fleetAgent, Run: waitForFleetAgent},
				step.Step{Name: "settle-capi-after-rancher", Run: waitForCAPI}),
			step.Step{Name: "note-fleet-agent", Run: noteFleetAgent},
			step.Step{Name: "redeploy-fleet-agent", Run: redeployFleetAgent},
			step.Step{Name: "wait-for-fleet-cluster", Run: waitForFleetCluster},
		),
	)
}

func (u *upgrader) harvester() []step.Step {
	return []step.Step{
		{Name: "mark-local-cluster", Run: markLocalCluster},
		{Name: "upgrade-cluster-repo", Run: u.upgradeClusterRepo},
		{Name: "refresh-harvester-charts", Run: refreshRepo(harvesterCharts)},
		{Name: "set-ingress-class", Run: setIngressClass},
		{Name: "apply-cdi-crd", Run: u.applyCDI},
		{Name: "upgrade-harvester-crd", Run: func(ctx context.Context, job *step.Job) error {
			return bump{chart: crdChart, version: u.release.HarvesterChart}.run(ctx, job)
		}},
		{Name: "upgrade-harvester", Run: u.upgradeHarvester},
		step.Together("wait-for-harvester", journalled(
			step.Step{Name: "wait-for-kubevirt", Run: u.waitForKubeVirt},
			step.Step{Name: "wait-for-longhorn-manager", Run: waitForLonghornManager},
			step.Step{Name: "wait-for-instance-managers", Run: waitForInstanceManagers},
			step.Step{Name: "upgrade-monitoring-crd", Run: func(ctx context.Context, job *step.Job) error {
				return bump{chart: monitoringCRDChart, version: u.release.MonitoringChart, optional: true}.run(ctx, job)
			}},
			step.Step{Name: "upgrade-logging-crd", Run: func(ctx context.Context, job *step.Job) error {
				return bump{chart: loggingCRDChart, version: u.release.LoggingChart, optional: true}.run(ctx, job)
			}},
		)...),
		{Name: "sync-registries", Run: u.syncRegistries},
	}
}

func (u *upgrader) addons() []step.Step {
	var each []step.Step
	for _, addon := range u.profile.Addons {
		each = append(each, step.Step{Name: "upgrade-addon-" + addon.Name, Run: func(ctx context.Context, job *step.Job) error {
			return u.upgradeAddon(ctx, job, addon)
		}})
	}
	return slices.Concat(
		[]step.Step{
			{Name: "wait-for-addon-crd", Run: waitForAddonCRD},
			step.Together("upgrade-addons", journalled(each...)...),
			WaitForBundles(bundleLimit),
		},
		u.migration(profile.ConfigureTraefik, configureTraefik),
	)
}

type stepFunc = func(context.Context, *step.Job) error

func (u *upgrader) migration(migration profile.Migration, run stepFunc) []step.Step {
	return step.If(u.profile.Runs(migration), step.Step{Name: string(migration), Run: run})
}

func journalled(steps ...step.Step) []step.Step { return step.Journalled(subcommand, steps...) }

// note keeps a value in the record for a later step, or for a rerun of this one.
func note(ctx context.Context, job *step.Job, key, value string) error {
	return job.UpdateRecord(ctx, func(r *record.Record) { r.Note(subcommand+"/"+key, value) })
}

// noted returns a note's value, which is empty if there is none.
func noted(ctx context.Context, job *step.Job, key string) (string, error) {
	current, err := job.Record(ctx)
	if err != nil {
		return "", err
	}
	return current.Notes[subcommand+"/"+key], nil
}
