package node

import (
	"slices"
	"time"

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
func (w *Work) PreDrain(upgrade profile.Upgrade) []step.Step {
	return slices.Concat(
		[]step.Step{w.readRelease(), w.checkOSSource(), w.releaseAgent()},
		evacuate.Steps(upgrade, w.downloadOSEarly()),
		w.configureRKE2(upgrade),
		[]step.Step{evacuate.LastCheck(upgrade)},
	)
}

// PostDrain upgrades the OS of a node that Rancher has drained and given the new RKE2.
func (w *Work) PostDrain(upgrade profile.Upgrade) []step.Step {
	return slices.Concat(
		[]step.Step{w.readRelease(), w.configureKubelet(), w.waitForRKE2(), w.removeRKE2Archives(), evacuate.Untaint()},
		w.osSteps(upgrade, w.checkStillDrained()),
	)
}

// SingleNodeUpgrade upgrades RKE2 and the OS of a cluster's only node.
func (w *Work) SingleNodeUpgrade(upgrade profile.Upgrade) []step.Step {
	return slices.Concat(
		// The repo may not outlive the restart of RKE2, so the OS is fetched first.
		[]step.Step{w.readRelease(), w.downloadOS("download-os-early"), w.releaseAgent()},
		evacuate.SingleNodeSteps(upgrade),
		[]step.Step{clusterupgrade.WaitForBundles(bundleLimit)},
		w.configureRKE2(upgrade),
		[]step.Step{w.configureKubelet(), w.requestRKE2(), w.waitForRKE2(), w.removeRKE2Archives()},
		w.osSteps(upgrade),
	)
}

func (w *Work) releaseAgent() step.Step { return w.change("release-agent", hostconfig.ReleaseAgent) }

func (w *Work) configureKubelet() step.Step {
	return w.change("configure-kubelet", hostconfig.ConfigureKubelet)
}

func (w *Work) configureRKE2(upgrade profile.Upgrade) []step.Step {
	return append(
		[]step.Step{w.change("disable-rke2-charts", hostconfig.DisableRKE2Charts)},
		step.If(upgrade.Runs(profile.SwitchToTraefik), w.change(string(profile.SwitchToTraefik), hostconfig.SwitchToTraefik))...,
	)
}
