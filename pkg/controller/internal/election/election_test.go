package election

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// contender is a manager whose requests can be cut off, as they are when its token ends.
type contender struct {
	next       http.RoundTripper
	cut, leads atomic.Bool
	// looks counts its requests for the pod "evicted".
	looks atomic.Int32
}

func (c *contender) RoundTrip(r *http.Request) (*http.Response, error) {
	if c.cut.Load() {
		return nil, errors.New("the token has ended")
	}
	if strings.HasSuffix(r.URL.Path, "/pods/evicted") {
		c.looks.Add(1)
	}
	return c.next.RoundTrip(r)
}

func startContender(t *testing.T, admin *rest.Config, identity string) *contender {
	transport, err := rest.TransportFor(admin)
	require.NoError(t, err)
	c := &contender{next: transport}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Add(1)
	go func() {
		defer running.Done()
		assert.NoError(t, Run(t.Context(), &rest.Config{Host: admin.Host, Transport: c}, identity, func(context.Context) (Lead, error) {
			return func(term context.Context) error {
				c.leads.Store(true)
				<-term.Done()
				return nil
			}, nil
		}))
	}()
	return c
}

func TestAStandbyTakesOverOnceTheHoldersPodIsGone(t *testing.T) {
	const patience, tick, namespace = time.Minute, 10 * time.Millisecond, contract.HarvesterNamespace
	testenv.Program(t, "etcd")
	testenv.Program(t, "kube-apiserver")
	ctx := t.Context()
	plane, err := controlplane.Start(ctx, controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	require.NoError(t, controlplane.Apply(ctx, plane.Config(), []byte(`
{apiVersion: v1, kind: Namespace, metadata: {name: harvester-system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: harvester-system, name: default}}`)))
	admin := kubernetes.NewForConfigOrDie(plane.Config())
	pods, leases := admin.CoreV1().Pods(namespace), admin.CoordinationV1().Leases(namespace)
	_, err = pods.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "evicted"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "manager", Image: "manager"}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	evicted := startContender(t, plane.Config(), "evicted")
	require.Eventually(t, func() bool {
		lease, err := leases.Get(ctx, LeaseName, metav1.GetOptions{})
		return err == nil && lease.Annotations[podAnnotation] == "evicted"
	}, patience, tick)
	evicted.cut.Store(true)
	// The Lease cannot run out during the test.
	_, err = leases.Patch(ctx, LeaseName, types.MergePatchType, []byte(`{"spec":{"leaseDurationSeconds":3600}}`), metav1.PatchOptions{})
	require.NoError(t, err)

	standby := startContender(t, plane.Config(), "standby")
	require.Eventually(t, func() bool { return standby.looks.Load() >= 2 }, patience, tick)
	assert.False(t, standby.leads.Load(), "the silent holder may only be frozen")
	require.NoError(t, pods.Delete(ctx, "evicted", metav1.DeleteOptions{}))
	require.Eventually(t, standby.leads.Load, patience, tick)
}
