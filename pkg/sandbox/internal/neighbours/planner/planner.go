// Package planner stands in for Rancher's provisioning: the planner that decides
// which node is next, the handler that drains it, and each node's agent.
package planner

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// Hosts is the part of rancher-system-agent that touches a host.
type Hosts interface {
	// InstallRKE2 returns once the node has restarted on that version.
	InstallRKE2(ctx context.Context, node, version string) error
}

// Register adds the stand-in's loops to the cluster.
func Register(cluster *standin.Cluster, s *scenario.Scenario, hosts Hosts) error {
	p := &planner{scenario: s, drainedAgain: map[string]bool{}, undrained: map[string]string{}}
	loop := cluster.NewLoop("planner", p.sync)
	p.members = watchMembers(loop)
	p.controlPlanes = standin.Watch[controlPlane](loop, controlPlaneKind)
	p.capiClusters = standin.Watch[standin.CAPICluster](loop, standin.CAPIClusters)

	registerProvisioning(cluster, s.Rancher)
	registerAgents(cluster, s.Rancher, hosts)
	return registerDrainHandler(cluster)
}

type planner struct {
	members
	scenario      *scenario.Scenario
	controlPlanes *standin.Store[controlPlane]
	capiClusters  *standin.Store[standin.CAPICluster]
	// drainedAgain holds the Machines whose plan has been changed a second time.
	drainedAgain map[string]bool
	// undrained has the hash of the plan that a machine got with no drain.
	undrained map[string]string
}

// progress is what a member waits for; the zero value means that it is up to date.
type progress struct{ verb, detail string }

func (p *planner) sync(ctx context.Context) error {
	plane := p.controlPlanes.Get(standin.FleetLocal, standin.LocalCluster)
	if capi := p.capiClusters.Get(standin.FleetLocal, standin.LocalCluster); plane == nil || capi == nil || capi.Spec.Paused {
		return nil
	}
	waiting, err := p.rollOut(ctx, plane)
	if err != nil {
		return err
	}
	_, err = p.controlPlanes.UpdateStatus(ctx, plane, func(plane *controlPlane) {
		status := &plane.Status
		status.Ready, status.Initialized, status.ObservedGeneration = true, true, plane.Generation
		condition := standin.Condition{Status: metav1.ConditionUnknown, Reason: "Waiting", Message: waiting}
		if waiting == "" {
			condition = standin.Condition{Status: metav1.ConditionTrue}
			status.AppliedSpec = &plane.Spec
		}
		for _, condition.Type = range []string{"Ready", "Reconciled"} {
			status.Conditions.Put(condition)
		}
	})
	return err
}

// rollOut advances the first tier that is not up to date, and says what that waits for.
func (p *planner) rollOut(ctx context.Context, plane *controlPlane) (string, error) {
	if version := plane.Spec.KubernetesVersion; version != p.scenario.Source().Kubernetes && version != p.scenario.Release.Kubernetes {
		return "release data not found for version " + version, nil
	}
	for _, tier := range tiers(p.list(), plane.Spec.UpgradeStrategy, p.scenario.Rancher.ExtraDrains == 0) {
		if waiting, err := p.rollOutTier(ctx, plane, tier); waiting != "" || err != nil {
			return waiting, err
		}
	}
	return "", nil
}

func (p *planner) rollOutTier(ctx context.Context, plane *controlPlane, tier tier) (string, error) {
	free, err := tier.slots()
	if err != nil {
		return "", err
	}
	free += p.scenario.Rancher.ExtraDrains
	plans := make([]nodePlan, len(tier.members))
	for i, m := range tier.members {
		plans[i] = p.planFor(m, plane)
		if holdsSlot(m, plans[i]) {
			free--
		}
	}

	var first progress
	var machines []string
	for i, m := range tier.members {
		var state progress
		switch {
		case hasPlan(m, plans[i]):
			state, err = p.finish(ctx, m, plans[i])
		case holdsSlot(m, plans[i]):
			state, err = p.deliver(ctx, m, plans[i], tier.options)
		case free > 0:
			free--
			state, err = p.deliver(ctx, m, plans[i], tier.options)
		default:
			continue // another member holds the slot, and is reported
		}
		if err != nil {
			return "", err
		}
		if first == (progress{}) {
			first = state
		}
		if state != (progress{}) && state.verb == first.verb {
			machines = append(machines, m.machine)
		}
	}
	if len(machines) == 0 {
		return "", nil
	}
	return fmt.Sprintf("%s %s node(s) %s: %s", first.verb, tier.name, strings.Join(machines, ","), first.detail), nil
}

func hasPlan(m member, plan nodePlan) bool {
	return bytes.Equal(m.secret.Data[planKey], plan.encode())
}

func holdsSlot(m member, plan nodePlan) bool {
	return !m.applied() || m.inProtocol() || hasPlan(m, plan) && !m.healthy()
}

func (p *planner) planFor(m member, plane *controlPlane) nodePlan {
	plan := nodePlan{KubernetesVersion: plane.Spec.KubernetesVersion, DrainHash: plane.Spec.drainHash()}
	rollingOut := plane.Status.AppliedSpec != nil && plane.Status.AppliedSpec.drainHash() != plan.DrainHash
	if rollingOut && hasPlan(m, plan) && !holdsSlot(m, plan) && listed(m, p.scenario.Rancher.DrainAgain) {
		p.drainedAgain[m.machine] = true
	}
	if p.drainedAgain[m.machine] {
		plan.DrainHash = standin.Digest(plan.DrainHash)
	}
	return plan
}

func listed(m member, nodes []string) bool {
	return m.node != nil && slices.Contains(nodes, m.node.Name)
}

// deliver has the node drained if the new plan calls for it, and then hands the plan to its agent.
func (p *planner) deliver(ctx context.Context, m member, plan nodePlan, options drainOptions) (progress, error) {
	if len(p.machines.List()) == 1 {
		options.Enabled = false
	}
	if p.needsDrain(m, plan, options) {
		token, err := json.Marshal(options)
		if err != nil {
			return progress{}, err
		}
		if m.secret.Annotations[drainAnnotation] != string(token) || m.secret.Annotations[drainDoneAnnotation] != string(token) {
			return progress{"draining", drainErrorOr(m, "draining node")}, p.annotate(ctx, m, drainAnnotation, string(token))
		}
	}
	return progress{"configuring", "waiting for plan to be applied"}, p.setData(ctx, m, planKey, plan.encode())
}

func (p *planner) needsDrain(m member, plan nodePlan, options drainOptions) bool {
	appliedHash := decodePlan(m.secret.Data[appliedPlanKey]).DrainHash
	return m.node != nil && appliedHash != "" && appliedHash != plan.DrainHash &&
		(options.Enabled || len(options.PreDrainHooks)+len(options.PostDrainHooks) > 0) &&
		!p.skipsHooks(m, plan)
}

// skipsHooks plays a node whose last plan had no drain hash. The plan that it gets so has one,
// so the next is drained as usual.
func (p *planner) skipsHooks(m member, plan nodePlan) bool {
	if !listed(m, p.scenario.Rancher.SkipHooks) {
		return false
	}
	if p.undrained[m.machine] == "" {
		p.undrained[m.machine] = plan.DrainHash
	}
	return p.undrained[m.machine] == plan.DrainHash
}

// finish asks for the uncordon once the plan is applied, whichever kubelet the Node shows.
func (p *planner) finish(ctx context.Context, m member, plan nodePlan) (progress, error) {
	switch {
	case !m.applied():
		return progress{"configuring", "waiting for plan to be applied"}, nil
	case !m.healthy():
		return progress{"configuring", "waiting for probes: " + strings.Join(m.failingProbes(), ", ")}, nil
	case m.inProtocol():
		return progress{"uncordoning", drainErrorOr(m, "waiting for uncordon to finish")},
			p.annotate(ctx, m, uncordonAnnotation, m.secret.Annotations[drainAnnotation])
	case m.node != nil && versionCore(m.node.Status.NodeInfo.KubeletVersion) != versionCore(plan.KubernetesVersion):
		return progress{"configuring", "waiting for kubelet to update"}, nil
	}
	return progress{}, nil
}

func drainErrorOr(m member, detail string) string {
	if text := m.secret.Annotations[drainErrorAnnotation]; text != "" && !strings.Contains(text, "error trying to reach service") {
		return text
	}
	return detail
}

// versionCore keeps major, minor and patch.
func versionCore(version string) string {
	if i := strings.IndexAny(version, "-+"); i >= 0 {
		return version[:i]
	}
	return version
}
