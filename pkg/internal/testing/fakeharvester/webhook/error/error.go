// Package werror is a STAND-IN for Harvester's pkg/webhook/error: the errors that are not
// reported as internal ones.
package werror

import (
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AdmitError is a refusal.
type AdmitError struct{ Result metav1.Status }

func (e AdmitError) Error() string { return e.Result.Message }

// NewBadRequest refuses a request as wrong.
func NewBadRequest(message string) AdmitError {
	return AdmitError{metav1.Status{Status: metav1.StatusFailure, Code: http.StatusBadRequest, Reason: metav1.StatusReasonBadRequest, Message: message}}
}
