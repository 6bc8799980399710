package imageimport

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

func TestImport(t *testing.T) {
	ctx, content := t.Context(), strings.Repeat("iso", 100)
	testenv.Program(t, "kube-apiserver")
	plane, err := controlplane.Start(ctx, controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	require.NoError(t, controlplane.InstallNeighbourCRDs(ctx, plane.Config()))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/short":
			http.NotFound(w, r)
		case "/page":
			http.Error(w, content, http.StatusNotFound)
		default:
			fmt.Fprint(w, content)
		}
	}))
	t.Cleanup(server.Close)
	importer, err := New(plane.Config(), t.TempDir())
	require.NoError(t, err)
	stopped := make(chan error)
	go func() { stopped <- importer.Run(ctx) }()
	t.Cleanup(func() { require.NoError(t, <-stopped) })

	create := func(name, forUpgrade string) {
		require.NoError(t, controlplane.Apply(ctx, plane.Config(), fmt.Appendf(nil, `
apiVersion: harvesterhci.io/v1beta1
kind: VirtualMachineImage
metadata: {name: %s, annotations: {%s: %q}}
spec: {backend: cdi, sourceType: download, url: "%s/%[1]s", displayName: iso, checksum: wrong, retry: 1, targetStorageClassName: longhorn-static}
`, name, upgradeAnnotation, forUpgrade, server.URL)))
	}
	await := func(name, conditions string) (found image) {
		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			object, err := importer.dynamic.Resource(images).Namespace("default").Get(ctx, name, metav1.GetOptions{})
			require.NoError(collect, err)
			require.NoError(collect, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &found))
			var got []string
			for _, c := range found.Status.Conditions {
				got = append(got, c.Type+"="+c.Status)
			}
			assert.Equal(collect, conditions, strings.Join(got, " "))
		}, time.Minute, 20*time.Millisecond)
		return found
	}
	const importing, gaveUp = "Initialized=True Imported=Unknown", "Initialized=False RetryLimitExceeded=True"

	create("page", "True")
	create("short", "True")
	require.Equal(t, 2, await("short", gaveUp).Status.Failed)
	create("misspelt", "true")
	await("misspelt", gaveUp)

	release := importer.Hold()
	create("good", "True")
	await("good", importing)
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		claim, err := importer.client.CoreV1().PersistentVolumeClaims("default").Get(ctx, "good", metav1.GetOptions{})
		require.NoError(collect, err)
		assert.Equal(collect, corev1.ClaimPending, claim.Status.Phase)
		_, err = importer.client.CoreV1().Pods("default").Get(ctx, "importer-prime-"+string(claim.UID), metav1.GetOptions{})
		assert.NoError(collect, err)
	}, time.Minute, 20*time.Millisecond)
	release()
	imported := await("good", "Initialized=True Imported=True RetryLimitExceeded=False")
	require.EqualValues(t, len(content), imported.Status.Size)
	claim, err := importer.client.CoreV1().PersistentVolumeClaims("default").Get(ctx, "good", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, corev1.ClaimBound, claim.Status.Phase)
	volume, err := importer.dynamic.Resource(dataVolumes).Namespace("default").Get(ctx, "good", metav1.GetOptions{})
	require.NoError(t, err)
	require.True(t, metav1.IsControlledBy(claim, volume))
	require.True(t, metav1.IsControlledBy(volume, &imported))
	disk, err := os.ReadFile(filepath.Join(importer.ClaimDir(claim), "disk.img"))
	require.NoError(t, err)
	require.Greater(t, len(disk), len(content))
	require.Equal(t, content, strings.TrimRight(string(disk), "\x00"))

	await("page", importing)
}
