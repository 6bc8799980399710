package clusterupgrade

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestTheRelayRepeatsRefusalsAndAdmitsOnlyItsSecret(t *testing.T) {
	var requests atomic.Int32
	apiServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) < 3 {
			w.WriteHeader(http.StatusInternalServerError)
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(w, r.Header.Get("Authorization"), r.URL, string(body))
	}))
	defer apiServer.Close()
	relay, err := startRelay(&rest.Config{Host: apiServer.URL, BearerToken: "token"})
	require.NoError(t, err)
	defer relay.stop()
	address := relay.address
	post := func(url string) string {
		response, err := http.Post(url, "text/plain", strings.NewReader("body"))
		require.NoError(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(answer)))
	}

	assert.Equal(t, "200 Bearer token /api/v1/secrets?a=b body", post(address+"/api/v1/secrets?a=b"))
	assert.Equal(t, "404 404 page not found", post(strings.TrimSuffix(address, path.Base(address))+"api/v1/secrets"))
	assert.EqualValues(t, 3, requests.Load())
	assert.False(t, relay.troubled.Load())

	apiServer.Close()
	assert.Equal(t, "502 ", post(address+"/api/v1/secrets"))
	assert.True(t, relay.troubled.Load())
}
