package rancher

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

// HarvesterRepo is the repository that the Deployment harvester-cluster-repo serves.
const HarvesterRepo = "harvester-charts"

// ClusterRepoKind is the kind of a ClusterRepo.
var ClusterRepoKind = standin.Kind{APIVersion: "catalog.cattle.io/v1", Name: "ClusterRepo"}

// ClusterRepo is a source of charts.
type ClusterRepo struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		GitRepo     string      `json:"gitRepo,omitempty"`
		GitBranch   string      `json:"gitBranch,omitempty"`
		ForceUpdate metav1.Time `json:"forceUpdate,omitzero"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64       `json:"observedGeneration,omitempty"`
		DownloadTime       metav1.Time `json:"downloadTime,omitzero"`
		// Commit says what was downloaded: for HarvesterRepo, the tag of the image that served it.
		Commit string `json:"commit,omitempty"`
	} `json:"status,omitzero"`
}

// syncRepo looks at each generation once, so a forceUpdate that lies in the future by then has no effect.
func (r *server) syncRepo(ctx context.Context, repo *ClusterRepo) error {
	if repo.Status.ObservedGeneration == repo.Generation {
		return nil
	}
	status, forced := repo.Status, repo.Spec.ForceUpdate.Time
	status.ObservedGeneration = repo.Generation
	if first := status.DownloadTime.IsZero(); first || forced.After(status.DownloadTime.Time) && !forced.After(time.Now()) {
		status.DownloadTime, status.Commit = metav1.Now(), repo.Spec.GitBranch
		if repo.Name == HarvesterRepo {
			// The cache could still show the rollout that the caller has seen end.
			served, err := r.deployments.Fetch(ctx, standin.CattleSystem, "harvester-cluster-repo")
			if err != nil {
				return err
			}
			status.Commit = repo.Status.Commit
			if first || standin.RolledOut(served) {
				status.Commit = standin.ImageTag(served)
			}
		}
	}
	_, err := r.repos.UpdateStatus(ctx, repo, func(repo *ClusterRepo) { repo.Status = status })
	return err
}
