package node

import (
	"context"
	"slices"
	"time"

	"github.com/harvester/upgrade-manager/pkg/internal/kube"
	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/clusterupgrade"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/evacuate"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/hostconfig"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/profile"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

// bundleLimit is how long Fleet may take to finish before a single node's RKE2 restarts under it.
const bundleLimit = 3 * time.Minute

// HoldAgent keeps RKE2 from being restarted until the node's turn comes.
func (w *Work) HoldAgent() []step.Step {
	return []step.Step{w.change("hold-agent", hostconfig.HoldAgent)}
}

// SkipManifests keeps RKE2 from upgrading Multus.
func (w *Work) SkipManifests() []step.Step {
	return []step.Step{w.change("skip-manifests", hostconfig.SkipManifests)}
}

// UnskipManifests undoes SkipManifests.
func (w *Work) UnskipManifests() []step.Step {
	return []step.Step{w.change("unskip-manifests", hostconfig.UnskipManifests)}
}

// PreDrain empties the node of VMs and readies it for the new RKE2.
func (w *Work) PreDrain(transition profile.Transition) []step.Step {
	return slices.Concat(
		[]step.Step{w.readRelease(), w.checkOSSource(), step.Disruptive(w.releaseAgent())},
		evacuate.Steps(transition, w.downloadOSEarly()),
		w.configureRKE2(transition),
		[]step.Step{evacuate.LastCheck(transition)},
	)
}

// PostDrain upgrades the OS of a node that Rancher has drained and given the new RKE2.
func (w *Work) PostDrain(transition profile.Transition) []step.Step {
	return slices.Concat(
		[]step.Step{w.readRelease(), w.configureKubelet(), w.waitForRKE2(), w.removeRKE2Archives(), evacuate.Untaint()},
		w.osSteps(transition, step.Step{Name: "check-node-is-drained", Run: evacuate.StillDrained}),
	)
}

// SingleNodeUpgrade upgrades RKE2 and the OS of a cluster's only node.
func (w *Work) SingleNodeUpgrade(transition profile.Transition) []step.Step {
	var stopVMs []step.Step
	for _, s := range evacuate.SingleNodeSteps(transition) {
		stopVMs = append(stopVMs, w.unlessUpgraded(s))
	}
	return slices.Concat(
		// The repo may not outlive the restart of RKE2, so the OS is fetched first.
		[]step.Step{w.readRelease(), w.downloadOS("download-os-early"), step.Disruptive(w.releaseAgent())},
		stopVMs,
		[]step.Step{clusterupgrade.WaitForBundles(bundleLimit)},
		w.configureRKE2(transition),
		[]step.Step{w.configureKubelet(), step.Disruptive(w.requestRKE2()), w.waitForRKE2(), w.removeRKE2Archives()},
		w.osSteps(transition, evacuate.StopLateVMs(transition)),
	)
}

// unlessUpgraded skips a step on a node that has rebooted into the new release since an earlier run.
func (w *Work) unlessUpgraded(s step.Step) step.Step {
	return step.Step{Name: s.Name, Run: func(ctx context.Context, job *step.Job) error {
		node, err := kube.Nodes.In(job.Client, "").Get(ctx, job.NodeName)
		if err != nil {
			return err
		}
		if foreign.RunsKubelet(node, w.iso.Kubernetes) {
			return w.ifRebooting(s).Run(ctx, job)
		}
		return s.Run(ctx, job)
	}}
}

func (w *Work) releaseAgent() step.Step { return w.change("release-agent", hostconfig.ReleaseAgent) }

func (w *Work) configureKubelet() step.Step {
	return w.change("configure-kubelet", hostconfig.ConfigureKubelet)
}

func (w *Work) configureRKE2(transition profile.Transition) []step.Step {
	return append(
		[]step.Step{w.change("disable-rke2-charts", hostconfig.DisableRKE2Charts)},
		step.If(transition.Runs(profile.SwitchToTraefik), w.change(string(profile.SwitchToTraefik), hostconfig.SwitchToTraefik))...,
	)
}
