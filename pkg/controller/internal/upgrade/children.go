package upgrade

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/caches"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/podspec"
	"github.com/harvester/upgrade-manager/pkg/internal/release/imageref"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

// ensure gives a child of the upgrade, and creates it if there is none.
func ensure[T any, P interface {
	*T
	metav1.Object
}](ctx context.Context, p *Pass, cache caches.Cache[T], wanted P) (P, error) {
	namespace, name := wanted.GetNamespace(), wanted.GetName()
	child := P(cache.Get(namespace, name))
	if child != nil && p.owns(child) && sameWork(child, wanted) {
		return child, nil
	}
	live := cache.Kind.In(p.Cluster.Client, namespace)
	// The three reads go side by side, as Rancher may be waiting for the child. An outdated plan could
	// bring back the child of a phase that is over, or make one after a failure.
	var confirmations errgroup.Group
	confirmations.Go(func() error { return p.confirm(ctx) })
	confirmations.Go(func() error { return p.confirmPlan(ctx) })
	child, err := live.Find(ctx, name)
	outdated := confirmations.Wait()
	if err != nil {
		return nil, err
	}
	if child != nil {
		if !p.owns(child) || !sameWork(child, wanted) {
			// Usually the garbage collector is about to remove the child of an earlier plan of this name.
			return nil, fmt.Errorf("%s exists and was made for other work: delete it, or use another name for the plan", cache.Kind.Ref(namespace, name))
		}
		return child, nil
	}
	if outdated != nil {
		return nil, outdated
	}
	if child, err = live.Create(ctx, wanted); err != nil {
		return nil, fmt.Errorf("create %s: %w", cache.Kind.Ref(namespace, name), err)
	}
	return child, nil
}

// sameWork tells a child from another whose shortened name happens to be the same.
func sameWork(a, b metav1.Object) bool {
	return a.GetLabels()[contract.ComponentLabel] == b.GetLabels()[contract.ComponentLabel] &&
		a.GetLabels()[contract.JobTypeLabel] == b.GetLabels()[contract.JobTypeLabel] &&
		a.GetAnnotations()[contract.NodeAnnotation] == b.GetAnnotations()[contract.NodeAnnotation]
}

// owns reports whether this plan or this upgrade made the object (safety rule 9).
func (p *Pass) owns(object metav1.Object) bool {
	if id := object.GetAnnotations()[contract.UpgradeIDAnnotation]; id != "" {
		return id == p.Record.ID
	}
	return decide.OwnedBy(object, p.Plan.UID)
}

// keepWithRecord makes a child last as long as the record, even if the plan is deleted (safety rule 8).
func (p *Pass) keepWithRecord(child *metav1.ObjectMeta) {
	child.OwnerReferences = append(child.OwnerReferences, p.Record.OwnerReference())
	metav1.SetMetaDataAnnotation(child, contract.UpgradeIDAnnotation, p.Record.ID)
}

// ownPods describes the pods that run before the ISO's images are on the nodes.
func (p *Pass) ownPods() podspec.Builder {
	upgrade := podspec.Builder{
		PlanName: p.Plan.Name,
		PlanUID:  p.Plan.UID,
		ID:       p.Record.ID,
		Image:    toolkitImage(p.Plan, p.ToolkitImage, ""),
		RepoURL:  contract.RepoURL(p.Record.Repo),
		Source:   p.Record.Source,
	}
	if p.Record.Release != nil {
		upgrade.Target = p.Record.Release.Harvester
	}
	return upgrade
}

// targetPods describes the later pods, which run the ISO's toolkit if it brings one.
func (p *Pass) targetPods() podspec.Builder {
	upgrade := p.ownPods()
	upgrade.Image = toolkitImage(p.Plan, p.ToolkitImage, p.Record.ISOToolkitImage)
	return upgrade
}

// toolkitImage applies the plan's choice of repository and tag to the ISO's image, or else the manager's.
func toolkitImage(plan *v1beta1.UpgradePlan, managers, isos string) string {
	tag := strings.TrimSpace(plan.Spec.Upgrade)
	image := managers
	if isos != "" && tag == "" {
		image = isos
	}
	repository, version := imageref.Split(image)
	if chosen := options.ToolkitRepository(plan); chosen != "" {
		repository = chosen
	}
	if tag != "" {
		version = ":" + tag
	}
	return repository + version
}
