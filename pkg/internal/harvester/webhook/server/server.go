// Package server is a STAND-IN for Harvester's webhook server.
package server

import (
	"errors"
	"net/http"
	"slices"

	"github.com/rancher/wrangler/v3/pkg/webhook"
	admissionv1 "k8s.io/api/admission/v1"
	admissionregv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/rest"

	werror "github.com/harvester/upgrade-manager/pkg/internal/harvester/webhook/error"
	"github.com/harvester/upgrade-manager/pkg/internal/harvester/webhook/resources/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/harvester/webhook/types"
)

// Validation routes requests as Harvester does, by group and Go type.
func Validation(config *rest.Config) (http.Handler, error) {
	validator, err := upgradeplan.NewValidator(config)
	if err != nil {
		return nil, err
	}
	resource, router := validator.Resource(), webhook.NewRouter()
	router.Group(resource.APIGroup).Type(resource.ObjectType).HandleFunc(func(response *webhook.Response, request *webhook.Request) error {
		var err error
		if slices.Contains(resource.OperationTypes, admissionregv1.OperationType(request.Operation)) {
			err = validate(validator, &types.Request{Request: request})
		}
		response.Allowed = err == nil
		if refusal := (werror.AdmitError{}); errors.As(err, &refusal) {
			response.Result = &refusal.Result
			return nil
		}
		return err
	})
	return router, nil
}

// validate passes no objects: the adapter reads them from the request.
func validate(validator types.Validator, request *types.Request) error {
	switch request.Operation {
	case admissionv1.Create:
		return validator.Create(request, nil)
	case admissionv1.Update:
		return validator.Update(request, nil, nil)
	case admissionv1.Delete:
		return validator.Delete(request, nil)
	}
	return validator.Connect(request, nil)
}
