package clusterupgrade

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/podspec"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/jobs"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/sucplan"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const (
	holdAgentConcurrency = 10
	// agentHeldNote has the UID of the plan for which every agent was held.
	agentHeldNote = "agent-held-for"
)

// holdAgent keeps a new Rancher from restarting RKE2 on nodes that are not drained. The hold does
// not survive a reboot, and nodes may have been rebooted between two plans, so each plan does it.
func holdAgent(ctx context.Context, job *step.Job) error {
	plan, err := job.Plan(ctx)
	if err != nil {
		return err
	}
	heldFor, err := noted(ctx, job, agentHeldNote)
	if err != nil {
		return err
	}
	wanted := podspec.Builder{
		PlanName: plan.Name, PlanUID: plan.UID, ID: job.UpgradeID, Image: job.ToolkitImage,
		RepoURL: job.RepoURL, Source: job.Source, Target: job.Target,
	}.SUCPlan(contract.ComponentHoldAgent, holdAgentConcurrency, []string{"hold-agent"})

	if heldFor != string(plan.UID) {
		if err := runOnHosts(ctx, job, wanted); err != nil {
			return err
		}
		if err := note(ctx, job, agentHeldNote, string(plan.UID)); err != nil {
			return err
		}
	}
	return foreign.SUCPlans.In(job.Client, wanted.Namespace).Delete(ctx, wanted.Name, "")
}

// runOnHosts waits until a Plan has run on every node, and fails with the first node that does.
func runOnHosts(ctx context.Context, job *step.Job, wanted *foreign.SUCPlan) error {
	ofPlan := foreign.SUCJobPlanLabel + "=" + wanted.Name
	missingSince := map[string]time.Time{}
	return job.Wait(ctx, step.Wait{
		On: []kube.Source{
			kube.WatchOne(foreign.SUCPlans, wanted.Namespace, wanted.Name), kube.WatchAll(kube.Nodes, ""), kube.WatchAll(kube.Jobs, wanted.Namespace, ofPlan),
		},
		Every: sucplan.JobGrace / 2,
		Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
			plan, err := ensurePlan(ctx, job, wanted)
			if err != nil {
				return nil, err
			}
			nodes, nodesErr := kube.Nodes.In(job.Client, "").List(ctx, metav1.ListOptions{LabelSelector: foreign.ManagedLabel + "=true"})
			all, jobsErr := kube.Jobs.In(job.Client, plan.Namespace).List(ctx, metav1.ListOptions{LabelSelector: ofPlan})
			pods, podsErr := kube.Pods.In(job.Client, plan.Namespace).List(ctx, metav1.ListOptions{LabelSelector: ofPlan})
			if err := errors.Join(nodesErr, jobsErr, podsErr); err != nil {
				return nil, err
			}
			run := sucplan.Read(plan, nodes, all)
			if failed := run.In(sucplan.Failed); len(failed) > 0 {
				_, why := jobs.Failure(failed[0].Job)
				return nil, step.Permanentf("node %s: %s", failed[0].Name, why)
			}
			blockers := run.Blockers(func(owner *batchv1.Job) []*corev1.Pod {
				return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !metav1.IsControlledBy(pod, owner) })
			})

			earlier := missingSince
			missingSince = map[string]time.Time{}
			lost := run.Lost(func(key string) bool {
				missingSince[key] = cmp.Or(earlier[key], time.Now())
				return time.Since(missingSince[key]) >= sucplan.JobGrace
			})
			if lost == nil {
				return blockers, nil
			}
			if givenUp := lost.Blockers(); givenUp != nil {
				return append(blockers, givenUp...), nil
			}
			_, event, err := lost.Retrigger(ctx, job.Client)
			if err == nil {
				job.Announce(ctx, contract.ControllerEventSource, event)
			}
			return blockers, err
		},
	})
}

// ensurePlan makes the Plan, in place of any that an earlier plan of the same name left.
func ensurePlan(ctx context.Context, job *step.Job, wanted *foreign.SUCPlan) (*foreign.SUCPlan, error) {
	plans := foreign.SUCPlans.In(job.Client, wanted.Namespace)
	plan, err := plans.Find(ctx, wanted.Name)
	switch {
	case err != nil:
		return nil, err
	case plan != nil && plan.Spec.Version == wanted.Spec.Version:
		return plan, nil
	case plan != nil:
		if err := plans.Delete(ctx, plan.Name, plan.UID); err != nil {
			return nil, err
		}
	}
	return plans.Create(ctx, wanted)
}
