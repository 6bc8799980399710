package kube

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

func TestOnlyAnObjectThatWasLookedForIsGone(t *testing.T) {
	for _, name := range []string{"etcd", "kube-apiserver"} {
		testenv.Program(t, name)
	}
	ctx := t.Context()
	plane, err := controlplane.Start(ctx, controlplane.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	require.NoError(t, controlplane.Apply(ctx, plane.Config(), []byte(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: things.example.org}, spec: {group: example.org, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [
    {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}},
    {name: v2, served: false, storage: false, schema: {openAPIV3Schema: {type: object}}}]}}`)))
	client, err := NewClient(plane.Config())
	require.NoError(t, err)

	for name, c := range map[string]struct {
		group, version, resource, namespace string
		gone, notInstalled                  bool
	}{
		"a built-in object":             {"", "v1", "configmaps", "default", true, false},
		"a custom object":               {"example.org", "v1", "things", "default", true, false},
		"an object and its namespace":   {"example.org", "v1", "things", "absent", true, false},
		"a CRD that is not served":      {"example.org", "v2", "things", "default", false, false},
		"a kind with no CRD":            {"example.org", "v1", "others", "default", false, true},
		"a built-in group's other kind": {"apps", "v1", "others", "default", false, false},
		"a built-in kind's old version": {"networking.k8s.io", "v1beta1", "ingresses", "default", false, false},
	} {
		t.Run(name, func(t *testing.T) {
			kind := Kind[Untyped]{Group: c.group, Version: c.version, Resource: c.resource}
			objects := kind.In(client, c.namespace)
			_, findErr := objects.Find(ctx, "x")
			_, patchErr := objects.MergePatch(ctx, "x", Untyped{})
			require.True(t, apierrors.IsNotFound(patchErr), "got %v", patchErr)
			for verb, err := range map[string]error{"find": findErr, "patch": IgnoreNotFound(patchErr), "delete": objects.Delete(ctx, "x", "")} {
				assert.Equal(t, c.gone, err == nil, "%s: %v", verb, err)
			}
			assert.Equal(t, c.notInstalled, kind.IgnoreNotInstalled(ctx, client, patchErr) == nil)
		})
	}

	t.Run("a namespace that refuses a new object", func(t *testing.T) {
		_, err := ConfigMaps.In(client, "absent").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x"}})
		require.True(t, apierrors.IsNotFound(err), "got %v", err)
		assert.False(t, IsGone(err))
	})
}

func TestA404FromElsewhereSaysNothing(t *testing.T) {
	denial := apierrors.NewNotFound(Secrets.GVR().GroupResource(), "other").Status()
	denial.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	denial.Message = `admission webhook "example.org" denied the request: ` + denial.Message
	for name, body := range map[string]any{"a proxy": map[string]string{"error": "no route"}, "a webhook": denial} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(http.StatusNotFound)
				assert.NoError(t, json.NewEncoder(w).Encode(body))
			}))
			defer server.Close()
			client, err := NewClient(&rest.Config{Host: server.URL})
			require.NoError(t, err)
			err = UpgradePlans.In(client, "").Delete(t.Context(), "x", "")
			assert.Error(t, err)
			assert.Error(t, UpgradePlans.IgnoreNotInstalled(t.Context(), client, err))
		})
	}
}

func TestIsRefusal(t *testing.T) {
	// A webhook that names no code refuses with 400.
	for code, want := range map[int32]bool{400: true, 403: true, 409: true, 422: true, 429: false, 500: false, 503: false, 504: false} {
		assert.Equal(t, want, IsRefusal(&apierrors.StatusError{ErrStatus: metav1.Status{Code: code}}), code)
	}
	assert.False(t, IsRefusal(nil))
}
