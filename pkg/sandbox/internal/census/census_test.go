package census

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestADeploymentSettlesOnceItsControllerHasSeenIt(t *testing.T) {
	for status, want := range map[string]bool{`{}`: true, `{"observedGeneration":1}`: true, `{"observedGeneration":2}`: false} {
		deployment := &unstructured.Unstructured{}
		require.NoError(t, deployment.UnmarshalJSON([]byte(`{"kind":"Deployment","metadata":{"generation":2},"status":`+status+`}`)))
		assert.Equal(t, want, unsettled(deployment, nil, nil), status)
	}
}

func TestOnlyBundledImagesCountByHost(t *testing.T) {
	holding := func(first, second []string) State {
		state := State{}
		state.addImages("first", first, []string{"bundled"})
		state.addImages("second", second, []string{"bundled"})
		return state
	}
	assert.Equal(t, holding([]string{"pulled"}, nil), holding(nil, []string{"pulled"}))
	assert.NotEqual(t, holding([]string{"pulled"}, nil), holding(nil, nil))
	assert.NotEqual(t, holding([]string{"bundled"}, nil), holding(nil, []string{"bundled"}))
}
