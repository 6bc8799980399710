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

// StaleAnswers returns the annotations that answer no request. They would approve the next drain,
// or pass for it, because Rancher asks with the same words every time.
func StaleAnswers(secret *metav1.PartialObjectMetadata) (keys []string) {
	drain := Hook{Request: foreign.DrainOptionsAnnotation, Answer: foreign.DrainDoneAnnotation}
	for _, h := range []Hook{PreHook, PostHook, drain} {
		if secret.Annotations[h.Request] == "" && secret.Annotations[h.Answer] != "" {
			keys = append(keys, h.Answer)
		}
	}
	return keys
}
