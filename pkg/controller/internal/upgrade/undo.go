package upgrade

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/controller/internal/decide"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// putBack takes back every temporary change.
func putBack(ctx context.Context, p *Pass) (Outcome, error) {
	// Safety rule 1 holds for undoing too: the built-in upgrade uses the same settings.
	if blockers := BuiltInUpgrades(p.Cluster.Upgrades.List()); len(blockers) > 0 && len(p.Record.Saved) > 0 {
		return waiting(blockers...), nil
	}
	if outcome, err := unskipManifests(ctx, p); err != nil || !outcome.Done() {
		return outcome, err
	}
	if err := p.confirm(ctx); err != nil {
		return Outcome{}, err
	}
	return restoreSaved(ctx, p, slices.Sorted(maps.Keys(p.Record.Saved))...)
}

// undo puts back every temporary change, deletes what the upgrade made, and then the record.
// The Jobs stay with their plan, so that their logs can still be read.
func undo(ctx context.Context, p *Pass) (Outcome, error) {
	if outcome, err := putBack(ctx, p); err != nil || !outcome.Done() {
		return outcome, err
	}
	// What the status is to keep must be stored before the record goes.
	if !showLeftChanged(p) || !equality.Semantic.DeepEqual(p.Plan.Status.StoppedVMs, p.Stored.Status.StoppedVMs) {
		return waiting(), nil
	}
	warnOfVMsLeftOff(p)
	if err := deleteSUCPlans(ctx, p, p.ofThisUpgrade); err != nil {
		return Outcome{}, err
	}
	if err := unmarkNodes(ctx, p); err != nil {
		return Outcome{}, err
	}
	if err := deleteRepo(ctx, p); err != nil {
		return Outcome{}, err
	}
	if err := p.Cluster.Records.Delete(ctx, p.Record); err != nil {
		return Outcome{}, fmt.Errorf("delete the upgrade record: %w", err)
	}
	p.Record = nil
	return done(), nil
}

// unmarkNodes removes the marks of a reboot that the Node handler did not live to see.
func unmarkNodes(ctx context.Context, p *Pass) error {
	for _, node := range p.nodes {
		if _, marked := node.Annotations[contract.PendingOSImageAnnotation]; !marked {
			continue
		}
		_, err := kube.Nodes.In(p.Cluster.Client, "").Edit(ctx, node.Name, func(node *corev1.Node) error {
			delete(node.Annotations, contract.PendingOSImageAnnotation)
			return nil
		})
		if kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// ofThisUpgrade also holds for the children of an earlier plan that is still the record's holder.
func (p *Pass) ofThisUpgrade(child metav1.Object) bool {
	return p.owns(child) || decide.OwnedBy(child, p.Record.Plan.UID)
}

// deleteSUCPlans lists live, because one made a moment ago would otherwise go on running.
func deleteSUCPlans(ctx context.Context, p *Pass, ours func(metav1.Object) bool) error {
	plans := foreign.SUCPlans.In(p.Cluster.Client, contract.RancherNamespace)
	all, err := plans.List(ctx, metav1.ListOptions{LabelSelector: contract.PlanLabel})
	if err != nil {
		return err
	}
	for _, plan := range all {
		if ours(plan) {
			if err := plans.Delete(ctx, plan.Name, plan.UID); err != nil {
				return err
			}
		}
	}
	return nil
}

func deleteRepo(ctx context.Context, p *Pass) error {
	if err := deleteOwn(ctx, p, kube.Deployments, p.Record.Repo); err != nil {
		return err
	}
	if err := deleteOwn(ctx, p, kube.Services, p.Record.Repo); err != nil {
		return err
	}
	return deleteOwn(ctx, p, foreign.Images, p.Record.Image)
}

// deleteOwn deletes an object in harvester-system, if the upgrade made it.
func deleteOwn[T any, P interface {
	*T
	metav1.Object
}](ctx context.Context, p *Pass, kind kube.Kind[T], name string) error {
	objects := kind.In(p.Cluster.Client, contract.HarvesterNamespace)
	found, err := objects.Find(ctx, name)
	if object := P(found); object != nil && p.owns(object) && object.GetDeletionTimestamp() == nil {
		err = objects.Delete(ctx, name, object.GetUID())
	}
	if err != nil {
		return fmt.Errorf("delete %s: %w", kind.Ref(contract.HarvesterNamespace, name), err)
	}
	return nil
}
