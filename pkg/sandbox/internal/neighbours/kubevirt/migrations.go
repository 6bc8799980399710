package kubevirt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester/upgrade-manager/pkg/sandbox/internal/neighbours/standin"
)

const (
	migrationsPerNode    = 2
	migrationsPerCluster = 5

	// KubeVirt waits 20 seconds after a failure, and twice as long after each further one.
	firstBackoff = 500 * time.Millisecond
	maxDoublings = 6

	podRetry = time.Second

	eventSource   = "virtualmachine-controller"
	overQuota     = "migrationRejectedByResourceQuota"
	targetRemoved = "Migration target pod was removed during active migration."
	cpuMismatch   = "virError(Code=9, Domain=31, Message='operation failed: guest CPU doesn't match specification: extra features: ht')"
)

// requestMigration starts an evacuation or a workload update. It tries no other migration again.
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
	if c.migrating(i) || c.backingOff(i) || c.atLimit(i.Status.NodeName, func(*migration) bool { return true }) {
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

// atLimit reports whether the unfinished migrations that count leave no place for one from the node.
func (c *controller) atLimit(node string, counts func(*migration) bool) bool {
	active := c.migrations.Select(func(m *migration) bool { return !m.ended() && counts(m) })
	inCluster := len(active)
	fromNode := slices.DeleteFunc(active, func(m *migration) bool {
		i := c.instances.Get(m.Namespace, m.Spec.VMIName)
		return i == nil || i.Status.NodeName != node
	})
	return inCluster >= migrationsPerCluster || len(fromNode) >= migrationsPerNode
}

func (c *controller) targetPod(m *migration) *corev1.Pod {
	pods := c.pods.Select(func(pod *corev1.Pod) bool {
		return pod.Labels[migrationLabel] == string(m.UID) && standin.PodAlive(pod)
	})
	if len(pods) == 0 {
		return nil
	}
	return pods[0]
}

func (c *controller) syncMigration(ctx context.Context, m *migration, image string) error {
	if m.ended() {
		return nil
	}
	// KubeVirt's controller adds the label where its webhook has not.
	if m.Labels[vmiNameLabel] == "" {
		_, err := c.migrations.Update(ctx, m, func(m *migration) { metav1.SetMetaDataLabel(&m.ObjectMeta, vmiNameLabel, m.Spec.VMIName) })
		return err
	}
	i, target := c.instances.Get(m.Namespace, m.Spec.VMIName), c.targetPod(m)
	switch {
	case !m.of(i) || i.Status.Phase != running:
		return c.fail(ctx, m, "Migration failed vmi shutdown during migration.")
	case i.Status.MigrationState.MigrationUID == m.UID:
		return c.finish(ctx, m, i.Status.MigrationState)
	case target == nil && m.Status.Phase != scheduling && m.Status.Phase != running:
		return c.createTarget(ctx, m, i, image)
	case target == nil || target.Spec.NodeName != "" && !c.survives(target):
		return c.fail(ctx, m, targetRemoved)
	case m.Status.Phase != running:
		return c.awaitTarget(ctx, m, target)
	case !c.loop.Elapsed(string(m.UID), c.behaviour.MigrationDelay.Duration):
		return nil
	}
	failure := c.failure(i, target)
	_, err := c.instances.Update(ctx, i, func(i *instance) {
		i.Status.MigrationState = migrationState{
			MigrationUID: m.UID, SourceNode: i.Status.NodeName, TargetNode: target.Spec.NodeName, Failed: failure != "", FailureReason: failure,
		}
		if failure == "" {
			i.moveTo(target)
		}
	})
	return err
}

// failure says why the guest does not arrive, if it does not.
func (c *controller) failure(i *instance, target *corev1.Pod) string {
	cpu, planned := i.Spec.Domain.CPU, c.description(i).FailedMigrations
	// The QEMU in the pods of KubeVirt 1.8 gives such a guest a CPU feature that the one before did not.
	newQEMU := strings.Contains(i.Status.LauncherContainerImageVersion, ":1.7.") && strings.Contains(target.Spec.Containers[0].Image, ":1.8.")
	switch {
	case newQEMU && (cpu.Cores > 1 || cpu.Threads > 1):
		return cpuMismatch
	case planned < 0 || c.failures(i) < planned:
		return "virError(Code=38, Domain=7, Message='Cannot recv data: Connection reset by peer')"
	}
	return ""
}

// createTarget ends Pending, in which a migration has no pod and takes no place.
// No VM here has hot-plugged volumes, with which it would stay Pending until the pod has a node.
func (c *controller) createTarget(ctx context.Context, m *migration, i *instance, image string) error {
	switch {
	case c.atLimit(i.Status.NodeName, func(other *migration) bool { return c.targetPod(other) != nil }) || len(c.launchers(i)) > 1:
		return c.setPhase(ctx, m, pending)
	case m.Status.Conditions.IsTrue(overQuota) && !c.loop.Elapsed("pod of "+string(m.UID), podRetry):
		return nil
	}
	_, err := c.pods.Create(ctx, renderTarget(i, m, image))
	switch {
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"):
		return c.rejectByQuota(ctx, m, i, err)
	case err != nil:
		return err
	}
	return c.setPhase(ctx, m, scheduling)
}

// awaitTarget keeps a migration in Scheduling until its pod runs, or has been unschedulable for too long.
// Only the pod says why it is.
func (c *controller) awaitTarget(ctx context.Context, m *migration, target *corev1.Pod) error {
	if target.Status.Phase == corev1.PodRunning {
		return c.setPhase(ctx, m, running)
	}
	if refusal := notScheduled(target); refusal != nil && refusal.Reason == corev1.PodReasonUnschedulable {
		if !c.warned.Has(m.UID) {
			message := fmt.Sprintf("Migration target pod for VMI [%s/%s] is currently unschedulable.", m.Namespace, m.Spec.VMIName)
			if err := c.cluster.Warn(ctx, eventSource, migrationKind, m, "migrationTargetPodUnschedulable", message); err != nil {
				return err
			}
			c.warned.Insert(m.UID)
		}
		seconds, err := strconv.Atoi(cmp.Or(m.Annotations["kubevirt.io/migrationUnschedulablePodTimeoutSeconds"], "300"))
		if err == nil && c.loop.Reached(target.CreationTimestamp.Add(time.Duration(seconds)*time.Second)) {
			return c.fail(ctx, m, targetRemoved)
		}
	}
	return c.setPhase(ctx, m, scheduling)
}

// rejectByQuota sets a condition that says nothing more. Only an event of the VMI names the quota.
func (c *controller) rejectByQuota(ctx context.Context, m *migration, i *instance, refusal error) error {
	c.loop.Forget("pod of " + string(m.UID))
	c.loop.Elapsed("pod of "+string(m.UID), podRetry)
	if m.Status.Conditions.IsTrue(overQuota) {
		return nil
	}
	if err := c.cluster.Warn(ctx, eventSource, instanceKind, i, "FailedCreate", "Error creating pod: "+refusal.Error()); err != nil {
		return err
	}
	_, err := c.migrations.UpdateStatus(ctx, m, func(m *migration) {
		m.Status.Phase, m.Status.Conditions = pending, standin.Conditions{{Type: overQuota, Status: "True"}}
	})
	return err
}

// finish copies the VMI's account of the migration, which until now had none of its own.
func (c *controller) finish(ctx context.Context, m *migration, state migrationState) error {
	m, err := c.migrations.UpdateStatus(ctx, m, func(m *migration) {
		if m.Status.Phase, m.Status.MigrationState = succeeded, state; state.Failed {
			m.Status.Phase = failed
		}
	})
	if err != nil || !state.Failed {
		return err
	}
	return c.cluster.Warn(ctx, eventSource, migrationKind, m, "FailedMigration", "source node reported migration failed")
}

func (c *controller) fail(ctx context.Context, m *migration, cause string) error {
	if err := c.setPhase(ctx, m, failed); err != nil {
		return err
	}
	return c.cluster.Warn(ctx, eventSource, migrationKind, m, "FailedMigration", cause)
}

func (c *controller) setPhase(ctx context.Context, m *migration, phase string) error {
	_, err := c.migrations.UpdateStatus(ctx, m, func(m *migration) {
		if m.Status.Phase = phase; phase != pending {
			m.Status.Conditions = nil
		}
	})
	return err
}
