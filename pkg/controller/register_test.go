package controller

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/deploy"
	"github.com/harvester/upgrade-manager/pkg/controller/internal/election"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

const patience, tick = 3 * time.Minute, 50 * time.Millisecond

func TestRegisterRefusesOptionsThatCannotWork(t *testing.T) {
	assert.ErrorContains(t, Register(t.Context(), nil, Options{ToolkitImage: "toolkit"}), "connection")
	assert.ErrorContains(t, Register(t.Context(), &rest.Config{}, Options{}), "toolkit image")
	assert.ErrorContains(t, Register(t.Context(), &rest.Config{}, Options{ToolkitImage: "toolkit", Patience: -1}), "negative")
}

func TestRegisterInsideAnotherProgram(t *testing.T) {
	testenv.Program(t, "etcd")
	testenv.Program(t, "kube-apiserver")
	ctx := t.Context()
	plane, err := controlplane.Start(ctx, controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	config := plane.Config()
	require.NoError(t, controlplane.InstallNeighbourCRDs(ctx, config))
	client, err := kube.NewClient(config)
	require.NoError(t, err)

	leases := kube.Kind[coordinationv1.Lease]{Group: coordinationv1.GroupName, Version: "v1", Resource: "leases"}.In(client, contract.HarvesterNamespace)
	holder := func() string {
		if lease, _ := leases.Find(ctx, election.LeaseName); lease != nil {
			return ptr.Deref(lease.Spec.HolderIdentity, "")
		}
		return ""
	}
	setHolder := func(identity string) {
		_, err := leases.MergePatch(ctx, election.LeaseName, json.RawMessage(`{"spec":{"holderIdentity":"`+identity+`","leaseDurationSeconds":3600}}`))
		require.NoError(t, err)
	}
	awaitHolder := func(identity string) {
		require.Eventually(t, func() bool { return holder() == identity }, patience, tick)
	}

	t.Run("it waits for its CRD", func(t *testing.T) {
		host, stop := context.WithCancel(ctx)
		defer stop()
		require.NoError(t, Register(host, config, Options{ToolkitImage: "toolkit", Identity: "host", Embedded: true}))
		awaitHolder("host")
		crd, err := deploy.Charts.ReadFile("charts/harvester-upgrade-manager/templates/management.harvesterhci.io_upgradeplans.yaml")
		require.NoError(t, err)
		require.NoError(t, controlplane.Apply(ctx, config, append(crd, `
---
apiVersion: management.harvesterhci.io/v1beta1
kind: UpgradePlan
metadata: {name: plan}
spec: {version: v1.8.0}`...)))
		require.Eventually(t, func() bool {
			plan, _ := kube.UpgradePlans.In(client, "").Find(ctx, "plan")
			return plan != nil && plan.Status.CurrentPhase != ""
		}, patience, tick)
		stop()
		awaitHolder("")
	})

	t.Run("losing the Lease ends only the term, and leaves the Lease to its holder", func(t *testing.T) {
		host, stop := context.WithCancel(ctx)
		defer stop()
		terms, ended := make(chan context.Context, 2), make(chan error)
		go func() {
			ended <- election.Run(host, config, "first", func(context.Context) (election.Lead, error) {
				return func(term context.Context) error { terms <- term; <-term.Done(); return nil }, nil
			})
		}()
		term := <-terms
		setHolder("other")
		<-term.Done()
		assert.Equal(t, "other", holder())

		setHolder("")
		<-terms
		// It stops before it can have noticed.
		setHolder("other")
		stop()
		require.NoError(t, <-ended)
		assert.Equal(t, "other", holder())
	})
}
