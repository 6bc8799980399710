package rancher

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

func TestANodeStaysCordonedUntilItsLastHookIsAnswered(t *testing.T) {
	secret := &metav1.PartialObjectMetadata{}
	assert.False(t, KeepsCordoned(secret))
	for _, key := range []string{foreign.DrainOptionsAnnotation, PreHook.Request, PreHook.Answer, PostHook.Request} {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, key, "options")
		assert.True(t, KeepsCordoned(secret), key)
	}
	secret.Annotations[PostHook.Answer] = "options"
	assert.False(t, KeepsCordoned(secret))
}
