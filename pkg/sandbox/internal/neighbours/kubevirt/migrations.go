package kubevirt

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const (
	migrationsPerNode    = 2
	migrationsPerCluster = 5

	// KubeVirt waits 20 seconds after a failure, and twice as long after each further one.
	firstBackoff = 500 * time.Millisecond
	maxDoublings = 6
)

// requestMigration starts an evacuation or a workload update, within KubeVirt's limits.
func (c *controller) requestMigration(ctx context.Context, i *instance, installation *Installation, image string) error {
	if i.Status.Phase != running {
		return nil
	}
	var prefix string
	switch {
	case i.migratesOnEviction() && (i.Status.EvacuationNodeName != "" || draining(c.nodes.Get("", i.Status.NodeName))):
		prefix = "kubevirt-evacuation-"
	case i.migratable() && i.Status.LauncherContainerImageVersion != image && installation.Status.Phase == "Deployed" &&
		slices.Contains(installation.Spec.WorkloadUpdateStrategy.WorkloadUpdateMethods, liveMigrate):
		prefix = "kubevirt-workload-update-"
	default:
		return nil
	}
	if c.migrating(i) || c.backingOff(i) || c.atLimit(i.Status.NodeName) {
		return nil
	}
	m := &migration{ObjectMeta: standin.Named(i.Namespace, standin.RandomName(prefix))}
	m.Labels = map[string]string{vmiNameLabel: i.Name, createdByLabel: string(i.UID)}
	m.Spec.VMIName = i.Name
	_, err := c.migrations.Create(ctx, m)
	return err
}

// draining matches the taint on key and effect. A cordon alone starts nothing.
func draining(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == "kubevirt.io/drain" && taint.Effect == corev1.TaintEffectNoSchedule
	})
}

func (c *controller) migrating(i *instance) bool {
	return len(c.migrations.Select(func(m *migration) bool { return m.of(i) && !m.ended() })) > 0
}

func (c *controller) failures(i *instance) int {
	return len(c.migrations.Select(func(m *migration) bool { return m.of(i) && m.Status.Phase == failed }))
}

func (c *controller) backingOff(i *instance) bool {
	failures := c.failures(i)
	return failures > 0 && !c.loop.Elapsed(standin.Digest(i.UID, failures), firstBackoff<<min(failures-1, maxDoublings))
}

func (c *controller) atLimit(node string) bool {
	active := c.migrations.Select(func(m *migration) bool { return !m.ended() })
	inCluster := len(active)
	fromNode := slices.DeleteFunc(active, func(m *migration) bool {
		i := c.instances.Get(m.Namespace, m.Spec.VMIName)
		return i == nil || i.Status.NodeName != node
	})
	return inCluster >= migrationsPerCluster || len(fromNode) >= migrationsPerNode
}

func (c *controller) syncMigration(ctx context.Context, m *migration, image string) error {
	i, target := c.instances.Get(m.Namespace, m.Spec.VMIName), m.Status.MigrationState.TargetNode
	switch {
	case m.ended():
		return nil
	case !m.of(i) || i.Status.Phase != running || !i.migratable():
		return c.fail(ctx, m, "the VMI is gone, shut down or not migratable")
	case target == "":
		return c.schedule(ctx, m, i, image)
	case target == i.Status.NodeName:
		return c.setPhase(ctx, m, succeeded)
	}
	launcher, planned := c.launcherOn(i, target), c.description(i).FailedMigrations
	switch {
	case launcher == nil:
		return c.fail(ctx, m, "the target pod is gone")
	case !c.loop.Elapsed(string(m.UID), c.behaviour.MigrationDelay.Duration):
		return nil
	case planned < 0 || c.failures(i) < planned:
		return c.fail(ctx, m, "the connection to the target was reset")
	}
	_, err := c.instances.Update(ctx, i, func(i *instance) { i.moveTo(launcher) })
	return err
}

// schedule leaves a migration in Scheduling for as long as no node can take the VM.
func (c *controller) schedule(ctx context.Context, m *migration, i *instance, image string) error {
	launcher, err := c.launch(ctx, i, "", image)
	if err != nil {
		return err
	}
	if launcher == nil {
		return c.setPhase(ctx, m, scheduling)
	}
	_, err = c.migrations.UpdateStatus(ctx, m, func(m *migration) {
		m.Status.Phase = running
		m.Status.MigrationState.SourceNode, m.Status.MigrationState.TargetNode = i.Status.NodeName, launcher.Spec.NodeName
	})
	return err
}

func (c *controller) fail(ctx context.Context, m *migration, cause string) error {
	if err := c.setPhase(ctx, m, failed); err != nil {
		return err
	}
	return c.cluster.Warn(ctx, "virtualmachine-controller", migrationKind, m, "FailedMigration", "Migration failed: "+cause)
}

func (c *controller) setPhase(ctx context.Context, m *migration, phase string) error {
	_, err := c.migrations.UpdateStatus(ctx, m, func(m *migration) { m.Status.Phase = phase })
	return err
}
