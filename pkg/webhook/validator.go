// Package webhook admits UpgradePlans, and guards the objects that a running upgrade depends on.
package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/checks"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

const (
	chartManagerUser = "system:serviceaccount:" + contract.HarvesterNamespace + ":harvester-upgrade-manager"
	// defaultBudget fits in the 10 seconds that the API server gives a webhook by default.
	defaultBudget = 8 * time.Second
)

// Options configure a Validator. The zero value suits the chart.
type Options struct {
	// ManagerUser is the user name that the upgrade's controllers act under. The guards let it pass.
	// The default is the chart's ServiceAccount.
	ManagerUser string
}

// Validator decides admission requests. It needs no leader and waits for no cache, so every replica
// can serve from the moment it starts.
type Validator struct {
	client      *kube.Client
	records     record.Store
	managerUser string
	caches      checks.Caches
}

// NewValidator returns a Validator that reads the cluster with the given configuration.
func NewValidator(config *rest.Config, options Options) (*Validator, error) {
	// The checks ask every kubelet twice, which the usual five requests a second would not allow in time.
	unthrottled := rest.CopyConfig(config)
	unthrottled.QPS, unthrottled.RateLimiter = -1, nil
	// Beside the API server, compressing the large lists costs more time than it saves.
	unthrottled.DisableCompression = true
	unthrottled.WarningHandler, unthrottled.WarningHandlerWithContext = rest.NoWarnings{}, nil
	client, err := kube.NewClient(unthrottled)
	if err != nil {
		return nil, err
	}
	return &Validator{
		client: client, records: record.NewStore(client), caches: checks.NewCaches(client),
		managerUser: cmp.Or(options.ManagerUser, chartManagerUser),
	}, nil
}

// Watch follows the cluster's VMs and volumes until ctx ends. It is optional, and called once: without
// it, a new plan on a cluster with thousands of VMs waits seconds for the API server to list them.
func (v *Validator) Watch(ctx context.Context) { v.caches.Run(ctx) }

// Validate admits a request by returning no error. Warnings go with either answer. It answers by
// the context's deadline, or within 8 seconds if there is none, and admits every kind and operation
// that it has no rule for.
//
// Classify an error with k8s.io/apimachinery/pkg/api/errors: IsInvalid for a plan with blockers,
// IsForbidden for a guard's refusal, IsBadRequest for an object that cannot be decoded, and
// IsServiceUnavailable when the cluster could not be read and the caller should try again.
func (v *Validator) Validate(ctx context.Context, request *admissionv1.AdmissionRequest) (warnings []string, err error) {
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultBudget)
		defer cancel()
	}
	resource := schema.GroupResource{Group: request.Resource.Group, Resource: request.Resource.Resource}
	switch {
	case request.SubResource != "":
		return nil, nil
	case resource == kube.UpgradePlans.GVR().GroupResource():
		return v.validatePlan(ctx, request)
	}
	return v.guard(ctx, resource, request)
}

// decode reads an object of the request. One that the operation lacks is left empty.
func decode[T any](raw runtime.RawExtension) (*T, error) {
	object := new(T)
	if len(raw.Raw) == 0 {
		return object, nil
	}
	if err := json.Unmarshal(raw.Raw, object); err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the object cannot be decoded: %v", err))
	}
	return object, nil
}

func decodeBoth[T any](request *admissionv1.AdmissionRequest) (before, after *T, err error) {
	if before, err = decode[T](request.OldObject); err != nil {
		return nil, nil, err
	}
	after, err = decode[T](request.Object)
	return before, after, err
}
