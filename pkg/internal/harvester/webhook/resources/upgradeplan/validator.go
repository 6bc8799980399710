// Package upgradeplan has the upgrade manager validate UpgradePlans.
package upgradeplan

import (
	admissionregv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	managementv1 "github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
	werror "github.com/harvester/upgrade-manager/pkg/internal/harvester/webhook/error"
	"github.com/harvester/upgrade-manager/pkg/internal/harvester/webhook/types"
	"github.com/harvester/upgrade-manager/pkg/webhook"
)

type validator struct {
	types.DefaultValidator
	plans *webhook.Validator
}

// NewValidator gives a validator that reads the cluster live.
func NewValidator(config *rest.Config) (types.Validator, error) {
	plans, err := webhook.NewValidator(config, webhook.Options{ManagerUser: "system:serviceaccount:harvester-system:harvester"})
	return &validator{plans: plans}, err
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
