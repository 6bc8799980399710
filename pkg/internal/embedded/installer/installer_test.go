package installer

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/harvester/upgrade-manager/deploy"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

const patience, tick = 2 * time.Minute, 50 * time.Millisecond

// The cluster has no garbage collector, so what an anchor owned stays to be looked at.
func TestInstaller(t *testing.T) {
	testenv.Program(t, "etcd")
	testenv.Program(t, "kube-apiserver")
	ctx := t.Context()
	plane, err := controlplane.Start(ctx, controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	config := plane.Config()
	require.NoError(t, controlplane.InstallNeighbourCRDs(ctx, config))
	crd, err := deploy.Charts.ReadFile(chartDir + "/templates/management.harvesterhci.io_upgradeplans.yaml")
	require.NoError(t, err)
	require.NoError(t, controlplane.Apply(ctx, config, crd))

	client, get := kubernetes.NewForConfigOrDie(config), metav1.GetOptions{}
	accounts := client.CoreV1().ServiceAccounts(contract.HarvesterNamespace)
	restarted := func() *Installer {
		s, err := New(config, testSettings)
		require.NoError(t, err)
		return s
	}
	live := restarted().client
	account := func(name string) *corev1.ServiceAccount {
		found, err := accounts.Get(ctx, name, get)
		require.NoError(t, err)
		return found
	}
	anchored := func() bool {
		role, err := kube.ClusterRoles.In(live, "").Find(ctx, ownerName)
		return role != nil || err != nil
	}
	provideManager := func() {
		_, err := restarted().ProvideManager(ctx, "plan", DedicatedManager{Image: "toolkit:hotfix", Replicas: 2})
		require.NoError(t, err)
	}

	t.Run("what the add-on installed is left alone", func(t *testing.T) {
		theirs, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: contract.ClusterServiceAccount}}, metav1.CreateOptions{})
		require.NoError(t, err)
		require.NoError(t, restarted().ProvideAccounts(ctx, "plan"))
		assert.Equal(t, theirs, account(contract.ClusterServiceAccount))
		assert.NotNil(t, ownerOf(account(contract.NodeServiceAccount)))
	})

	t.Run("what an earlier anchor owned is made anew", func(t *testing.T) {
		doomed := account(contract.NodeServiceAccount)
		require.NoError(t, kube.ClusterRoles.In(live, "").Delete(ctx, ownerName, ""))
		require.NoError(t, restarted().ProvideAccounts(ctx, "plan"))
		fresh := account(contract.NodeServiceAccount)
		assert.NotEqual(t, doomed.UID, fresh.UID)
		assert.NotEqual(t, ownerOf(doomed).UID, ownerOf(fresh).UID)
	})

	t.Run("a dedicated manager keeps its certificate and fails open", func(t *testing.T) {
		provideManager()
		webhooks := client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
		first, err := webhooks.Get(ctx, chartName, get)
		require.NoError(t, err)
		provideManager()
		second, err := webhooks.Get(ctx, chartName, get)
		require.NoError(t, err)
		assert.Equal(t, first, second)
		require.NotEmpty(t, second.Webhooks)
		for _, webhook := range second.Webhooks {
			assert.Equal(t, admissionregistrationv1.Ignore, *webhook.FailurePolicy)
		}
		deployment, err := kube.Deployments.In(live, contract.HarvesterNamespace).Get(ctx, deploymentName)
		require.NoError(t, err)
		container := deployment.Spec.Template.Spec.Containers[0]
		assert.Equal(t, "toolkit:hotfix", container.Image)
		assert.Subset(t, container.Args, []string{"--dedicated", "--heal=false", "--toolkit-image=registry:5000/toolkit:v1"})
	})

	t.Run("the two managers take turns", func(t *testing.T) {
		records := record.NewStore(live)
		upgrade, err := records.Create(ctx, record.Record{})
		require.NoError(t, err)
		running, stop := context.WithCancel(ctx)
		defer stop()
		var embedded, dedicated atomic.Bool
		controllers := func(active *atomic.Bool) func(context.Context) error {
			return func(ctx context.Context) error {
				active.Store(true)
				<-ctx.Done()
				active.Store(false)
				return nil
			}
		}
		ended, host := make(chan error), restarted()
		go func() { ended <- host.RunEmbedded(running, controllers(&embedded)) }()
		require.Eventually(t, embedded.Load, patience, tick, "a dedicated manager that has never come up must not be waited for")

		go func() { ended <- RunDedicated(running, config, "only-replica", controllers(&dedicated)) }()
		deployments := kube.Deployments.In(live, contract.HarvesterNamespace)
		// As after an eviction: it has been available, and is not now.
		_, err = deployments.MergePatch(ctx, deploymentName,
			json.RawMessage(`{"status":{"conditions":[{"type":"Progressing","status":"True","reason":"NewReplicaSetAvailable"}]}}`), "status")
		require.NoError(t, err)
		require.Eventually(t, func() bool { return dedicated.Load() && !embedded.Load() }, patience, tick)

		require.NoError(t, controlplane.Apply(ctx, config, []byte(`
apiVersion: management.harvesterhci.io/v1beta1
kind: UpgradePlan
metadata: {name: plan, finalizers: [`+contract.Finalizer+`]}
spec: {version: v1.8.0}`)))
		isOver := func() bool {
			over, err := upgradeIsOver(ctx, live)
			require.NoError(t, err)
			return over
		}
		plans := kube.UpgradePlans.In(live, "")
		require.NoError(t, records.Delete(ctx, upgrade))
		assert.False(t, isOver(), "the plan's last status has yet to be written")
		_, err = plans.MergePatch(ctx, "plan", json.RawMessage(`{"status":{"currentPhase":"Succeeded","conditions":[
			{"type":"Available","status":"False","reason":"Executed","message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`), "status")
		require.NoError(t, err)
		assert.False(t, isOver(), "the plan could never be deleted")
		assert.True(t, anchored())
		_, err = plans.MergePatch(ctx, "plan", json.RawMessage(`{"metadata":{"finalizers":null}}`))
		require.NoError(t, err)
		require.Eventually(t, func() bool { return !anchored() }, patience, tick)
		assert.False(t, dedicated.Load() || embedded.Load())

		require.NoError(t, deployments.Delete(ctx, deploymentName, ""))
		require.Eventually(t, embedded.Load, patience, tick)
		stop()
		assert.NoError(t, <-ended)
		assert.NoError(t, <-ended)
	})
}
