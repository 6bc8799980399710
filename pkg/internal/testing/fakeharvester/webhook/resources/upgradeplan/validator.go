// Package upgradeplan has the upgrade manager validate UpgradePlans.
package upgradeplan

import (
	"context"

	admissionregv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	managementv1 "github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	"github.com/harvester/upgrade-manager/pkg/webhook"

	werror "github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/webhook/error"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/webhook/types"
)

type validator struct {
	types.DefaultValidator
	plans *webhook.Validator
}

// NewValidator gives a validator that follows the cluster's VMs and volumes until ctx ends.
func NewValidator(ctx context.Context, config *rest.Config) (types.Validator, error) {
	plans, err := webhook.NewValidator(config, webhook.Options{ManagerUser: "system:serviceaccount:harvester-system:harvester"})
	if err != nil {
		return nil, err
	}
	go plans.Watch(ctx)
	return &validator{plans: plans}, nil
}

func (v *validator) Resource() types.Resource {
	return types.Resource{
		Names:          []string{managementv1.UpgradePlanResourceName},
		Scope:          admissionregv1.ClusterScope,
		APIGroup:       managementv1.SchemeGroupVersion.Group,
		APIVersion:     managementv1.SchemeGroupVersion.Version,
		ObjectType:     &managementv1.UpgradePlan{},
		OperationTypes: []admissionregv1.OperationType{admissionregv1.Create, admissionregv1.Update, admissionregv1.Delete},
	}
}

func (v *validator) Create(request *types.Request, _ runtime.Object) error {
	return v.validate(request)
}

func (v *validator) Update(request *types.Request, _, _ runtime.Object) error {
	return v.validate(request)
}

func (v *validator) Delete(request *types.Request, _ runtime.Object) error {
	return v.validate(request)
}

// validate drops the warnings, which the plan repeats as events. Harvester reports any error but
// its own as an internal one, and the Upgrade button then tries again.
func (v *validator) validate(request *types.Request) error {
	_, err := v.plans.Validate(request.Context, &request.AdmissionRequest)
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
		return werror.NewBadRequest(err.Error())
	}
	return err
}
