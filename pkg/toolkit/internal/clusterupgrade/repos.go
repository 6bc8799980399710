package clusterupgrade

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// Chart repositories.
const (
	rancherCharts   = "rancher-charts"
	harvesterCharts = "harvester-charts"
)

// removeRancherRepos makes way for the new Rancher, which creates them again for its own branch.
func removeRancherRepos(ctx context.Context, job *step.Job) error {
	errs := []error{rancherSettings.In(job.Client, "").Delete(ctx, "chart-default-branch", "")}
	for _, name := range []string{rancherCharts, "rancher-rke2-charts", "rancher-partner-charts"} {
		errs = append(errs, clusterRepos.In(job.Client, "").Delete(ctx, name, ""))
	}
	return errors.Join(errs...)
}

// refreshRepo makes Rancher read a repository's index again.
func refreshRepo(name string) stepFunc {
	repo := awaited[clusterRepo]{
		kind: clusterRepos, name: name, reason: "ChartRepoStale",
		remedy: "look at the ClusterRepo's conditions and at Rancher's log",
	}
	downloadedBy := func(earliest time.Time) func(*clusterRepo) string {
		return func(r *clusterRepo) string {
			if r.Status.DownloadTime.IsZero() || r.Status.DownloadTime.Time.Before(earliest) {
				return withDetail("Rancher has yet to download its index", r.Status.Conditions.Get("Downloaded").Message)
			}
			return ""
		}
	}
	return func(ctx context.Context, job *step.Job) error {
		var force time.Time
		err := repo.until(ctx, job, func(r *clusterRepo) string {
			force = r.Status.DownloadTime.Add(time.Second)
			return downloadedBy(time.Time{})(r)
		})
		if err != nil {
			return err
		}
		// Rancher heeds only a time that lies between its last download and now.
		err = job.Wait(ctx, step.Wait{
			Every: max(time.Until(force), time.Millisecond),
			Check: func(context.Context) ([]v1beta1.Blocker, error) {
				if time.Now().After(force) {
					return nil, nil
				}
				return repo.blockers("its download time lies in the future: check the nodes' clocks"), nil
			},
		})
		if err != nil {
			return err
		}
		_, err = clusterRepos.In(job.Client, "").Edit(ctx, name, func(r *clusterRepo) error {
			r.Spec.ForceUpdate = &metav1.Time{Time: force}
			return nil
		})
		if err != nil {
			return fmt.Errorf("refresh ClusterRepo %s: %w", name, err)
		}
		return repo.until(ctx, job, downloadedBy(force))
	}
}

// upgradeClusterRepo moves the server of Harvester's charts to the new release.
func (u *upgrade) upgradeClusterRepo(ctx context.Context, job *step.Job) error {
	const name, server = "harvester-cluster-repo", "httpd"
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
		return fmt.Errorf("it has no container %s", server)
	})
	if err != nil {
		return fmt.Errorf("change Deployment %s/%s: %w", contract.RancherNamespace, name, err)
	}
	return deployment(contract.RancherNamespace, name).until(ctx, job, rolloutProblem)
}
