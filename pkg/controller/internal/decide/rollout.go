package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/harvester/upgrade-manager/pkg/controller/internal/timers"
	"github.com/harvester/upgrade-manager/pkg/internal/contract"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/rancher"
	"github.com/harvester/upgrade-manager/pkg/internal/record"
)

// RequestRollout sets the version, generation and strategy that make Rancher upgrade every node with
// our hooks (safety rule 6). Rancher must get them in one write.
func RequestRollout(cluster *foreign.ProvisioningCluster, rec *record.Record) {
	drain := foreign.DrainOptions{
		Enabled: true, Force: true, IgnoreDaemonSets: true, DeleteEmptyDirData: true,
		PreDrainHooks:  []foreign.DrainHook{{Annotation: contract.PreHookAnnotation}},
		PostDrainHooks: []foreign.DrainHook{{Annotation: contract.PostHookAnnotation}},
	}
	config := cmp.Or(cluster.Spec.RKEConfig, &foreign.RKEConfig{})
	// An operator may raise the generation further, to have Rancher go round again.
	config.ProvisionGeneration = max(config.ProvisionGeneration, *rec.Generation)
	config.UpgradeStrategy = &foreign.UpgradeStrategy{
		// Rancher takes the workers that we mark whatever their number, and then picks none itself.
		ControlPlaneConcurrency: "1", WorkerConcurrency: "1",
		ControlPlaneDrainOptions: drain, WorkerDrainOptions: drain,
	}
	cluster.Spec.RKEConfig, cluster.Spec.KubernetesVersion = config, rec.Release.Kubernetes
}

// RolloutRequested reports whether RequestRollout would change nothing.
func RolloutRequested(cluster *foreign.ProvisioningCluster, rec *record.Record) bool {
	wanted := cluster.DeepCopy()
	RequestRollout(wanted, rec)
	return equality.Semantic.DeepEqual(cluster.Spec, wanted.Spec)
}

// HasHooks reports whether every drain of the cluster calls both of our hooks.
func HasHooks(cluster *foreign.ProvisioningCluster) bool {
	if cluster.Spec.RKEConfig == nil || cluster.Spec.RKEConfig.UpgradeStrategy == nil {
		return false
	}
	strategy := cluster.Spec.RKEConfig.UpgradeStrategy
	return hooked(strategy.ControlPlaneDrainOptions) && hooked(strategy.WorkerDrainOptions)
}

func hooked(drain foreign.DrainOptions) bool {
	return slices.Contains(drain.PreDrainHooks, foreign.DrainHook{Annotation: contract.PreHookAnnotation}) &&
		slices.Contains(drain.PostDrainHooks, foreign.DrainHook{Annotation: contract.PostHookAnnotation})
}

// Rollout is what Rancher shows of the rollout that the record asks for. Cluster and Plane may be nil.
type Rollout struct {
	Record  *record.Record
	Cluster *foreign.ProvisioningCluster
	Plane   *foreign.ControlPlane
}

// seen reports whether what the RKEControlPlane says is of this rollout. The Cluster's own
// conditions lag, and are still true just after the rollout has been asked for.
func (r Rollout) seen() bool {
	if r.Cluster == nil || r.Cluster.Spec.RKEConfig == nil || r.Plane == nil || r.Record.Generation == nil {
		return false
	}
	return r.Plane.Status.ObservedGeneration == r.Plane.Generation &&
		r.Plane.Spec.KubernetesVersion == r.Record.Release.Kubernetes &&
		r.Plane.Spec.ProvisionGeneration >= max(*r.Record.Generation, r.Cluster.Spec.RKEConfig.ProvisionGeneration)
}

// Tier returns the tier that Rancher is at, or zero if it is Ready or has named none for a minute with no management
// node away. Between two nodes, and after a pause or a change, the planner names none and goes through every tier again.
func (r Rollout) Tier(nodes []*Node, t *timers.Timers) rancher.Tier {
	wait := rancher.WaitOf(r.Plane)
	if r.seen() && (wait.Tier != 0 || wait.Message == "") {
		return wait.Tier
	}
	serverAway := slices.ContainsFunc(nodes, func(n *Node) bool { return n.Etcd && n.HoldsSlot() })
	if wait.Paused() || serverAway || !t.Lasted("Rancher to name a tier", time.Minute) {
		return rancher.Bootstrap
	}
	return 0
}

// Applied reports whether Rancher has given every node its new plan. It does not wait for the
// Machines' health, which may never come and has no bearing on the hooks.
func (r Rollout) Applied(t *timers.Timers) bool {
	// Another of Rancher's handlers sets observedGeneration too, so a complaint may be from before the planner's pass.
	const plannerPass = 10 * time.Second
	switch {
	case !r.seen():
		return false
	case rancher.WaitOf(r.Plane).Complaint():
		return t.Lasted(fmt.Sprint("Rancher's complaint at generation ", r.Plane.Generation), plannerPass)
	}
	return r.Plane.Status.Conditions.Get("Ready").True() && r.Plane.Status.AppliedSpec == r.Plane.Spec
}
