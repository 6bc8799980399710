package front

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhichRequestsAreLists(t *testing.T) {
	for request, want := range map[string]bool{
		"GET /api/v1/nodes": true,
		"GET /apis/batch/v1/namespaces/default/jobs?limit=500": true,
		"GET /api/v1/nodes?continue=more":                      false,
		"GET /api/v1/nodes?watch=true":                         false,
		"GET /api/v1/nodes/node-1":                             false,
		"GET /api/v1/namespaces/default":                       false,
		"GET /apis/batch/v1":                                   false,
		"POST /api/v1/namespaces/default/events":               false,
	} {
		method, target, _ := strings.Cut(request, " ")
		parsed, err := url.Parse(target)
		require.NoError(t, err)
		assert.Equal(t, want, Request{Method: method, URL: *parsed}.IsList(), request)
	}
}
