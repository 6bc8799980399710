package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/safety/replicas"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
)

// BenchmarkReplicaChecks times the three checks of one node's turn, beside three that read all of Longhorn's objects.
// The node has the 75 replicas that are its share of 5,000 volumes on 200 nodes.
func BenchmarkReplicaChecks(b *testing.B) {
	const nodes, here, checks, longhorn = 200, 75, 3, "apiVersion: longhorn.io/"
	ctx := b.Context()
	plane, err := controlplane.Start(ctx, controlplane.Options{})
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, plane.Stop()) })
	require.NoError(b, controlplane.InstallNeighbourCRDs(ctx, plane.Config()))
	clients := kubernetes.NewForConfigOrDie(plane.Config())
	client, err := kube.NewClient(plane.Config())
	require.NoError(b, err)
	for i := range nodes {
		_, err := clients.CoreV1().Nodes().Create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i+1), Labels: map[string]string{"harvesterhci.io/managed": "true"}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		}, metav1.CreateOptions{})
		require.NoError(b, err)
	}
	createBallast(b, clients, longhorn, here, func(_, replica int) int { return replica + 1 })

	measure := func(b *testing.B, read func() (replicas.Storage, error)) float64 {
		began := time.Now()
		for range checks {
			storage, err := read()
			require.NoError(b, err)
			// With node-2 away too, each of the volumes is short, which shows that the check has seen it.
			require.Len(b, storage.Blockers("node-1", sets.New("node-2"), nil), here)
		}
		return time.Since(began).Seconds()
	}
	created := here
	for _, volumes := range []int{500, 5000} {
		b.Run(fmt.Sprint("volumes=", volumes), func(b *testing.B) {
			createBallast(b, clients, longhorn, volumes-created, func(i, replica int) int { return (i+replica)%(nodes-1) + 2 })
			created = volumes
			// A cluster's API server has its caches filled. This one fills them at the first list.
			own := func() (replicas.Storage, error) { return replicas.ReadNode(ctx, client, "node-1") }
			measure(b, own)
			figures(b, map[string]float64{
				"checks-s":      measure(b, own),
				"listing-all-s": measure(b, func() (replicas.Storage, error) { return replicas.Read(ctx, client) }),
			})
		})
	}
}
