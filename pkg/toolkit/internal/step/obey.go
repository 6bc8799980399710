package step

import (
	"context"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
)

// Disruptive makes each try of a step wait while the plan is called off (safety rule 11). The
// manager then stops the Job, unless the abort is taken back.
func Disruptive(step Step) Step {
	return Step{Name: step.Name, Run: func(ctx context.Context, job *Job) error {
		err := job.Wait(ctx, Wait{
			On: []kube.Source{kube.WatchOne(kube.UpgradePlans, "", job.PlanName)},
			Check: func(ctx context.Context) ([]v1beta1.Blocker, error) {
				plan, err := job.Plan(ctx)
				if err != nil {
					return nil, err
				}
				return CalledOff(plan), nil
			},
		})
		if err != nil {
			return err
		}
		return step.Run(ctx, job)
	}}
}

// CalledOff returns a blocker if the plan has ended or is about to.
func CalledOff(plan *v1beta1.UpgradePlan) []v1beta1.Blocker {
	if upgradeplan.Running(plan) {
		return nil
	}
	return []v1beta1.Blocker{{
		Reason: reasons.JobStopping, Object: kube.UpgradePlans.Ref("", plan.Name),
		Message: "the plan has been called off, so the Job goes no further", Remedy: "none; the manager stops the Job",
	}}
}

// Finishing marks steps that complete what the step before them has done. Once that has succeeded,
// they run even if the pod has been told to stop.
func Finishing(steps ...Step) []Step {
	for i := range steps {
		steps[i].finishing = true
	}
	return steps
}
