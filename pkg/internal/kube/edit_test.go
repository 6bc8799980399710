package kube

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestRetryOnConflictGivesTheLastResult(t *testing.T) {
	conflict := apierrors.NewConflict(Nodes.GVR().GroupResource(), "node-1", errors.New("changed"))
	for _, last := range []error{nil, context.Canceled, context.DeadlineExceeded} {
		results := []error{conflict, conflict, last}
		err := RetryOnConflict(func() (result error) {
			result, results = results[0], results[1:]
			return result
		})
		assert.Equal(t, last, err)
		assert.Empty(t, results)
	}
	assert.Equal(t, conflict, RetryOnConflict(func() error { return conflict }))
}
