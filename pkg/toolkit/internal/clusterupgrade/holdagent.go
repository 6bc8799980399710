package clusterupgrade

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/podspec"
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
	wanted := podspec.Upgrade{
		PlanName: plan.Name, PlanUID: plan.UID, ID: job.UpgradeID, Image: job.ToolkitImage,
		RepoURL: job.RepoURL, Source: job.Source, Target: job.Target,
	}.HostPlan(contract.ComponentHoldAgent, holdAgentConcurrency, []string{"hold-agent"})

	if heldFor != string(plan.UID) {
		err := job.Wait(ctx, step.Wait{
			On:    []step.Source{step.Object(foreign.Plans, wanted.Namespace, wanted.Name), step.Objects(kube.Nodes, "")},
			Check: func(ctx context.Context) ([]v1beta1.Blocker, error) { return unheldNodes(ctx, job, wanted) },
		})
		if err != nil {
			return err
		}
		if err := note(ctx, job, agentHeldNote, string(plan.UID)); err != nil {
			return err
		}
	}
	return foreign.Plans.In(job.Client, wanted.Namespace).Delete(ctx, wanted.Name, "")
}

func unheldNodes(ctx context.Context, job *step.Job, wanted *foreign.Plan) ([]v1beta1.Blocker, error) {
	plan, err := ensurePlan(ctx, job, wanted)
	if err != nil {
		return nil, err
	}
	nodes, err := kube.Nodes.In(job.Client, "").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	ref := foreign.Plans.Ref(plan.Namespace, plan.Name)
	var blockers []v1beta1.Blocker
	for _, node := range nodes {
		if !foreign.IsManaged(node) || plan.DoneOn(node) {
			continue
		}
		blocker := v1beta1.Blocker{
			Reason: "AgentNotHeld", Object: ref, Node: node.Name,
			Message: "rancher-system-agent on " + node.Name + " has yet to be told not to restart RKE2",
			Remedy:  "look at the Plan's Job for the node, and at system-upgrade-controller",
		}
		if !foreign.IsReady(node) {
			blocker.Remedy = "bring back " + node.Name + ", which is not Ready"
		}
		blockers = append(blockers, blocker)
	}
	if len(blockers) > 0 && plan.Status != nil {
		if complete := plan.Status.Conditions.Get("Complete"); complete.False() && complete.Reason == "JobFailed" {
			return nil, step.Permanent(errors.New(withDetail("a Job of "+ref.String()+" failed", complete.Message)))
		}
	}
	return blockers, nil
}

// ensurePlan makes the Plan, in place of any that an earlier plan of the same name left.
func ensurePlan(ctx context.Context, job *step.Job, wanted *foreign.Plan) (*foreign.Plan, error) {
	plans := foreign.Plans.In(job.Client, wanted.Namespace)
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
