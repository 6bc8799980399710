package faults

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	names, err := Parse([]string{"job-kill", "lost-reply", "job-kill"})
	require.NoError(t, err)
	assert.Equal(t, []Name{LostReply, JobKill}, names)
	names, err = Parse([]string{"all"})
	require.NoError(t, err)
	assert.Equal(t, All(), names)
	assert.NotContains(t, names, Operator)
	names, err = Parse([]string{"operator", "all"})
	require.NoError(t, err)
	assert.Equal(t, Known(), names)
	_, err = Parse([]string{"all", "flood"})
	assert.ErrorContains(t, err, `there is no fault "flood"`)
}

// answers sends requests for the resources in turn, and gives the status of each by resource.
func answers(seed uint64, method string, resources ...string) map[string][]int {
	injector := New(Options{Faults: []Name{APIErrors}, Seed: seed, Logf: func(string, ...any) {}})
	injector.Arm(nil)
	statuses := map[string][]int{}
	for range 200 {
		for _, resource := range resources {
			reply := httptest.NewRecorder()
			injector.refuse(reply, call{Request: abandoned(method), pod: &pod{role: managerRole}, resource: resource})
			statuses[resource] = append(statuses[resource], reply.Code)
		}
	}
	return statuses
}

// abandoned is a request whose caller does not wait for a timeout.
func abandoned(method string) *http.Request {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return httptest.NewRequestWithContext(ctx, method, "/", nil)
}

func TestASeedDecidesTheSameWhateverElseHappens(t *testing.T) {
	alone := answers(1, http.MethodPatch, "jobs")["jobs"]
	assert.Equal(t, alone, answers(1, http.MethodPatch, "nodes", "jobs")["jobs"])
	assert.NotEqual(t, alone, answers(2, http.MethodPatch, "jobs")["jobs"])

	shares := map[int]float64{}
	for _, status := range alone {
		shares[status] += 1 / float64(len(alone))
	}
	assert.InDelta(t, 0.8, shares[http.StatusOK], 0.1)
	assert.Subset(t, alone, []int{409, 429, 500, 504})
	assert.NotContains(t, answers(1, http.MethodGet, "jobs")["jobs"], http.StatusConflict)
}
