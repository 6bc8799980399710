package record

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

func TestNothingIsRestoredOnAnAPIServerThatHasYetToLoadTheCRD(t *testing.T) {
	starting := http.NewServeMux()
	starting.HandleFunc("/apis/apiextensions.k8s.io/", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("{}")) })
	server := httptest.NewServer(starting)
	defer server.Close()
	client, err := kube.NewClient(&rest.Config{Host: server.URL})
	require.NoError(t, err)

	saved := SavedField{Field: FieldOf(kube.ClusterVersions, "", "v1", "spec", "isoURL")}
	assert.ErrorContains(t, NewStore(client).Restore(t.Context(), saved), "could not find the requested resource")
}
