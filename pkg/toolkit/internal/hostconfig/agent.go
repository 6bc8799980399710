// Package hostconfig brings a host's configuration files to what a release expects. Every function
// is safe to repeat, and keeps what users have added.
package hostconfig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/host"
	"github.com/harvester/upgrade-manager/pkg/toolkit/internal/step"
)

const (
	agentUnit       = "rancher-system-agent.service"
	agentDropInDir  = "/run/systemd/system/" + agentUnit + ".d"
	agentEnvFile    = agentDropInDir + "/10-harvester-upgrade.env"
	agentOverride   = agentDropInDir + "/override.conf"
	agentDropInText = "[Service]\nEnvironmentFile=-" + agentEnvFile + "\n"
)

// CheckAgent fails unless systemd could restart rancher-system-agent.
func CheckAgent(ctx context.Context, h *host.Host) error {
	state, err := h.Output(ctx, "systemctl", "show", "--property=LoadState", "--value", agentUnit)
	if state = strings.TrimSpace(state); err != nil || state == "loaded" {
		return err
	}
	remedy := "correct the unit's files in /etc/systemd/system, or copy them from another node, and run systemctl daemon-reload"
	if state == "masked" {
		remedy = "as root on the node, run systemctl unmask " + agentUnit
	}
	return step.Finding{Message: fmt.Sprintf("%s, which upgrades RKE2, cannot be started: its load state is %q", agentUnit, state), Remedy: remedy}
}

// HoldAgent keeps rancher-system-agent from restarting RKE2, which a new Rancher would have it do
// on nodes that nobody has drained.
func HoldAgent(ctx context.Context, h *host.Host) error {
	if err := h.Write(agentEnvFile, "INSTALL_RKE2_SKIP_ENABLE=true\n"); err != nil {
		return err
	}
	err := h.Edit(agentOverride, func(old []byte) ([]byte, error) {
		if bytes.Contains(old, []byte(agentDropInText)) {
			return old, nil
		}
		// Ours goes first, so that taking it out again leaves the rest exactly as it was.
		return append([]byte(agentDropInText), old...), nil
	})
	if err != nil {
		return err
	}
	return h.RestartUnit(ctx, agentUnit)
}

// ReleaseAgent undoes HoldAgent.
func ReleaseAgent(ctx context.Context, h *host.Host) error {
	override, err := h.Read(agentOverride)
	if err != nil {
		return err
	}
	if others := bytes.Replace(override, []byte(agentDropInText), nil, 1); len(others) > 0 {
		err = h.Write(agentOverride, string(others))
	} else {
		err = h.Remove(agentOverride)
	}
	if err := errors.Join(err, h.Remove(agentEnvFile)); err != nil {
		return err
	}
	left, err := h.List(agentDropInDir)
	if err == nil && len(left) == 0 {
		err = h.Remove(agentDropInDir)
	}
	if err != nil {
		return err
	}
	return h.RestartUnit(ctx, agentUnit)
}
