package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

func TestOnlyHarmlessRequestsAreRepeated(t *testing.T) {
	for name, test := range map[string]struct {
		verb, parameter string
		refusals        []int
		wantStatus      int
		wantTries       int
	}{
		"a read":       {"GET", "any", []int{500, 429, 504}, 200, 4},
		"a dry run":    {"POST", "dryRun", []int{409, 500}, 200, 3},
		"a write":      {"POST", "any", []int{500}, 500, 1},
		"a verdict":    {"GET", "any", []int{500, 404}, 404, 2},
		"an outage":    {"GET", "any", []int{503}, 503, 1},
		"not for ever": {"GET", "any", []int{500, 500, 500, 500, 500, 500, 500, 500, 500, 504}, 504, 10},
	} {
		t.Run(name, func(t *testing.T) {
			var tries atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				assert.Equal(t, "{}", string(body))
				if try := int(tries.Add(1)); try <= len(test.refusals) {
					w.WriteHeader(test.refusals[try-1])
				}
			}))
			defer server.Close()
			client, err := NewClient(&rest.Config{Host: server.URL})
			require.NoError(t, err)

			var status int
			client.REST().Verb(test.verb).AbsPath("/api").Param(test.parameter, "All").Body([]byte("{}")).Do(t.Context()).StatusCode(&status)
			assert.Equal(t, test.wantStatus, status)
			assert.EqualValues(t, test.wantTries, tries.Load())
		})
	}
}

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
