package kube

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

func TestListCacheFollowsTheAPIServer(t *testing.T) {
	ctx := t.Context()
	testenv.Program(t, "kube-apiserver")
	plane, err := controlplane.Start(ctx, controlplane.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	require.NoError(t, controlplane.Apply(ctx, plane.Config(), []byte("{apiVersion: v1, kind: Namespace, metadata: {name: mirrored}}")))
	client, err := NewClient(plane.Config())
	require.NoError(t, err)
	configMaps := ConfigMaps.In(client, "mirrored")

	want := map[string]string{}
	create := func(name string) {
		_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"k": "first"}})
		require.NoError(t, err)
		want[name] = "first"
	}
	const moreThanAPage = 510
	for i := range moreThanAPage {
		create(fmt.Sprint("listed-", i))
	}
	for limit, count := range map[int64]int{0: moreThanAPage, 7: 7} {
		listed, err := configMaps.List(ctx, metav1.ListOptions{Limit: limit})
		require.NoError(t, err)
		require.Len(t, listed, count)
	}
	cache := configMaps.ListCache()
	_, filled := cache.List()
	require.False(t, filled)
	go cache.Run(ctx)
	matches := func(t *assert.CollectT) {
		objects, filled := cache.List()
		require.True(t, filled)
		got := map[string]string{}
		for _, object := range objects {
			got[object.Name] = object.Data["k"]
		}
		assert.Equal(t, want, got)
	}
	require.EventuallyWithT(t, matches, 2*time.Minute, 20*time.Millisecond)

	create("watched")
	_, err = configMaps.MergePatch(ctx, "listed-0", corev1.ConfigMap{Data: map[string]string{"k": "second"}})
	require.NoError(t, err)
	want["listed-0"] = "second"
	require.NoError(t, configMaps.Delete(ctx, "listed-1", ""))
	delete(want, "listed-1")
	require.EventuallyWithT(t, matches, 2*time.Minute, 20*time.Millisecond)
}
