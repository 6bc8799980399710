package rancher

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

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
		Enabled     *bool       `json:"enabled,omitempty"`
		ForceUpdate metav1.Time `json:"forceUpdate,omitzero"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64              `json:"observedGeneration,omitempty"`
		DownloadTime       metav1.Time        `json:"downloadTime,omitzero"`
		NextRetryAt        metav1.Time        `json:"nextRetryAt,omitzero"`
		Conditions         standin.Conditions `json:"conditions,omitempty"`
		// Commit says what was downloaded: for HarvesterRepo, the tag of the image that served it.
		Commit string `json:"commit,omitempty"`
	} `json:"status,omitzero"`
}

// retryAfter is how long Rancher waits after a failed download.
const retryAfter = 5 * time.Minute

// syncRepo downloads once for each generation, whatever has changed in it.
func (r *server) syncRepo(ctx context.Context, repo *ClusterRepo) error {
	if retry := repo.Status.NextRetryAt; repo.Status.ObservedGeneration == repo.Generation && (retry.IsZero() || !r.loop.Reached(retry.Time)) {
		return nil
	}
	content, lag := repo.Spec.GitBranch, 0
	if repo.Name == HarvesterRepo {
		// The cache could still show the rollout that the caller has seen end.
		served, err := r.deployments.Fetch(ctx, standin.CattleSystem, "harvester-cluster-repo")
		if err != nil {
			return err
		}
		switch content = standin.ImageTag(served); {
		case repo.Status.Commit == "" || content == repo.Status.Commit:
		case !standin.RolledOut(served):
			content = repo.Status.Commit
		case r.scenario.Fleet.RepoLags:
			lag = r.lateRefreshes + 1
		}
	}
	_, err := r.repos.UpdateStatus(ctx, repo, func(repo *ClusterRepo) {
		status := &repo.Status
		status.ObservedGeneration, status.NextRetryAt = repo.Generation, metav1.Time{}
		switch {
		case !ptr.Deref(repo.Spec.Enabled, true):
			return
		case lag == 1:
			status.NextRetryAt = metav1.NewTime(time.Now().Add(retryAfter))
			status.Conditions.Set("Downloaded", false, "Error", "dial tcp: connect: connection refused. Will retry after "+retryAfter.String())
			return
		case lag != 2:
			status.Commit = content
		}
		status.DownloadTime = metav1.Now()
		status.Conditions.Set("Downloaded", true, "", "")
	})
	if err == nil && lag > 0 {
		r.lateRefreshes = lag
	}
	return err
}
