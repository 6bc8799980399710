package clusterupgrade

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// Chart repositories.
const (
	rancherCharts   = "rancher-charts"
	harvesterCharts = "harvester-charts"
)

// How long a refresh may go without effect before the next. Rancher needs a while for its own charts.
const (
	refreshInterval           = 4 * time.Second
	dependencyRefreshInterval = 30 * time.Second
)

// removeRancherRepos makes way for the new Rancher, which creates them again for its own branch.
func removeRancherRepos(ctx context.Context, job *step.Job) error {
	errs := []error{foreign.RancherSettings.In(job.Client, "").Delete(ctx, "chart-default-branch", "")}
	for _, name := range []string{rancherCharts, "rancher-rke2-charts", "rancher-partner-charts"} {
		errs = append(errs, foreign.ClusterRepos.In(job.Client, "").Delete(ctx, name, ""))
	}
	return errors.Join(errs...)
}

// refreshRepo makes Rancher read a repository's index again, until that has worked once.
func refreshRepo(name string) stepFunc {
	repo := awaited[foreign.ClusterRepo]{
		kind: foreign.ClusterRepos, name: name, reason: reasons.ChartRepoStale,
		remedy: "look at the ClusterRepo's conditions and at Rancher's log",
	}
	return func(ctx context.Context, job *step.Job) error {
		// The new Rancher makes its own repositories anew.
		if name == harvesterCharts {
			if err := checkHarvesterRepo(ctx, job); err != nil {
				return err
			}
		}
		forced := false
		return job.Wait(ctx, step.Wait{
			On:    []kube.Source{kube.WatchOne(foreign.ClusterRepos, "", name)},
			Every: refreshInterval,
			Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
				r, err := foreign.ClusterRepos.In(job.Client, "").Find(ctx, name)
				switch {
				case err != nil:
					return nil, err
				case r == nil:
					return repo.blockers("it does not exist"), nil
				}
				downloaded := r.Status.Conditions.Get("Downloaded")
				switch {
				case !forced:
					err = refreshAgain(ctx, job, name, 0)
					forced = err == nil
				case r.Status.ObservedGeneration < r.Generation:
				case downloaded.False() || r.Status.DownloadTime.IsZero():
					err = refreshAgain(ctx, job, name, refreshInterval)
				default:
					return nil, nil
				}
				return repo.blockers(withDetail("Rancher has yet to download its index", downloaded.Message)), err
			},
		})
	}
}

func checkHarvesterRepo(ctx context.Context, job *step.Job) error {
	ref := foreign.ClusterRepos.Ref("", harvesterCharts)
	repo, err := foreign.ClusterRepos.In(job.Client, "").Get(ctx, harvesterCharts)
	if err != nil || ptr.Deref(repo.Spec.Enabled, true) {
		return required(ref, err)
	}
	return step.Finding{
		Object:  ref,
		Message: "ClusterRepo " + harvesterCharts + " is disabled, so Rancher would never see the new charts",
		Remedy:  "kubectl patch clusterrepos.catalog.cattle.io " + harvesterCharts + ` --type merge -p '{"spec":{"enabled":true}}'`,
	}
}

// refreshAgain has Rancher read a repository's index, unless it was asked to within the interval or
// is still at it. Left alone, it keeps an old index for an hour, and a failure for five minutes.
// Any change of the spec will do: the time's value means nothing to Rancher.
func refreshAgain(ctx context.Context, job *step.Job, name string, interval time.Duration) error {
	_, err := foreign.ClusterRepos.In(job.Client, "").Edit(ctx, name, func(r *foreign.ClusterRepo) error {
		last, now := r.Spec.ForceUpdate, time.Now().Truncate(time.Second)
		if interval > 0 && (now.Sub(last.Time).Abs() < interval || r.Status.ObservedGeneration < r.Generation) {
			return nil
		}
		if now.Equal(last.Time) {
			now = now.Add(-time.Second)
		}
		r.Spec.ForceUpdate = metav1.NewTime(now)
		return nil
	})
	if kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("refresh ClusterRepo %s: %w", name, err)
	}
	return nil
}

// upgradeClusterRepo moves the server of Harvester's charts to the new release.
func (u *upgrader) upgradeClusterRepo(ctx context.Context, job *step.Job) error {
	const name, server = "harvester-cluster-repo", "httpd"
	ref := kube.Deployments.Ref(contract.RancherNamespace, name)
	image := "rancher/harvester-cluster-repo:" + strings.TrimPrefix(u.release.OS, "Harvester ")
	_, err := untyped(kube.Deployments).In(job.Client, contract.RancherNamespace).Edit(ctx, name, func(d *kube.Untyped) error {
		field, _, _ := unstructured.NestedFieldNoCopy(*d, "spec", "template", "spec", "containers")
		containers, _ := field.([]any)
		for _, item := range containers {
			if container, _ := item.(map[string]any); container["name"] == server {
				container["image"] = image
				return nil
			}
		}
		return step.Finding{
			Object:  ref,
			Message: "Deployment " + name + " has no container " + server,
			Remedy:  "give the container that serves the charts that name again: kubectl -n cattle-system edit deployment " + name,
		}
	})
	if err != nil {
		return required(ref, err)
	}
	return deployment(contract.RancherNamespace, name).until(ctx, job, rolloutProblem)
}
