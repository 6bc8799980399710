package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// IsGone reports whether the API server looked for the object, and has none. Other 404s say nothing
// of the object: they come for a kind or a version that is not served at the moment, from an
// aggregated API or a proxy that is not up, and from admission.
func IsGone(err error) bool {
	var answer apierrors.APIStatus
	// For a reply that is no Status, client-go makes one up, with the name that it asked for.
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &answer) {
		return false
	}
	status := answer.Status()
	return status.Details != nil && status.Details.Name != "" && status.Details.Kind != "namespaces" &&
		!strings.Contains(status.Message, "denied the request")
}

// IgnoreNotFound drops the error for an object that is gone.
func IgnoreNotFound(err error) error {
	if IsGone(err) {
		return nil
	}
	return err
}

// IgnoreNotInstalled drops the 404 for a custom kind that the cluster does not have. It asks for the
// CRD, because an API server that has yet to load one gives the same 404.
func (k Kind[T]) IgnoreNotInstalled(ctx context.Context, client *Client, err error) error {
	builtIn := !strings.Contains(k.Group, ".") || strings.HasSuffix(k.Group, ".k8s.io")
	if builtIn || !apierrors.IsNotFound(err) {
		return err
	}
	definition, findErr := CRDs.In(client, "").Find(ctx, k.GVR().GroupResource().String())
	switch {
	case findErr != nil:
		return fmt.Errorf("find out whether the cluster has the kind %s: %w", k.GVR().GroupResource(), findErr)
	case definition == nil:
		return nil
	}
	return err
}

// IsRefusal reports whether the API server or a webhook understood a write and declined it.
// After any other error, the write may have landed.
func IsRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) ||
		apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err)
}
