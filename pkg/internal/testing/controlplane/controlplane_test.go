package controlplane_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

const manifests = `
# An empty document is skipped.
---
apiVersion: harvesterhci.io/v1beta1
kind: Setting
metadata: {name: server-version}
value: v1.7.1
---
apiVersion: batch/v1
kind: Job
metadata: {name: probe, namespace: harvester-system}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: probe, image: probe, resources: {requests: {memory: 2Gi}}, securityContext: {privileged: true}}]
`

func TestControlPlane(t *testing.T) {
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		testenv.Program(t, program)
	}
	ctx := t.Context()
	plane, err := controlplane.Start(ctx, controlplane.Options{ControllerManager: true, Scheduler: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	client := kubernetes.NewForConfigOrDie(plane.Config())
	require.NoError(t, controlplane.InstallNeighbourCRDs(ctx, plane.Config()))
	require.NoError(t, controlplane.Apply(ctx, plane.Config(), []byte(manifests)))

	t.Run("controllers run", func(t *testing.T) {
		require.Eventually(t, func() bool {
			pods, err := client.CoreV1().Pods("harvester-system").List(ctx, metav1.ListOptions{})
			return err == nil && len(pods.Items) == 1
		}, 3*time.Minute, 100*time.Millisecond)
	})

	t.Run("the scheduler counts resources", func(t *testing.T) {
		addNode := func(name, memory string) {
			_, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: name},
				Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"pods": resource.MustParse("1"), "memory": resource.MustParse(memory)}},
			}, metav1.CreateOptions{})
			require.NoError(t, err)
		}
		await := func(node, message string) {
			require.EventuallyWithT(t, func(t *assert.CollectT) {
				pods, err := client.CoreV1().Pods("harvester-system").List(ctx, metav1.ListOptions{})
				require.NoError(t, err)
				require.Len(t, pods.Items, 1)
				assert.Equal(t, node, pods.Items[0].Spec.NodeName)
				assert.Contains(t, fmt.Sprint(pods.Items[0].Status.Conditions), message)
			}, 3*time.Minute, 100*time.Millisecond)
		}
		addNode("small", "1Gi")
		await("", "1 Insufficient memory")
		addNode("large", "2Gi")
		await("large", "PodScheduled")
	})

	t.Run("RBAC is on", func(t *testing.T) {
		config := plane.Config()
		config.Impersonate.UserName = "nobody"
		_, err := kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		assert.True(t, apierrors.IsForbidden(err), "got %v", err)
	})

	t.Run("an unknown kind is named", func(t *testing.T) {
		err := controlplane.Apply(ctx, plane.Config(), []byte("{apiVersion: v1, kind: Gadget, metadata: {name: a}}"))
		assert.ErrorContains(t, err, "apply Gadget a")
	})

	t.Run("a folder without CRDs cannot pass for the real ones", func(t *testing.T) {
		t.Setenv("UPSTREAM_CRDS", t.TempDir())
		assert.ErrorContains(t, controlplane.InstallNeighbourCRDs(ctx, plane.Config()), "holds no CRD")
	})

	t.Run("objects survive a restart", func(t *testing.T) {
		require.NoError(t, plane.RestartAPIServer(ctx))
		setting, err := client.RESTClient().Get().AbsPath("/apis/harvesterhci.io/v1beta1/settings/server-version").DoRaw(ctx)
		require.NoError(t, err)
		assert.Contains(t, string(setting), `"value":"v1.7.1"`)
	})

	t.Run("Stop leaves nothing behind", func(t *testing.T) {
		require.NoError(t, plane.Stop())
		_, err := client.ServerVersion()
		assert.Error(t, err)
		assert.NoFileExists(t, plane.Kubeconfig())
		assert.Error(t, plane.RestartAPIServer(ctx))
	})
}

func TestStartQuotesTheLogOfAProgramThatEnds(t *testing.T) {
	tools := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(tools, "etcd"), []byte("#!/bin/sh\necho disk is full\nexit 1\n"), 0o700))
	t.Setenv("UPGRADE_TOOLS_DIR", tools)

	_, err := controlplane.Start(t.Context(), controlplane.Options{Dir: t.TempDir()})

	assert.ErrorContains(t, err, "etcd ended (exit status 1):\ndisk is full")
}
