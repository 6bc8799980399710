package upgrade

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/podspec"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/release"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

const (
	repoTimeout = 5 * time.Second
	repoRetry   = 250 * time.Millisecond
)

// createRepo starts the server of the ISO's files.
func createRepo(ctx context.Context, p *Pass) (Outcome, error) {
	deployment, outcome, err := ensureRepo(ctx, p)
	if deployment == nil {
		return outcome, err
	}
	wanted := ptr.Deref(deployment.Spec.Replicas, 1)
	if p.Record.HalfUpgraded() {
		// A half-upgraded cluster may have no room for the spare.
		wanted = 1
	}
	if deployment.Status.AvailableReplicas < wanted {
		return waiting(p.explain().Repo()).noting("upgrade-repo deployment not ready"), nil
	}
	// An answer through the Service proves its address and endpoints better than reading them would.
	if _, err := askRepo(ctx, p); err != nil {
		return repoSilent(p, err).noting("upgrade-repo svc/ep not ready"), nil
	}
	return done(), nil
}

// ensureRepo gives the repo's Deployment, or else what keeps it from being made.
func ensureRepo(ctx context.Context, p *Pass) (*appsv1.Deployment, Outcome, error) {
	pods := p.ownPods()
	service := pods.RepoService(p.Record.Repo)
	p.keepWithRecord(&service.ObjectMeta)
	service, err := ensure(ctx, p, p.Cluster.Services, service)
	if err != nil {
		return nil, Outcome{}, err
	}
	if deployment := p.Cluster.Deployments.Get(contract.HarvesterNamespace, p.Record.Repo); deployment != nil && p.owns(deployment) {
		return deployment, done(), nil
	}

	if outcome, err := downloadISO(ctx, p); err != nil || !outcome.Done() {
		return nil, outcome, err
	}
	iso, err := ensureISO(ctx, p)
	if err != nil {
		return nil, Outcome{}, err
	}
	if iso == nil || iso.Status == nil {
		return nil, Outcome{}, ErrStale
	}
	checksum, err := options.Checksum(iso.Spec.Checksum)
	if err != nil {
		return nil, failed(fmt.Sprintf("%s: %v", foreign.Images.Ref(iso.Namespace, iso.Name), err)), nil
	}
	deployment := pods.RepoDeployment(service, min(2, int32(countNodes(p.nodes, foreign.HostsVMs))), iso, checksum)
	p.keepWithRecord(&deployment.ObjectMeta)
	deployment, err = ensure(ctx, p, p.Cluster.Deployments, deployment)
	return deployment, done(), err
}

func countNodes(nodes []*corev1.Node, matches func(*corev1.Node) bool) (count int) {
	for _, node := range nodes {
		if matches(node) {
			count++
		}
	}
	return count
}

// askRepo goes through the API server, which works from wherever the manager runs and keeps
// cluster DNS and any HTTP proxy out of the way.
func askRepo(ctx context.Context, p *Pass) (*release.RepoStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, repoTimeout)
	defer cancel()
	body, err := p.Cluster.Client.REST().Get().AbsPath("/api/v1").
		Namespace(contract.HarvesterNamespace).Resource(kube.Services.Resource).
		Name(p.Record.Repo+":"+strconv.Itoa(podspec.RepoPort)).SubResource("proxy").Suffix(contract.RepoStatusPath).
		Param(release.RepoSourceParameter, p.Record.Source).MaxRetries(0).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var status release.RepoStatus
	if err := json.Unmarshal(body, &status); err != nil {
		return nil, fmt.Errorf("the repo's status is not JSON: %w", err)
	}
	return &status, nil
}

func repoSilent(p *Pass, err error) Outcome {
	p.Timers.RecheckIn(repoRetry)
	return waiting(v1beta1.Blocker{
		Reason:  reasons.RepoNotAnswering,
		Object:  kube.Services.Ref(contract.HarvesterNamespace, p.Record.Repo),
		Message: err.Error(),
		Remedy:  "check that the API server can reach pods, and that no network policy shuts it out",
	})
}
