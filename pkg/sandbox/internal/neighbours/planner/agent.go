package planner

import (
	"bytes"
	"context"
	"errors"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/scenario"
)

// agents plays rancher-system-agent on every node: it applies plans and reports probes.
type agents struct {
	members
	loop      *standin.Loop
	behaviour scenario.Rancher
	hosts     Hosts
	// installed is the plan that each Machine's host runs. It keeps a failed
	// report from restarting RKE2 a second time.
	installed map[string]string
}

func registerAgents(cluster *standin.Cluster, behaviour scenario.Rancher, hosts Hosts) {
	a := &agents{behaviour: behaviour, hosts: hosts, installed: map[string]string{}}
	a.loop = cluster.NewLoop("system agent", a.sync)
	a.members = watchMembers(a.loop)
}

func (a *agents) sync(ctx context.Context) error {
	return standin.Each(a.joined(), func(m member) error {
		if _, known := a.installed[m.machine]; !known {
			a.installed[m.machine] = string(m.secret.Data[appliedPlanKey])
		}
		if probes := m.probes(); !standin.NodeReady(m.node) || !bytes.Equal(probes, m.secret.Data[probesKey]) {
			return a.setData(ctx, m, probesKey, probes)
		}
		plan := m.secret.Data[planKey]
		err := a.install(ctx, m, string(plan))
		if reportEarly := a.behaviour.KubeletDelay.Duration > 0; reportEarly || a.installed[m.machine] == string(plan) {
			return errors.Join(err, a.setData(ctx, m, appliedPlanKey, plan))
		}
		return err
	})
}

func (a *agents) install(ctx context.Context, m member, plan string) error {
	key := m.machine + plan
	// A held agent reports the plan as applied, and never restarts RKE2 for it.
	if a.installed[m.machine] != plan && a.hosts.AgentHeld(m.node.Name) {
		a.installed[m.machine] = plan
	}
	if a.installed[m.machine] == plan || !a.loop.Elapsed(key, a.behaviour.KubeletDelay.Duration) {
		return nil
	}
	ended, err := a.loop.Background(key, func() error {
		return a.hosts.InstallRKE2(ctx, m.node.Name, decodePlan([]byte(plan)).KubernetesVersion)
	})
	if ended && err == nil {
		a.installed[m.machine] = plan
	}
	return err
}
