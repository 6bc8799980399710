package vms

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
)

func TestOnlyTheAPIServerCanSayThatAVMIsGone(t *testing.T) {
	missing := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusNotFound)
		_, _ = w.Write([]byte(`{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"NotFound","code":404,"details":{"name":"db"}}`))
	}
	present := func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("{}")) }
	for name, c := range map[string]struct {
		kubeVirt, apiServer http.HandlerFunc
		gone                bool
	}{
		"both say so":                      {missing, missing, true},
		"KubeVirt's API is not up":         {http.NotFound, present, false},
		"KubeVirt asked a starting server": {missing, present, false},
		"and so did we":                    {missing, http.NotFound, false},
	} {
		t.Run(name, func(t *testing.T) {
			routes := http.NewServeMux()
			routes.Handle("/apis/subresources.kubevirt.io/", c.kubeVirt)
			routes.Handle("/apis/kubevirt.io/", c.apiServer)
			server := httptest.NewServer(routes)
			defer server.Close()
			client, err := kube.NewClient(&rest.Config{Host: server.URL})
			require.NoError(t, err)

			for _, err := range []error{Start(t.Context(), client, "default", "db"), Stop(t.Context(), client, "default", "db")} {
				require.Error(t, err)
				assert.Equal(t, c.gone, apierrors.IsNotFound(err), "got %v", err)
			}
		})
	}
}
