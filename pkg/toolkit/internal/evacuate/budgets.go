package evacuate

import (
	"context"
	"fmt"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// A migration's budget is named after it.
const (
	budgetPrefix     = "kubevirt-migration-pdb-"
	evacuationPrefix = "kubevirt-evacuation-"
)

// waitForBudgets waits out the budgets of this node's migrations, which would make the drain fail.
func waitForBudgets(ctx context.Context, job *step.Job) error {
	return job.Wait(ctx, step.Wait{
		On: []step.Source{step.Objects(kube.DisruptionBudgets, "")},
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			budgets, err := kube.DisruptionBudgets.In(job.Client, "").List(ctx, metav1.ListOptions{})
			if err != nil {
				return nil, err
			}
			var blockers []v1beta1.Blocker
			for _, budget := range budgets {
				_, migration, _ := strings.Cut(budget.Name, budgetPrefix)
				if !strings.HasPrefix(migration, evacuationPrefix) {
					continue
				}
				ours, err := concernsNode(ctx, job, budget, migration)
				if err != nil {
					return nil, err
				}
				if ours {
					blockers = append(blockers, v1beta1.Blocker{
						Reason:  "MigrationBudget",
						Object:  kube.DisruptionBudgets.Ref(budget.Namespace, budget.Name),
						Message: fmt.Sprintf("the budget of migration %s would make the drain fail", migration),
						Remedy:  "KubeVirt removes it when the migration ends; if the migration has ended, delete the budget",
					})
				}
			}
			return blockers, nil
		},
	})
}

// concernsNode reports whether the budget's migration left this node, or it covers a pod here.
func concernsNode(ctx context.Context, job *step.Job, budget *policyv1.PodDisruptionBudget, migrationName string) (bool, error) {
	migration, err := foreign.Migrations.In(job.Client, budget.Namespace).Find(ctx, migrationName)
	if err != nil || migration != nil && migration.Status.State.SourceNode == job.NodeName {
		return err == nil, err
	}
	if budget.Spec.Selector == nil {
		return false, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		return false, err
	}
	pods, err := kube.Pods.In(job.Client, budget.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: selector.String(), FieldSelector: "spec.nodeName=" + job.NodeName})
	return len(pods) > 0, err
}
