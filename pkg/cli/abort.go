package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/contract/reasons"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/progress"
)

func abortCommand(cluster connection) *cobra.Command {
	var (
		wait   bool
		output format
	)
	command := &cobra.Command{
		Use:   "abort [NAME]",
		Short: "End a running upgrade",
		Long: `End a running upgrade.

Before the phase ClusterUpgrading it undoes everything, and deletes the plan. A
plan that was applied from a manifest stays, as Failed, so that applying it again
does not start the upgrade anew.

From then on the cluster cannot go back: the plan stops its Jobs, ends as Failed
and starts the VMs that it stopped. All else is held until retry finishes the
upgrade. A write of the OS that has begun is finished, without the reboot.`,
		RunE: cluster.run(func(ctx context.Context, s session, args []string) error {
			plan, err := s.findPlan(ctx, args)
			if err != nil {
				return err
			}
			result, err := s.abort(ctx, plan)
			if err != nil {
				return err
			}
			switch {
			case result.Deleted:
				s.say("Deleting plan %s, which undoes its changes.", plan.Name)
			case result.undone:
				s.say("Aborting plan %s, which undoes its changes. It stays, as Failed, so that applying its manifest again starts nothing.", plan.Name)
			default:
				s.say("Aborting plan %s. It ends as Failed once its Jobs have stopped.", plan.Name)
			}
			result.StoppedVMs = plan.Status.StoppedVMs
			if wait {
				if result.StoppedVMs, err = s.awaitEnd(ctx, plan); err != nil {
					return err
				}
			}
			return output.print(s.OutOrStdout(), result, "")
		}),
	}
	cluster.takesPlanName(command)
	command.Flags().BoolVar(&wait, "wait", true, "return only when the plan has ended")
	output.addFlag(command)
	return command
}

// abortResult is what abort has asked of the manager.
type abortResult struct {
	// StoppedVMs were off when the plan was last seen.
	StoppedVMs []v1beta1.StoppedVM `json:"stoppedVMs,omitempty"`
	Name       string              `json:"name"`
	Deleted    bool                `json:"deleted"`
	undone     bool
}

// abort ties each write to the version of the plan that it was decided on, so a plan that moves
// on to ClusterUpgrading meanwhile is not deleted.
func (s session) abort(ctx context.Context, chosen *v1beta1.UpgradePlan) (abortResult, error) {
	result := abortResult{Name: chosen.Name}
	err := kube.RetryOnConflict(func() error {
		// Only a get has the managedFields, which tell whether the plan was applied.
		plan, err := s.plans.Find(ctx, chosen.Name)
		switch {
		case err != nil:
			return err
		case plan == nil || plan.UID != chosen.UID:
			result.Deleted = true
			return nil
		case plan.Status.CurrentPhase.Terminal():
			return refusal(fmt.Sprintf("plan %s has already ended as %s", plan.Name, plan.Status.CurrentPhase))
		}
		rec, err := record.NewStore(s.client).Load(ctx)
		if err != nil {
			return err
		}
		// A plan that resumes has nothing that it could undo, however early its phase.
		result.undone = !upgradeplan.Reached(plan, v1beta1.PhaseClusterUpgrading) && !rec.HalfUpgraded()
		result.Deleted = result.undone && (!options.Declared(plan) || plan.DeletionTimestamp != nil)
		annotation := contract.AbortAnnotation
		if result.Deleted {
			annotation = options.AllowDeletion.Key
		}
		plan, err = s.plans.EditSeen(ctx, plan, func(plan *v1beta1.UpgradePlan) error {
			metav1.SetMetaDataAnnotation(&plan.ObjectMeta, annotation, "true")
			// kubectl replace strips the finalizer, and without it the deletion would undo nothing.
			if result.undone && rec.HeldBy(plan) && plan.DeletionTimestamp == nil && !slices.Contains(plan.Finalizers, contract.Finalizer) {
				plan.Finalizers = append(plan.Finalizers, contract.Finalizer)
			}
			return nil
		})
		if err != nil || !result.Deleted {
			return err
		}
		return s.deleteSeen(ctx, plan)
	})
	return result, err
}

func (s session) deleteSeen(ctx context.Context, plan *v1beta1.UpgradePlan) error {
	body, err := json.Marshal(metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &plan.UID, ResourceVersion: &plan.ResourceVersion}})
	if err != nil {
		return err
	}
	kind := kube.UpgradePlans
	return kube.IgnoreNotFound(s.client.REST().Delete().AbsPath("/apis", kind.Group, kind.Version).Resource(kind.Resource).Name(plan.Name).
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error())
}

// awaitEnd returns the VMs that the plan left off.
func (s session) awaitEnd(ctx context.Context, plan *v1beta1.UpgradePlan) (stopped []v1beta1.StoppedVM, _ error) {
	var manager managerProbe
	said := map[string]bool{}
	sayOnce := func(text string) {
		if !said[text] {
			said[text] = true
			s.say("%s", text)
		}
	}
	// A plan that is being deleted finishes a moment before it goes.
	last, err := s.poll(ctx, plan, func(plan *v1beta1.UpgradePlan, outage error) (bool, error) {
		if outage != nil {
			sayOnce(outageNotice)
		}
		if news, detail := managerNews(manager.follow(ctx, s.client, plan, outage)); news == noManager {
			sayOnce(news + detail)
		}
		stopped = plan.Status.StoppedVMs
		for _, blocker := range plan.Status.Blockers {
			delaysEnd := blocker.Reason == reasons.JobStopping || plan.Status.CurrentPhase.Terminal() && blocker.Reason != reasons.VMStopped
			if delaysEnd && !upgradeplan.Finished(plan) {
				sayOnce("Waiting: " + oneLine(blocker))
			}
		}
		return upgradeplan.Finished(plan) && plan.DeletionTimestamp == nil, nil
	})
	switch {
	case err != nil:
		return nil, err
	case last == nil:
		s.say("Plan %s is gone.%s", plan.Name, lastSeenOff(stopped))
	default:
		fmt.Fprint(s.forPeople(), stoppedText(stopped, true, 20))
		s.say("Plan %s has ended as %s. %s", plan.Name, last.Status.CurrentPhase, nextStep(progress.Summarize(last, progress.Evidence{}, last.CreationTimestamp.Time)))
	}
	return stopped, nil
}
