package node

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/testing/controlplane"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/fixture"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const pinnedVM = `
{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: %[1]s, namespace: default},
  spec: {runStrategy: RerunOnFailure, template: {spec: {domain: {devices: {}}}}}}
---
{apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, metadata: {name: %[1]s, namespace: default, labels: {kubevirt.io/nodeName: %[1]s}},
  spec: {domain: {devices: {}}, evictionStrategy: None}}`

// disruptions counts what a Job has done that an abort must prevent.
type disruptions struct{ agentReleases, vmStops, rke2Requests, osWrites, rebootsArmed int }

// watchedRig is a rig whose node has a VM, and whose pods' disruptions are counted.
type watchedRig struct {
	*rig
	vmStops, rke2Requests atomic.Int32
}

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) { return t(request) }

func newWatchedRig(t *testing.T, withVM bool) *watchedRig {
	r := &watchedRig{rig: newRig(t, "v1.8.2", "v1.9.0", fixture.Release("v1.9.0"))}
	r.run(holdAgent)
	if withVM {
		require.NoError(t, controlplane.Apply(t.Context(), cluster.Config(), fmt.Appendf(nil, pinnedVM, r.settings.NodeName)))
	}
	_, err := foreign.ProvisioningClusters.In(client, contract.FleetNamespace).MergePatch(t.Context(), foreign.LocalCluster,
		kube.Untyped{"spec": kube.Untyped{"kubernetesVersion": "v1.34.0+rke2r1"}})
	require.NoError(t, err)

	r.wrap = func(next http.RoundTripper) http.RoundTripper {
		return transport(func(request *http.Request) (*http.Response, error) {
			if request.Method == http.MethodPatch && strings.HasSuffix(request.URL.Path, "/clusters/local") {
				r.rke2Requests.Add(1)
			}
			if path.Base(request.URL.Path) != "stop" {
				return next.RoundTrip(request)
			}
			r.vmStops.Add(1)
			return httptest.NewRecorder().Result(), foreign.VMIs.In(client, "default").Delete(request.Context(), r.settings.NodeName, "")
		})
	}
	return r
}

func (r *watchedRig) disruptions() disruptions {
	return disruptions{
		agentReleases: len(r.host.Commands("systemctl restart rancher-system-agent")),
		vmStops:       int(r.vmStops.Load()), rke2Requests: int(r.rke2Requests.Load()),
		osWrites: len(r.host.Commands("elemental")), rebootsArmed: len(r.host.Commands("systemctl restart upgrade-reboot")),
	}
}

// stopWhenCalledOff plays the manager, which stops a Job that goes no further.
type stopWhenCalledOff context.CancelFunc

func (stopWhenCalledOff) Levels() []logrus.Level { return logrus.AllLevels }

func (stop stopWhenCalledOff) Fire(entry *logrus.Entry) error {
	if strings.Contains(entry.Message, "the plan has been called off") {
		stop()
	}
	return nil
}

// The manager is slow here: it lets the Job run on for as long as the Job will.
func TestAnAbortAtAnyStepDisruptsNothingMoreAndARetryFinishes(t *testing.T) {
	for name, test := range map[string]struct {
		of     subcommand
		withVM bool
	}{"pre-drain": {preDrain, true}, "post-drain": {postDrain, false}, "single-node-upgrade": {singleNode, true}} {
		t.Run(name, func(t *testing.T) {
			whole := newWatchedRig(t, test.withVM)
			whole.run(test.of)
			for i, next := range whole.steps(test.of) {
				r := newWatchedRig(t, test.withVM)
				r.handRecordTo("aborted-" + r.settings.NodeName)
				var atAbort disruptions
				abort := step.Step{Name: "abort", Run: func(ctx context.Context, job *step.Job) error {
					atAbort = r.disruptions()
					_, err := kube.UpgradePlans.In(client, "").MergePatch(ctx, job.PlanName,
						kube.Untyped{"metadata": kube.Untyped{"annotations": kube.Untyped{contract.AbortAnnotation: "true"}}})
					return err
				}}
				ctx, stop := context.WithCancel(t.Context())
				r.log.AddHook(stopWhenCalledOff(stop))
				assert.ErrorIs(t, r.runSteps(ctx, slices.Insert(r.steps(test.of), i, abort)), context.Canceled, next.Name)
				stop()
				assert.Equal(t, atAbort, r.disruptions(), "abort before %s", next.Name)

				r.handRecordTo("first")
				r.run(test.of)
				want, got := whole.disruptions(), r.disruptions()
				// Releasing the agent and arming the reboot are repeated by design.
				want.agentReleases, got.agentReleases = 0, 0
				assert.Equal(t, want, got, "retry after an abort before %s", next.Name)
				assert.Equal(t, whole.report(), r.report(), next.Name)
			}
		})
	}
}

func TestAPodThatIsStoppedInTheWriteLeavesAHostThatCanBoot(t *testing.T) {
	whole := usualRig(t)
	whole.run(postDrain)

	r := usualRig(t)
	ctx, terminate := context.WithCancel(t.Context())
	defer terminate()
	steps := r.steps(postDrain)
	write := &steps[slices.IndexFunc(steps, func(s step.Step) bool { return s.Name == contract.WriteOSStep })]
	run := write.Run
	write.Run = func(ctx context.Context, job *step.Job) error {
		defer terminate()
		return run(ctx, job)
	}
	require.ErrorIs(t, r.runSteps(ctx, steps), context.Canceled)

	want := whole.files()
	delete(want, rebootUnit)
	delete(want, "/tmp/upgrade-toolkit")
	assert.Equal(t, want, r.files())
}

func TestASingleNodeThatHasRebootedKeepsItsVMs(t *testing.T) {
	r := newWatchedRig(t, true)
	r.host.Boot("boot-2", "Harvester v1.9.0")
	r.run(singleNode)
	assert.Zero(t, r.disruptions().vmStops)
	assert.Equal(t, contract.RebootNotNeeded, r.report().Reboot)
}
