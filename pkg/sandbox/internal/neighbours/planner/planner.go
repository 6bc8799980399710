// Package planner stands in for Rancher's provisioning: the planner that decides
// which node is next, the handler that drains it, and each node's agent.
package planner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// Hosts is the part of rancher-system-agent that touches a host.
type Hosts interface {
	// InstallRKE2 returns once the node has restarted on that version.
	InstallRKE2(ctx context.Context, node, version string) error
	// AgentHeld reports whether the node's agent has been told not to restart RKE2.
	AgentHeld(node string) bool
}

// Register adds the stand-in's loops to the cluster.
func Register(cluster *standin.Cluster, s *scenario.Scenario, hosts Hosts) error {
	p := &planner{scenario: s, drainedAgain: map[string]bool{}}
	loop := cluster.NewLoop("planner", p.sync)
	p.loop, p.members = loop, watchMembers(loop)
	p.controlPlanes = standin.Watch[controlPlane](loop, controlPlaneKind)
	p.capiClusters = standin.Watch[standin.CAPICluster](loop, standin.CAPIClusters)

	registerProvisioning(cluster, s.Rancher)
	registerAgents(cluster, s.Rancher, hosts)
	return registerDrainHandler(cluster)
}

type planner struct {
	members
	loop          *standin.Loop
	scenario      *scenario.Scenario
	controlPlanes *standin.Store[controlPlane]
	capiClusters  *standin.Store[standin.CAPICluster]
	// drainedAgain holds the Machines whose plan has been changed a second time.
	drainedAgain map[string]bool
}

func (p *planner) sync(ctx context.Context) error {
	plane := p.controlPlanes.Get(standin.FleetLocal, standin.LocalCluster)
	capi := p.capiClusters.Get(standin.FleetLocal, standin.LocalCluster)
	if plane == nil || capi == nil {
		return nil
	}
	if err := p.collectSecrets(ctx); err != nil {
		return err
	}
	waiting, err := p.rollOut(ctx, plane, capi)
	if err != nil {
		return err
	}
	_, err = p.controlPlanes.UpdateStatus(ctx, plane, func(plane *controlPlane) {
		status := &plane.Status
		status.Ready, status.Initialized, status.ObservedGeneration = true, true, plane.Generation
		if waiting != "" {
			status.Conditions.Put(waitingFor("Ready", waiting))
			status.Conditions.Put(waitingFor(reconciled, "RKEControlPlane has not been fully reconciled yet"))
			return
		}
		status.AppliedSpec = &plane.Spec
		for _, condition := range []string{"Ready", "Stable", reconciled} {
			status.Conditions.Set(condition, true, "", "")
		}
	})
	return err
}

// collectSecrets stands for the chain of owners that takes a plan Secret away with its Machine.
func (p *planner) collectSecrets(ctx context.Context) error {
	return standin.Each(p.secrets.Select(isPlanSecret), func(secret *corev1.Secret) error {
		name := secret.Labels[machineNameLabel]
		if name == "" || p.machines.Get(standin.FleetLocal, name) != nil {
			return nil
		}
		if _, err := p.machines.Fetch(ctx, standin.FleetLocal, name); !apierrors.IsNotFound(err) {
			return err
		}
		return p.secrets.Delete(ctx, secret)
	})
}

// rollOut advances the first tier that is not up to date, and says what that waits for. A complaint
// about a Machine holds up no tier, but keeps the control plane from being Ready.
func (p *planner) rollOut(ctx context.Context, plane *controlPlane, capi *standin.CAPICluster) (string, error) {
	if version := plane.Spec.KubernetesVersion; version != p.scenario.Source().Kubernetes && version != p.scenario.Release.Kubernetes {
		return fmt.Sprintf("%s/%s: KDM release data is empty for %s", plane.Namespace, plane.Name, version), nil
	}
	if capi.Spec.Paused || p.seesPause(plane) {
		return "CAPI cluster or RKEControlPlane is paused", nil
	}
	var complaint string
	for _, tier := range tiers(p.list(), plane.Spec.UpgradeStrategy, p.scenario.Rancher.ExtraDrains == 0) {
		standings, err := p.rollOutTier(ctx, plane, tier)
		if err != nil {
			return "", err
		}
		if waiting, err := p.report(ctx, tier.name, standings); waiting != "" || err != nil {
			return waiting, err
		}
		complaint = cmp.Or(complaint, complain(tier.name, standings))
	}
	return complaint, nil
}

func (p *planner) seesPause(plane *controlPlane) bool {
	const pause = "cluster.x-k8s.io/paused"
	if !metav1.HasAnnotation(plane.ObjectMeta, pause) || p.scenario.Rancher.IgnoresPause {
		p.loop.Forget(pause)
		return false
	}
	return p.loop.Elapsed(pause, p.scenario.Rancher.PauseDelay.Duration)
}

func (p *planner) rollOutTier(ctx context.Context, plane *controlPlane, tier tier) ([]standing, error) {
	free, err := tier.slots()
	if err != nil {
		return nil, err
	}
	free += p.scenario.Rancher.ExtraDrains
	plans := make([]nodePlan, len(tier.members))
	for i, m := range tier.members {
		plans[i] = p.planFor(m, plane)
		if holdsSlot(m, plans[i]) {
			free--
		}
	}

	standings := make([]standing, len(tier.members))
	for i, m := range tier.members {
		s := &standings[i]
		*s = standingOf(m)
		if hasPlan(m, plans[i]) {
			err = p.finish(ctx, s, plans[i])
		} else if len(m.secret.Data[planKey]) == 0 {
			// A Machine's first plan needs no slot.
			s.outOfSync = true
			err = p.deliver(ctx, s, plans[i], tier.options)
		} else if s.outOfSync = true; m.inProtocol() || free > 0 {
			if !holdsSlot(m, plans[i]) {
				free--
			}
			err = p.deliver(ctx, s, plans[i], tier.options)
		}
		if err != nil {
			return nil, err
		}
	}
	return standings, nil
}

func hasPlan(m member, plan nodePlan) bool {
	return bytes.Equal(m.secret.Data[planKey], plan.encode())
}

func holdsSlot(m member, plan nodePlan) bool {
	return !m.applied() || m.inProtocol() || hasPlan(m, plan) && !m.healthy()
}

func (p *planner) planFor(m member, plane *controlPlane) nodePlan {
	plan := nodePlan{KubernetesVersion: plane.Spec.KubernetesVersion, DrainHash: plane.Spec.drainHash()}
	if listed(m, p.scenario.Rancher.SkipHooks) && plan == firstPlan(p.scenario, "") {
		return nodePlan{KubernetesVersion: plan.KubernetesVersion}
	}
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
	return slices.ContainsFunc(nodes, func(node string) bool { return MachineName(node) == m.machine })
}

// deliver has the node drained if the new plan calls for it, and then hands the plan to its agent.
func (p *planner) deliver(ctx context.Context, s *standing, plan nodePlan, options drainOptions) error {
	m := s.member
	if len(p.machines.List()) == 1 {
		options.Enabled = false
	}
	if needsDrain(m, plan, options) {
		token, err := json.Marshal(options)
		if err != nil {
			return err
		}
		if m.secret.Annotations[drainAnnotation] != string(token) || m.secret.Annotations[drainDoneAnnotation] != string(token) {
			s.draining = true
			s.say(drainErrorOr(m, "draining", "draining node"))
			return p.annotate(ctx, m, drainAnnotation, string(token))
		}
	}
	if m.secret.Annotations[drainDoneAnnotation] != "" {
		s.say("drain completed")
	} else if m.planStatus() == "" {
		s.say(planPending)
	}
	return p.setData(ctx, m, planKey, plan.encode())
}

func needsDrain(m member, plan nodePlan, options drainOptions) bool {
	appliedHash := decodePlan(m.secret.Data[appliedPlanKey]).DrainHash
	return m.node != nil && appliedHash != "" && appliedHash != plan.DrainHash &&
		(options.Enabled || len(options.PreDrainHooks)+len(options.PostDrainHooks) > 0)
}

// finish asks for the uncordon once the plan is applied, whichever kubelet the Node shows.
func (p *planner) finish(ctx context.Context, s *standing, plan nodePlan) error {
	m := s.member
	switch token := m.secret.Annotations[drainAnnotation]; {
	case m.planStatus() != "":
		s.outOfSync = true
	case token != "" || m.secret.Annotations[uncordonAnnotation] != "":
		s.uncordoning = true
		s.say(drainErrorOr(m, "undraining", "waiting for uncordon to finish"))
		return p.annotate(ctx, m, uncordonAnnotation, cmp.Or(token, m.secret.Annotations[uncordonAnnotation]))
	case m.node != nil && versionCore(m.node.Status.NodeInfo.KubeletVersion) != versionCore(plan.KubernetesVersion):
		s.outOfSync = true
		s.say("waiting for kubelet to update")
	}
	return nil
}

func drainErrorOr(m member, step, detail string) string {
	if text := m.secret.Annotations[drainErrorAnnotation]; text != "" && !strings.Contains(text, "error trying to reach service") {
		return fmt.Sprintf("error %s machine %s: %s", step, m.machine, text)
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
