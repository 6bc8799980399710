package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// maxReviewSize holds two objects of the largest size that the API server takes.
const maxReviewSize = 7 << 20

// ServeHTTP answers an AdmissionReview at any path.
func (v *Validator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReviewSize)).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the body must be an AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	ctx := r.Context()
	// The API server says how long it will wait. The rest of that time is for the answer's way back.
	if timeout, err := time.ParseDuration(r.URL.Query().Get("timeout")); err == nil && timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout/5*4)
		defer cancel()
	}

	warnings, err := v.Validate(ctx, review.Request)
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: err == nil, Warnings: warnings}
	if err != nil {
		refusal := apierrors.NewInternalError(err)
		errors.As(err, &refusal)
		response.Result = &refusal.ErrStatus
	}
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}); err != nil {
		logrus.WithError(err).Warn("The answer to an admission request was not delivered")
	}
}
