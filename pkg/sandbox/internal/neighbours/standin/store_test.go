package standin

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"
)

// offline returns a cluster whose server has nothing, so that a test plays the watch itself.
func offline() *Cluster {
	return &Cluster{client: fake.NewSimpleDynamicClient(scheme.Scheme), stores: map[storeKey]watcher{}}
}

func podAt(uid types.UID, revision string, finalizers ...string) *unstructured.Unstructured {
	pod := &unstructured.Unstructured{}
	pod.SetName("pod")
	pod.SetUID(uid)
	pod.SetResourceVersion(revision)
	pod.SetFinalizers(finalizers)
	return pod
}

func TestALateWatchDoesNotBringBackWhatTheStoreDeleted(t *testing.T) {
	pods := Client[corev1.Pod](offline(), Pods)
	watch := feed[corev1.Pod]{pods}
	require.NoError(t, watch.Add(podAt("first", "1")))
	read := pods.Get("", "pod")
	require.NoError(t, watch.Update(podAt("first", "2")))

	require.NoError(t, pods.Delete(t.Context(), read))
	assert.Empty(t, pods.List(), "though it changed after it was read")

	require.NoError(t, watch.Update(podAt("first", "3")))
	assert.Empty(t, pods.List())

	require.NoError(t, watch.Add(podAt("second", "5")))
	require.NoError(t, pods.Delete(t.Context(), read))
	require.Len(t, pods.List(), 1, "the name is free for another")

	require.NoError(t, pods.Delete(t.Context(), pods.Get("", "pod")))
	require.NoError(t, watch.Update(podAt("second", "6", "example.com/hold")))
	assert.Len(t, pods.List(), 1, "a finalizer keeps it")
}

func TestSettleLooksAgainAfterAChangeInMidPass(t *testing.T) {
	cluster := offline()
	var pods *Store[corev1.Pod]
	var seen int
	pods = Watch[corev1.Pod](cluster.NewLoop("reader", func(context.Context) error {
		seen = len(pods.List())
		return feed[corev1.Pod]{pods}.Add(podAt("first", "1"))
	}), Pods)

	require.NoError(t, cluster.Settle(t.Context()))

	assert.Equal(t, 1, seen)
}
