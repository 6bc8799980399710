// Package server is a STAND-IN for Harvester's webhook server.
package server

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/rancher/wrangler/v3/pkg/webhook"
	admissionv1 "k8s.io/api/admission/v1"
	admissionregv1 "k8s.io/api/admissionregistration/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/webhook/clients"
	werror "github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/webhook/error"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/webhook/resources/upgradeplan"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/fakeharvester/webhook/types"
)

// Validation routes requests as Harvester does, by group and Go type.
func Validation(ctx context.Context, clients *clients.Clients) (http.Handler, []types.Resource, error) {
	var validators []types.Validator
	planValidator, err := upgradeplan.NewValidator(ctx, clients.RESTConfig)
	if err != nil {
		return nil, nil, err
	}
	validators = append(validators, planValidator)

	router := webhook.NewRouter()
	var resources []types.Resource
	for _, validator := range validators {
		addHandler(router, validator)
		resources = append(resources, validator.Resource())
	}
	return router, resources, nil
}

func addHandler(router *webhook.Router, validator types.Validator) {
	resource := validator.Resource()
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
