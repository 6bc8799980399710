package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/utils/ptr"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

func requestedRollout() Rollout {
	r := Rollout{Record: &record.Record{Generation: ptr.To(1), Release: target}, Cluster: &foreign.ProvisioningCluster{}, Plane: &foreign.ControlPlane{}}
	RequestRollout(r.Cluster, r.Record)
	r.Plane.Spec = foreign.ControlPlaneSpec{KubernetesVersion: target.Kubernetes, ProvisionGeneration: 1}
	return r
}

func TestAComplaintEndsTheRolloutOnlyIfItOutlastsThePlannersPass(t *testing.T) {
	clock, timers := stoppedClock()
	r := requestedRollout()
	r.Plane.Status.Conditions = foreign.Conditions{{Type: "Ready", Status: "Unknown", Message: "non-ready worker machine(s) m-1"}}
	assert.False(t, r.Applied(timers))

	clock.SetTime(noon.Add(time.Minute))
	assert.True(t, r.Applied(timers))

	r.Plane.Generation, r.Plane.Status.ObservedGeneration = 2, 2
	assert.False(t, r.Applied(timers), "it may be from before this change")
}

func TestAPlannerThatNamesNoTierMayBeAtTheFirst(t *testing.T) {
	for name, c := range map[string]struct {
		says, nodes  string
		changed      bool
		first, later rancher.Tier
	}{
		"at the workers":       {says: "draining worker node(s) m-3: draining node", first: rancher.Worker, later: rancher.Worker},
		"between two nodes":    {says: "m-1", first: rancher.Bootstrap},
		"with a change unseen": {says: "draining worker node(s) m-3: draining node", changed: true, first: rancher.Bootstrap},
		"paused":               {says: "CAPI cluster or RKEControlPlane is paused", first: rancher.Bootstrap, later: rancher.Bootstrap},
		"in a server's turn":   {says: "KDM release data is empty", nodes: "M1:rebooting w1:asked", first: rancher.Bootstrap, later: rancher.Bootstrap},
		"with nothing to do":   {},
	} {
		clock, timers := stoppedClock()
		r := requestedRollout()
		r.Plane.Status.Conditions = foreign.Conditions{{Type: "Ready", Status: "Unknown", Message: c.says}}
		if c.changed {
			r.Plane.Generation++
		}
		assert.Equal(t, c.first, r.Tier(nodesAt(c.nodes), timers), name)
		clock.SetTime(noon.Add(time.Minute))
		assert.Equal(t, c.later, r.Tier(nodesAt(c.nodes), timers), "%s, a minute later", name)
	}
}

func TestAReadyControlPlaneCountsOnlyForThisRollout(t *testing.T) {
	for name, c := range map[string]struct {
		change func(Rollout)
		want   bool
	}{
		"as asked":                  {func(Rollout) {}, true},
		"ready on the old spec":     {func(r Rollout) { r.Plane.Status.AppliedSpec.ProvisionGeneration = 0 }, false},
		"the change is not seen":    {func(r Rollout) { r.Plane.Generation++ }, false},
		"the operator asked again":  {func(r Rollout) { r.Cluster.Spec.RKEConfig.ProvisionGeneration++ }, false},
		"nothing has been asked":    {func(r Rollout) { r.Record.Generation = nil }, false},
		"the planner is still busy": {func(r Rollout) { r.Plane.Status.Conditions[0].Status = "Unknown" }, false},
	} {
		_, timers := stoppedClock()
		r := requestedRollout()
		r.Plane.Status.Conditions, r.Plane.Status.AppliedSpec = foreign.Conditions{{Type: "Ready", Status: "True"}}, r.Plane.Spec
		c.change(r)
		assert.Equal(t, c.want, r.Applied(timers), name)
	}
}

func TestTheRequestKeepsARaisedGenerationAndBringsBackTheHooks(t *testing.T) {
	r := requestedRollout()
	r.Cluster.Spec.RKEConfig.ProvisionGeneration = 5
	assert.True(t, RolloutRequested(r.Cluster, r.Record))

	r.Cluster.Spec.RKEConfig.UpgradeStrategy.WorkerDrainOptions.PostDrainHooks = nil
	assert.False(t, HasHooks(r.Cluster))
	assert.False(t, RolloutRequested(r.Cluster, r.Record))

	RequestRollout(r.Cluster, r.Record)
	assert.True(t, HasHooks(r.Cluster))
	assert.Equal(t, 5, r.Cluster.Spec.RKEConfig.ProvisionGeneration)
}
