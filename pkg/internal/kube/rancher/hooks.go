package rancher

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

// Hook is one of the two points at which Rancher waits for us.
type Hook struct {
	Request, Answer string
}

// The hooks.
var (
	PreHook  = Hook{Request: foreign.PreDrainAnnotation, Answer: contract.PreHookAnnotation}
	PostHook = Hook{Request: foreign.PostDrainAnnotation, Answer: contract.PostHookAnnotation}
)

// Pending reports whether Rancher is waiting for the hook's answer. A nil Secret asks nothing.
func (h Hook) Pending(secret *metav1.PartialObjectMetadata) bool {
	return secret != nil && secret.Annotations[h.Request] != "" && secret.Annotations[h.Request] != secret.Annotations[h.Answer]
}

// Stale reports whether there is an answer to no request. It would approve the next drain,
// because Rancher asks with the same words every time.
func (h Hook) Stale(secret *metav1.PartialObjectMetadata) bool {
	return secret.Annotations[h.Request] == "" && secret.Annotations[h.Answer] != ""
}
