package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/upgradeplan/options"
)

func (v *Validator) validatePlan(ctx context.Context, request *admissionv1.AdmissionRequest) ([]string, error) {
	before, after, err := decodeBoth[v1beta1.UpgradePlan](request)
	if err != nil {
		return nil, err
	}
	switch request.Operation {
	case admissionv1.Create:
		return v.createPlan(ctx, after, ptr.Deref(request.DryRun, false))
	case admissionv1.Update:
		if request.UserInfo.Username == v.managerUser {
			return nil, nil
		}
		return v.editPlan(ctx, before, after)
	case admissionv1.Delete:
		return nil, v.deletePlan(ctx, before)
	}
	return nil, nil
}

// createPlan admits a plan whose checks could not all run: Initialize runs them again, and waits.
func (v *Validator) createPlan(ctx context.Context, plan *v1beta1.UpgradePlan, dryRun bool) ([]string, error) {
	if options.SkipWebhook.On(plan) {
		return []string{"the plan skips the admission checks; disk space and certificates are still checked when it starts"}, nil
	}
	report := checks.Run(ctx, v.client, checks.Request{Plan: plan, Stage: checks.Admission, DryRun: dryRun, Caches: v.caches})
	return warningsOf(slices.Concat(report.Unchecked(), report.Warnings())), invalid(plan, report.Blockers())
}

// editPlan admits nothing unchecked, since nothing checks an edit again.
func (v *Validator) editPlan(ctx context.Context, before, after *v1beta1.UpgradePlan) ([]string, error) {
	report := checks.Edit(ctx, v.client, before, checks.Request{Plan: after, Caches: v.caches})
	if unchecked := report.Unchecked(); len(unchecked) > 0 {
		return nil, unavailable(errors.New(unchecked[0].Message))
	}
	return warningsOf(report.Warnings()), invalid(after, report.Blockers())
}

func warningsOf(findings checks.Findings) (warnings []string) {
	for _, finding := range findings.Brief() {
		warnings = append(warnings, finding.String())
	}
	return warnings
}

func (v *Validator) deletePlan(ctx context.Context, plan *v1beta1.UpgradePlan) error {
	refuse := func(reason string) error {
		return apierrors.NewForbidden(kube.UpgradePlans.GVR().GroupResource(), plan.Name, errors.New(reason))
	}
	const (
		clusterBusy = "cannot delete UpgradePlan while cluster is being upgraded"
		nodesBusy   = "cannot delete UpgradePlan while nodes are being upgraded"
		wayOut      = ": wait until Rancher has finished; the plan's status.blockers says what it waits for"
	)
	if plan.DeletionTimestamp != nil || plan.Status.CurrentPhase.Terminal() {
		return nil
	}
	switch order := upgradeplan.Order(plan.Status.CurrentPhase); {
	case order < upgradeplan.Order(v1beta1.PhaseClusterUpgrading):
	case order < upgradeplan.Order(v1beta1.PhaseNodeUpgrading):
		return refuse(clusterBusy + wayOut)
	case order < upgradeplan.Order(v1beta1.PhaseNodeUpgraded):
		return refuse(nodesBusy + wayOut)
	case order == upgradeplan.Order(v1beta1.PhaseNodeUpgraded):
		current, err := v.records.Load(ctx)
		if err != nil {
			return unavailable(err)
		}
		if current.HalfUpgraded() {
			return refuse(nodesBusy + wayOut)
		}
	}
	if pastChecks := plan.Status.ISOImageID != ""; pastChecks && !slices.Contains(plan.Finalizers, contract.Finalizer) {
		return refuse("the plan has lost its finalizer, so nothing would be undone: try again once the manager has put it back, or use kubectl upgradeplan abort")
	}
	allowed, err := options.AllowDeletion.Read(plan)
	if allowed || !meta.IsStatusConditionTrue(plan.Status.Conditions, v1beta1.ConditionProgressing) {
		return nil
	}
	reason := fmt.Sprintf("cannot delete a progressing UpgradePlan without the %s annotation", options.AllowDeletion.Key)
	if err != nil {
		reason += ": " + err.Error()
	}
	return refuse(reason)
}

// invalid puts all the blockers in one error, each as a cause, which kubectl prints on its own line.
func invalid(plan *v1beta1.UpgradePlan, blockers checks.Findings) error {
	if len(blockers) == 0 {
		return nil
	}
	details := &metav1.StatusDetails{Group: kube.UpgradePlans.Group, Kind: kube.UpgradePlans.Kind, Name: cmp.Or(plan.Name, plan.GenerateName)}
	for _, blocker := range blockers.Brief() {
		details.Causes = append(details.Causes, metav1.StatusCause{
			Type: metav1.CauseTypeForbidden, Field: cmp.Or(blocker.Field, "spec"), Message: blocker.String(),
		})
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid, Details: details,
		Message: fmt.Sprintf("%s %q is invalid:\n%s", details.Kind, details.Name, blockers),
	}}
}

func unavailable(cause error) error {
	return apierrors.NewServiceUnavailable("the cluster could not be read, please try again: " + cause.Error())
}
