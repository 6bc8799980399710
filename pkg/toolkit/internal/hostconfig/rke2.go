package hostconfig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
)

const (
	rke2ConfigDir = "/etc/rancher/rke2/config.yaml.d"
	manifestsDir  = "/var/lib/rancher/rke2/server/manifests"
	multusSkip    = manifestsDir + "/rke2-multus.yaml.skip"
	maxPods       = 200
)

// SkipManifests makes an RKE2 server leave Multus alone while the servers differ in version.
func SkipManifests(_ context.Context, h *host.Host) error {
	if server, err := h.Stat(manifestsDir); server == nil {
		return err
	}
	return h.WriteIfAbsent(multusSkip, "")
}

// UnskipManifests undoes SkipManifests.
func UnskipManifests(_ context.Context, h *host.Host) error { return h.Remove(multusSkip) }

// DisableRKE2Charts drops a stale Canal configuration, and RKE2's snapshot controller, of which
// Harvester has its own.
func DisableRKE2Charts(_ context.Context, h *host.Host) error {
	if err := h.Remove(manifestsDir + "/rke2-canal-config.yaml"); err != nil {
		return err
	}
	return editList(h, rke2ConfigDir+"/40-disable-charts.yaml", "disable", func(charts []string) []string {
		for _, chart := range []string{"rke2-snapshot-controller", "rke2-snapshot-controller-crd", "rke2-snapshot-validation-webhook"} {
			if !slices.Contains(charts, chart) {
				charts = append(charts, chart)
			}
		}
		return charts
	})
}

// SwitchToTraefik chooses the ingress controller that RKE2 deploys at its next start.
func SwitchToTraefik(_ context.Context, h *host.Host) error {
	return h.WriteIfAbsent(rke2ConfigDir+"/99-traefik.yaml", "ingress-controller: traefik\n")
}

const cleanUpKubelet = `name: Forget the kubelet's CPU manager state
stages:
  initramfs:
    - name: A stale policy in this file stops the kubelet from starting
      commands:
        - rm -f /var/lib/kubelet/cpu_manager_state
`

// ConfigureKubelet sets the pod limit, the CPU reservations that the static CPU policy needs, and
// access to block devices for CDI.
func ConfigureKubelet(ctx context.Context, h *host.Host) error {
	var cores uint
	if err := h.Scan(ctx, []string{"nproc"}, &cores); err != nil {
		return err
	}
	system, kube := reservedMillicores(max(int(cores), 1))
	return errors.Join(
		editList(h, rke2ConfigDir+"/99-max-pods.yaml", "kubelet-arg", raiseMaxPods),
		h.WriteIfAbsent(rke2ConfigDir+"/99-z00-harvester-reserved-resources.yaml",
			fmt.Sprintf("kubelet-arg+:\n- \"system-reserved=cpu=%dm\"\n- \"kube-reserved=cpu=%dm\"\n", system, kube)),
		h.WriteIfAbsent(rke2ConfigDir+"/91-harvester-cdi.yaml", "nonroot-devices: true\n"),
		h.Write("/oem/91_cleanup_kubelet.yaml", cleanUpKubelet),
	)
}

// raiseMaxPods leaves a higher limit alone: lowering it would turn away pods that run today.
func raiseMaxPods(args []string) []string {
	const flag = "max-pods="
	wanted, found := flag+strconv.Itoa(maxPods), false
	for i, arg := range args {
		if value, isLimit := strings.CutPrefix(strings.TrimPrefix(arg, "--"), flag); isLimit {
			found = true
			if limit, err := strconv.Atoi(value); err != nil || limit < maxPods {
				args[i] = wanted
			}
		}
	}
	if !found {
		args = append(args, wanted)
	}
	return args
}

// reservedMillicores is the installer's formula, so that upgraded and new nodes agree.
func reservedMillicores(cores int) (system, kube int) {
	const firstCore, highPodLimit = 60, 400
	reserved := firstCore + highPodLimit + 10*min(cores-1, 2) + 5*max(cores-4, 0)/2
	return reserved * 4 / 5, reserved * 6 / 5
}
