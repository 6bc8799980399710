// Package types is a STAND-IN for Harvester's pkg/webhook/types: the signatures of a validator.
package types

import (
	"github.com/rancher/wrangler/v3/pkg/webhook"
	admissionregv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Request is an admission request.
type Request struct{ *webhook.Request }

// Resource says which requests a validator gets.
type Resource struct {
	Names                []string
	Scope                admissionregv1.ScopeType
	APIGroup, APIVersion string
	ObjectType           runtime.Object
	OperationTypes       []admissionregv1.OperationType
}

// Validator admits or refuses requests about one kind.
type Validator interface {
	Resource() Resource
	Create(request *Request, newObj runtime.Object) error
	Update(request *Request, oldObj, newObj runtime.Object) error
	Delete(request *Request, oldObj runtime.Object) error
	Connect(request *Request, newObj runtime.Object) error
}

// DefaultValidator allows what a validator has no method for.
type DefaultValidator struct{}

// Connect allows the request.
func (DefaultValidator) Connect(*Request, runtime.Object) error { return nil }
